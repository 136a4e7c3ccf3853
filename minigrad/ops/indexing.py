"""Reading and writing entries by position.

An index is split in two. Its arrays are inputs of the op, so that the graph keeps its own copy of
them; the rest is the parameter `key`, with ARRAY where each of the arrays belongs.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from minigrad.ops.families import LINEAR, MOVING, NEVER_A_VIEW
from minigrad.ops.logic import where
from minigrad.ops.op import Array, Op, Operand, Rule, Shape, Value, Variadic

Key: TypeAlias = tuple[Any, ...]
ARRAY = "array"
WORTH_DEFERRING = 4096  # entries


def along(axis: int, part: int | slice | Array) -> Key:
    """The key that takes `part` of one axis."""
    return (slice(None),) * axis + (part,)


def _filled(key: Key, arrays: Sequence[Array]) -> Key:
    remaining = iter(arrays)
    return tuple(next(remaining) if part is ARRAY else part for part in key) if arrays else key


def _index_rule(g: Value, out: Value, x: Value, *arrays: Value, key: Key) -> Value:
    if isinstance(g, Operand) or x.size <= WORTH_DEFERRING:
        return scatter_add(g, *arrays, key=key, shape=x.shape)
    return Pieces(x.shape, g.dtype, [(g, arrays, key)])


index = Op(
    "index",
    "x[key]",
    lambda x, *arrays, key: x[_filled(key, arrays)],
    LINEAR,
    MOVING,
    note="Each entry's gradient goes back to where it was read. Unread entries get 0.",
    x=Rule("scatter_add(g, key, x.shape)", _index_rule),
)


def _scatter_add(x: Array, *arrays: Array, key: Key, shape: Shape) -> Array:
    out = np.zeros(shape, x.dtype)
    if arrays:
        _add_into(out, x, arrays, key)
    else:
        out[key] = x
    return out


def _add_into(out: Array, x: Array, arrays: Sequence[Array], key: Key) -> None:
    if key == (ARRAY,) and arrays[0].dtype.kind == "i" and x.ndim > arrays[0].ndim and out.size:
        width = out[0].size  # whole rows, as in an embedding: NumPy is far quicker along one axis
        places = arrays[0].astype(np.intp).reshape(-1, 1) * width + np.arange(width)
        np.add.at(out.reshape(-1), places.ravel(), x.ravel())
    elif arrays:
        np.add.at(out, _filled(key, arrays), x)  # out[key] += x would count a repeat only once
    else:
        out[key] += x


class Pieces:
    """A gradient that is `rest`, plus some pieces at their places. The backward loop adds them up.

    If each row of a matrix sent back a whole matrix, n rows would take n² steps.
    """

    __array_ufunc__ = None  # so that array + Pieces comes to us

    def __init__(self, shape: Shape, dtype: Any, pieces: list[Any], rest: Array = None) -> None:
        """Each piece holds the last three arguments of `_add_into`."""
        self.shape, self.dtype, self.pieces, self.rest = shape, dtype, pieces, rest

    def __add__(self, other: Any) -> Any:
        """Pieces + Pieces gathers them. Adding anything else makes a whole array."""
        if type(other) is not Pieces:
            return self.whole() + other
        self.pieces += other.pieces  # no one but the loop holds us
        return self

    def __radd__(self, rest: Array) -> "Pieces":
        """array + Pieces: the array becomes the rest, and is not copied until the end."""
        return Pieces(self.shape, self.dtype, self.pieces, rest)

    def whole(self) -> Array:
        rest = self.rest
        out = np.zeros(self.shape, self.dtype) if rest is None else np.array(rest, order="C")
        for piece in self.pieces:
            _add_into(out, *piece)
        return out

    def astype(self, dtype: Any) -> Array:
        return self.whole().astype(dtype)


def whole(share: Value) -> Value:
    return share.whole() if type(share) is Pieces else share


scatter_add: Op = Op(
    "scatter_add",
    "scatter_add(x, key, shape)",
    _scatter_add,
    LINEAR,
    NEVER_A_VIEW,
    note="Each entry reads its gradient from where it was added.",
    x=Rule("g[key]", lambda g, out, x, *arrays, key, shape: index(g, *arrays, key=key)),
)


def _put(x: Array, v: Array, *arrays: Array, key: Key) -> Array:
    out, key = np.array(x), _filled(key, arrays)
    # Which of two writes to one place wins depends on v's layout in memory, so fix the layout.
    out[key] = np.broadcast_to(v, out[key].shape).copy() if arrays else v
    return out


def _survivors(*arrays: Array, key: Key, shape: Shape) -> Array:
    """Which writes are still there after all of them are done."""
    places, filled = np.zeros(shape, np.intp), _filled(key, arrays)
    written = places[filled]
    writes = np.arange(written.size).reshape(written.shape)
    return _put(places, writes, *arrays, key=key)[filled] == writes


def _written_rule(g: Value, out: Value, x: Value, v: Value, *arrays: Value, key: Key) -> Value:
    share = index(g, *arrays, key=key)
    if arrays:
        return where(survivors(*arrays, key=key, shape=x.shape), share, 0)
    return share if isinstance(share, Operand) else share.copy()  # a view would keep all of g alive


survivors = Op("survivors", "survivors(key)", _survivors)
put: Op = Op(
    "put",
    "put(x, key, v)",
    _put,
    LINEAR,
    note="Where an entry was overwritten, its gradient goes to the new value and not the old.",
    x=Rule("put(g, key, 0)", lambda g, out, x, v, *arrays, key: put(g, 0, *arrays, key=key)),
    v=Rule("g[key]", _written_rule),
)

cat = Variadic(
    "cat",
    "concatenate(inputs, axis)",
    lambda *inputs, axis, edges: np.concatenate(inputs, axis),
    LINEAR,
    note="Each piece takes its own stretch of the gradient.",
    each=Rule(
        "g[edges[i] : edges[i + 1]]",
        lambda g, out, inputs, i, axis, edges: g[along(axis, slice(edges[i], edges[i + 1]))],
    ),
)
