"""Formulas about whole arrays.

SymPy does the entrywise arithmetic, which commutes, and we read its a·b as NumPy's a * b. Anything
else, such as a matrix product, is a Term: one symbol to SymPy, whose parts only we look into.
As in NumPy, a formula may have a smaller shape than the value that it is broadcast to.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import sympy

from minigrad.ops.op import Shape
from minigrad.teach.symbolic import algebra
from minigrad.teach.symbolic.vocabulary import Expr, is_negative

ONE = sympy.S.One
_serials = itertools.count()


class Term(sympy.Symbol):  # type: ignore[misc]
    """`action` is what is done to the `parts`, such as "product". `params` are its settings."""

    action: str
    shape: Shape
    parts: tuple[Expr, ...]
    params: tuple[Any, ...]

    def __new__(cls, action: str, shape: Shape, *parts: Expr, params: tuple[Any, ...] = ()) -> Any:
        term = sympy.Symbol.__xnew__(cls, f"{action}{parts}{params}{shape}")  # equal if this is
        term.action, term.shape, term.parts, term.params = action, shape, parts, params
        return term


class Name(Term):
    """A value that goes by a name: the user's, or else a letter of ours."""

    label: str
    is_ours = moves = False  # it moves if it depends on w
    definition: Expr = None
    facts: dict[Any, str]  # such as "symmetric", each with what to say if we rely on it
    relied_on: set[str]

    def __new__(cls, label: str, shape: Shape) -> Any:
        name = Term.__new__(cls, "named", shape, params=(f"{next(_serials):09}",))
        name.label, name.facts, name.relied_on = label, {}, set()
        return name


def holds(fact: Any, x: Expr) -> bool:
    if not isinstance(x, Name) or fact not in x.facts:
        return False
    x.relied_on.add(x.facts[fact])
    return True


def is_a(action: str, x: Expr) -> bool:
    return isinstance(x, Term) and x.action == action


def shape_of(x: Expr) -> Shape:
    return np.broadcast_shapes(*(term.shape for term in x.free_symbols))


def terms_in(x: Expr) -> Iterator[Term]:
    """Each of its terms and of theirs, as often as it is written."""
    for term in sympy.preorder_traversal(x):
        if isinstance(term, Term):
            yield term
            yield from (inner for part in term.parts for inner in terms_in(part))


def names_in(x: Expr) -> list[Name]:
    return [term for term in terms_in(x) if isinstance(term, Name)]


def weight(x: Expr) -> int:
    """How long it is to read."""
    return sum(term.action not in ("size", "product") for term in terms_in(x))


def size(shape: Shape, *axes: int) -> Expr:
    """The product of these axes' lengths, as symbols. A first axis is told from the others."""
    lengths = [(shape[axis], axis % len(shape) == 0) for axis in axes if shape[axis] != 1]
    return math.prod((Term("size", (), params=length) for length in lengths), start=ONE)


def filled(x: Expr, shape: Shape) -> Expr:
    """x, broadcast to this shape."""
    if shape_of(x) == shape:
        return x
    return x * Term("ones", shape, *(size(shape, axis) for axis in range(len(shape))))


def unfolded(x: Expr) -> Expr:
    """With each name replaced by what it stands for."""
    names = (name for name in x.free_symbols if isinstance(name, Name))
    return x.xreplace({name: name.definition for name in names if name.definition is not None})


def tidied(x: Expr) -> Expr:
    """With whatever cancels cancelled, and otherwise as it stands."""
    return min(x, algebra.factored(x), key=weight)


def split(x: Expr) -> tuple[Expr, Expr]:
    """x as a scalar times an array, with each difference the usual way round: 1 − q, and q − p."""
    scalar, array = ONE, ONE
    for factor in sympy.Mul.make_args(x):
        base, power = factor.as_base_exp() if factor.is_Pow else (factor, ONE)
        if base.is_Add and power.is_Integer:
            common = _common_scalar(base)
            scalar *= common**power
            factor = sympy.Add(*(term / common for term in base.args)) ** power
        if shape_of(factor):
            array *= factor
        else:
            scalar *= factor
    return scalar, array


def _common_scalar(addition: Expr) -> Expr:
    terms = sorted(addition.as_ordered_terms(), key=_precedence)
    first, *others = (abs(term.as_coeff_Mul()[0]) for term in terms)
    was_a_decimal = first.is_Integer and first >= 4 and 10**30 % first == 0  # as in 10q − 3
    number = first if was_a_decimal or set(others) == {first} else ONE
    shared = set.intersection(*(set(sympy.Mul.make_args(term)) for term in terms))
    symbols = [x for x in shared if not (x.is_Number or shape_of(x))]
    return sympy.Mul(-number if is_negative(terms[0]) else number, *symbols)


def _precedence(term: Expr) -> int:
    """Numbers lead, and then what moves with w: prediction less target."""
    if not term.is_number and not names_in(term):
        return -1  # N − 1
    return 0 if term.is_number else 1 if any(name.moves for name in names_in(term)) else 2
