"""Transposes, products and sums of arrays, each made in its simplest form."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np
import sympy

from minigrad.ops.op import Shape
from minigrad.teach.matrix import terms
from minigrad.teach.matrix.terms import Term, filled, holds, is_a, shape_of, split, weight
from minigrad.teach.symbolic.vocabulary import Expr


def transposed(x: Expr) -> Expr:
    """With its last two axes swapped."""
    scalar, x = split(x)
    if not (shape := shape_of(x)) or is_a("eye", x) or holds("symmetric", x):
        return scalar * x
    *stack, rows, columns = shape if len(shape) > 1 else (1, *shape)
    swapped = (*stack, columns, rows)
    if is_a("transpose", x):
        return scalar * x.parts[0]
    if is_a("product", x) and len(shape) > 1:
        return scalar * product(*map(transposed, reversed(x.parts)))
    if is_a("inverse", x) and transposed(x.parts[0]) == x.parts[0]:
        return scalar * x
    if len(shape) == 1 or vector_of(x) is not None:
        return scalar * reshaped(x, shape, swapped)
    return scalar * _or_term_by_term(Term("transpose", swapped, x), transposed)


def _or_term_by_term(whole: Term, move: Callable[[Expr], Expr]) -> Expr:
    """(Aᵀ + Bᵀ)ᵀ is shorter as A + B, but (A + B)ᵀ is best left."""
    (x,) = whole.parts
    if isinstance(x, Term):
        return whole
    return min(whole, x.xreplace({term: move(term) for term in x.free_symbols}), key=weight)


def inverted(x: Expr) -> Expr:
    scalar, x = split(x)
    if is_a("transpose", x):
        return transposed(inverted(x.parts[0])) / scalar
    return (x.parts[0] if is_a("inverse", x) else Term("inverse", shape_of(x), x)) / scalar


def reshaped(x: Expr, old: Shape, new: Shape) -> Expr:
    """x, which stands for a value of shape `old`, in the shape `new`."""
    if old == new or not shape_of(x):
        return x
    only_ones_change = [n for n in old if n != 1] == [n for n in new if n != 1]
    scalar, x = split(x if only_ones_change else filled(x, old))
    if only_ones_change:  # then x may stay as small as it is
        own = np.broadcast_shapes(shape_of(x), (1,) * len(old))
        lengths = (n for n, full in zip(own, old, strict=True) if full != 1)
        target = tuple(1 if n == 1 else next(lengths) for n in new)
    else:
        target = new
    x = x.parts[0] if is_a("reshape", x) else x
    if shape_of(x) == target:
        return scalar * x
    if is_a("reduce", x):
        function, axes, _ = x.params
        for keepdims in (False, True):
            if (other := reduced(function, x.parts[0], axes, keepdims)).shape == target:
                return scalar * other
    whole = Term("reshape", target, x)
    if not only_ones_change or np.prod(shape_of(x)) != np.prod(own) or shape_of(x) != own:
        return scalar * whole
    return scalar * _or_term_by_term(whole, lambda term: reshaped(term, old, new))


def vector_of(x: Expr) -> Expr:
    """The vector that x is the row or the column of, if it is one."""
    is_one = is_a("reshape", x) and len(x.shape) == 2 and 1 in x.shape
    return x.parts[0] if is_one and len(shape_of(x.parts[0])) == 1 else None


def as_column(v: Expr) -> Expr:
    return reshaped(v, shape_of(v), (*shape_of(v), 1))


def as_row(v: Expr) -> Expr:
    return reshaped(v, shape_of(v), (1, *shape_of(v)))


def outer(u: Expr, v: Expr) -> Expr:
    return product(as_column(u), as_row(v))


def product(*factors: Expr) -> Expr:
    """a @ b @ …, of factors that have their full shapes. A vector ends up on the right."""
    scalars, arrays = zip(*map(split, factors), strict=True)
    result = arrays[0]
    for array in arrays[1:]:
        result = _times(result, array)
    return sympy.Mul(*scalars) * result


def _times(a: Expr, b: Expr) -> Expr:
    left, right = shape_of(a), shape_of(b)
    if not (left and right) or is_a("eye", a) or is_a("eye", b):
        return b if is_a("eye", a) else a if is_a("eye", b) else a * b  # a gradient may be 0
    if len(left) == 1:
        return Term("dot", (), a, b) if len(right) == 1 else product(transposed(b), a)
    if len(left) == 2 and right[1:] == (1,) and (column := vector_of(b)) is not None:
        return as_column(product(a, column))
    if len(right) == 2 and left[0] == 1 and (row := vector_of(a)) is not None:
        return as_row(product(row, b))
    before, after = (x.parts if is_a("product", x) else (x,) for x in (a, b))
    if is_a("inverse", before[-1]) and before[-1].parts[0] == after[0] and len(before + after) > 2:
        return product(*before[:-1], *after[1:])
    stack = np.broadcast_shapes(left[:-2], right[:-2])
    return Term("product", (*stack, left[-2], *right[1:][-1:]), *before, *after)


def collected(x: Expr) -> Expr:
    """Ax + Aᵀx as (A + Aᵀ)x, and Xᵀa + Xᵀb as Xᵀ(a + b)."""
    for shared, rest in ((0, slice(1, None)), (-1, slice(None, -1))):
        groups: dict[Expr, list[tuple[Expr, Expr]]] = defaultdict(list)
        for term in sympy.Add.make_args(x):
            scalar, array = split(term)
            if is_a("product", array):
                others = product(*array.parts[rest])
                groups[array.parts[shared], shape_of(others)].append((term, scalar * others))
        for (factor, shape), pairs in groups.items():
            if len(pairs) > 1:
                old, inner = (sympy.Add(*column) for column in zip(*pairs, strict=True))
                inner = filled(terms.tidied(inner), shape)
                x += (product(factor, inner) if shared == 0 else product(inner, factor)) - old
    return x


def reduced(function: str, x: Expr, axes: Shape, keepdims: bool) -> Term:
    """The sum or the norm along these axes, which count from the end."""
    shape = shape_of(x)
    kept = [1 if k in axes else shape[k] for k in range(-len(shape), 0)]
    left = [n for k, n in enumerate(shape, -len(shape)) if k not in axes]
    return Term("reduce", tuple(kept if keepdims else left), x, params=(function, axes, keepdims))


def total(x: Expr, shape: Shape, axes: Shape) -> Expr:
    """x, broadcast to `shape` and summed along `axes`, which stay with length 1."""
    axes = tuple(sorted(k % len(shape) - len(shape) for k in axes if shape[k] != 1))
    x = terms.tidied(x)
    forms = [_total(x, shape, axes)]
    if any(name.definition is not None for name in terms.names_in(x)):
        forms += [form] if (form := _total(terms.unfolded(x), shape, axes)) == 0 else []
    return min(forms, key=weight)


def _total(x: Expr, shape: Shape, axes: Shape) -> Expr:
    def varying(x: Expr) -> Shape:
        own = shape_of(x)
        return tuple(k for k in axes if -k <= len(own) and own[k] != 1)

    scalar, array = split(x)
    factors = sympy.Mul.make_args(array)
    outside = scalar * sympy.Mul(*(f for f in factors if not varying(f)))
    inside = sympy.Mul(*(f for f in factors if varying(f)))
    along = varying(inside)
    outside *= terms.size(shape, *(k for k in axes if k not in along))
    if not along or (len(along) == 1 and holds(("sums to 1", along[0]), inside)):
        return outside
    whole = reduced("sum", inside, along, len(along) < len(shape_of(inside)))
    if inside.is_Add:
        apart = sympy.Add(*(_total(term, shape, along) for term in inside.args))
        return outside * min(whole, apart, key=weight)
    return outside * whole
