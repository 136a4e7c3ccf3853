"""More of NumPy's functions of whole arrays. Where no gradient is wanted, NumPy's own run."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from minigrad import linalg
from minigrad.engine.errors import describe
from minigrad.engine.tensor import Tensor
from minigrad.surface import functions as f
from minigrad.surface.arguments import axis_of, sizes
from minigrad.surface.creation import as_tensor, as_tensors
from minigrad.surface.methods.numpy_protocol import ON_DEMAND, TRANSLATIONS


def _moving(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda a, *args, **kwargs: a._rearranged(lambda at: function(at, *args, **kwargs))


def _at_least(ndim: int, a: Tensor) -> Tensor:
    return a.reshape((1,) * (ndim - a.ndim) + a.shape)


def _pad(array: Tensor, pad_width: Any, mode: Any = "constant", **options: Any) -> Tensor:
    if mode == "constant":
        border = np.pad(np.zeros(array.shape, array.dtype), pad_width, **options)
        inside = np.pad(np.ones(array.shape, bool), pad_width)
        return f.where(inside, array._rearranged(lambda at: np.pad(at, pad_width)), border)
    if options or mode not in ("edge", "reflect", "symmetric", "wrap"):
        raise NotImplementedError(
            "np.pad differentiates with mode 'constant', or with 'edge', 'reflect', 'symmetric' or"
            " 'wrap' and no other option. To drop the gradient, use .numpy() or no_grad"
        )
    return array._rearranged(lambda at: np.pad(at, pad_width, mode))


def _tile(A: Any, reps: Any) -> Tensor:
    a, counts = as_tensor(A), sizes((reps,))
    return a.repeat((1,) * (a.ndim - len(counts)) + counts)


def _take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> Tensor:
    x, index = f.flatten(arr) if axis is None else as_tensor(arr), as_tensor(indices)
    if index.ndim != x.ndim or index.dtype.kind not in "iu":
        raise ValueError(f"{describe(index)} must hold integers, in as many axes as {describe(x)}")
    key: list[Any] = list(np.indices(x.shape, sparse=True))
    key[axis_of(x, axis or 0)] = index
    return x[tuple(key)]


def _sort(a: Tensor, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Tensor:
    return (a.flatten().sort() if axis is None else a.sort(axis)).values


def _column_stack(tup: Any) -> Tensor:
    return f.cat([a if a.ndim > 1 else a.reshape(-1, 1) for a in as_tensors(*tup)], 1)


def _diff(a: Tensor, n: int = 1, axis: int = -1) -> Tensor:
    if n < 0:
        raise ValueError(f"np.diff needs an order of at least 0, not {n}")
    a = a.swapaxes(axis, 0)
    for _ in range(n):
        a = a[1:] != a[:-1] if a.dtype.kind == "b" else a[1:] - a[:-1]
    return a.swapaxes(axis, 0)


def _average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Any:
    if weights is None:
        return np.mean(a, axis, keepdims=keepdims)
    a, w = as_tensors(a, weights)
    if w.shape != a.shape:
        axes = () if axis is None else normalize_axis_tuple(axis, a.ndim)
        if not axes or w.shape != tuple(a.shape[i] for i in axes):
            raise ValueError(f"the weights {describe(w)} do not fit axis={axis} of {describe(a)}")
        lengths = [n if i in axes else 1 for i, n in enumerate(a.shape)]
        w = w.permute(np.argsort(axes).tolist()).reshape(lengths)
    return np.sum(a * w, axis, keepdims=keepdims) / np.sum(w, axis, keepdims=keepdims)


def _tensordot(a: Any, b: Any, axes: Any = 2) -> Tensor:
    a, b = as_tensors(a, b)
    left, right = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    left, right = normalize_axis_tuple(left, a.ndim), normalize_axis_tuple(right, b.ndim)
    if [a.shape[i] for i in left] != [b.shape[i] for i in right]:
        raise ValueError(f"axes {left} of {describe(a)} do not match {right} of {describe(b)}")
    rows, columns = _merged_last(a, left), _merged_last(b, right)
    return rows.dot(columns[..., None])[..., 0]


def _merged_last(a: Tensor, axes: tuple[int, ...]) -> Tensor:
    kept = [i for i in range(a.ndim) if i not in axes]
    merged = math.prod(a.shape[i] for i in axes)
    return a.permute(*kept, *axes).reshape(*(a.shape[i] for i in kept), merged)


def _inner(a: Any, b: Any, /) -> Tensor:
    a, b = as_tensors(a, b)
    return _tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else a * b


def _kron(a: Any, b: Any) -> Tensor:
    a, b = as_tensors(a, b)
    a, b = _at_least(b.ndim, a), _at_least(a.ndim, b)
    spaced_a = a.reshape([length for n in a.shape for length in (n, 1)])
    spaced_b = b.reshape([length for n in b.shape for length in (1, n)])
    return (spaced_a * spaced_b).reshape([m * n for m, n in zip(a.shape, b.shape, strict=True)])


def _det(a: Tensor) -> Tensor:
    """Its gradient is det A · A⁻ᵀ, so at a singular matrix the backward pass raises."""
    sign, logabsdet = linalg.slogdet(a)
    return sign * logabsdet.exp()


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **{
        function: _moving(function)
        for function in (np.repeat, np.roll, np.rot90, np.fliplr, np.flipud, np.diagonal)
    },
    np.moveaxis: lambda a, source, destination: a.permute(
        # In a stand-in whose axis i has length i, the new shape is the new order.
        np.moveaxis(np.empty(range(a.ndim)), source, destination).shape
    ),
    np.atleast_1d: lambda a, /: _at_least(1, a),
    np.atleast_2d: lambda a, /: _at_least(2, a),
    np.pad: _pad,
    np.tile: _tile,
    np.take: lambda a, indices, axis=None: a.take(indices, axis),
    np.take_along_axis: _take_along_axis,
    np.sort: _sort,
    np.column_stack: _column_stack,
    np.append: lambda arr, values, axis=None: np.concatenate(as_tensors(arr, values), axis),
    np.diff: _diff,
    np.average: _average,
    np.tensordot: _tensordot,
    np.inner: _inner,
    np.vdot: lambda a, b, /: Tensor.dot(*(x.flatten() for x in as_tensors(a, b))),
    np.kron: _kron,
    np.linalg.det: _det,
}
TRANSLATIONS.update(FUNCTIONS)
ON_DEMAND.update(FUNCTIONS)
