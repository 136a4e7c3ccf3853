"""Recognising a constant by its entries. NumPy's K.T is copied on its way in, with no history."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from minigrad.ops.arithmetic import neg, sub
from minigrad.ops.indexing import index
from minigrad.ops.linalg import inv
from minigrad.ops.op import Array, Op, Params, Shape
from minigrad.ops.shapes import permute, reshape

Named: TypeAlias = Sequence[tuple[str, Array]]
Step: TypeAlias = tuple[Op, tuple[Any, ...], Params]  # the op, its operands before x, its settings
CHANGES: list[Step] = [(neg, (), {}), (sub, (1,), {}), (inv, (), {})]
MOST_CANDIDATES = 64


class Likeness(NamedTuple):
    """These steps, taken from the array of this name, give the constant."""

    name: str
    array: Array
    steps: list[Step]


@np.errstate(all="ignore")
def likeness(value: Array, named: Named) -> Likeness | None:
    """The simplest way to make this value from a named array, if only one array will do."""
    flat = np.ravel(value)
    if flat.size < 2 or (flat == flat[0]).all() or np.array_equal(flat, np.arange(flat.size)):
        return None  # anything might have made these
    candidates = [(name, x) for name, x in named if x.size == flat.size][:MOST_CANDIDATES]
    telling = np.array([flat.argmin(), flat.argmax(), -1])  # look at these before all the rest
    found: list[Likeness] = []
    for name, x in candidates:
        for move in _moves(x.shape, value.shape):
            moved = move[0][0](x, **move[0][2]) if move else x
            changes = _changes(moved, value, telling)
            found += [Likeness(name, x, move + change) for change in changes]
    fewest = min((len(x.steps) for x in found), default=0)
    best = [x for x in found if len(x.steps) == fewest]
    return best[0] if len({id(x.array) for x in best}) == 1 else None


def _moves(old: Shape, new: Shape) -> Iterator[list[Step]]:
    if old == new:
        yield []
    if len(old) > 1 and (*old[:-2], old[-1], old[-2]) == new:
        yield [(permute, (), {"axes": (*range(len(old) - 2), len(old) - 1, len(old) - 2)})]
    elif (*old, 1) == new:
        yield [(index, (), {"key": (*[slice(None)] * len(old), None)})]
    elif old != new:
        yield [(reshape, (), {"shape": new})]


def _changes(x: Array, value: Array, telling: Array) -> Iterator[list[Step]]:
    """Each change of x that gives the value, with [] for none."""
    sample, wanted = x.flat[telling], value.flat[telling]
    if _same(sample, wanted) and _same(x, value):
        yield []
    for op, before, params in CHANGES if value.dtype.kind == "f" else ():
        if op is inv:
            fits = _is_inverse(x, value)
        else:
            fits = _same(op(*before, sample * 1.0), wanted) and _same(op(*before, x * 1.0), value)
        if fits:
            yield [(op, before, params)]


def _same(x: Array, value: Array) -> bool:
    return np.array_equal(np.asarray(x, value.dtype if value.dtype.kind == "f" else None), value)


def _is_inverse(x: Array, value: Array) -> bool:
    if x.ndim != 2 or len(x) != len(x.T) or not abs(x[0] @ value[:, 0] - 1) < 0.01:
        return False
    try:
        error = abs(np.linalg.inv(x.astype(float)) - value).max()
    except np.linalg.LinAlgError:
        return False
    return bool(error <= 1000 * np.finfo(value.dtype).eps * abs(value).max())
