"""What takes an array's place during a trace: a tensor within, and an array to all who ask.

So minigrad's own functions treat it just as they would the array. What NumPy's functions, the
operators and its own methods make of it is a stand-in again, unless a true tensor takes part.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from minigrad.autograd import trees
from minigrad.engine.dtypes import as_dtype
from minigrad.engine.tensor import Tensor
from minigrad.engine.updates import update
from minigrad.surface.methods.numpy_protocol import TRANSLATIONS

TENSORS_KEYWORDS = {"dim", "keepdim", "unbiased", "correction", "descending", "dim0", "dim1"}


def _forwarded(name: str) -> Any:
    return lambda *args, **kwargs: _on_tensors(getattr(Tensor, name), *args, **kwargs)


class StandIn(NDArrayOperatorsMixin):
    """`stays_an_array` if the compiled function would return it as one, and not as a tensor."""

    def __init__(self, tensor: Tensor, stays_an_array: bool = False) -> None:
        self.tensor, self.stays_an_array = tensor, stays_an_array

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return np.ndarray  # which isinstance believes

    __len__, __getitem__, __setitem__ = map(_forwarded, ("__len__", "__getitem__", "__setitem__"))
    # Each of these reads the values, which the tracer then refuses.
    __array__, __repr__, __format__ = map(_forwarded, ("__array__", "__repr__", "__format__"))
    __bool__, __int__, __float__ = map(_forwarded, ("__bool__", "__int__", "__float__"))
    __index__ = _forwarded("__index__")

    def astype(self, dtype: Any) -> StandIn:
        return StandIn(self.tensor.to(as_dtype(dtype)).clone())

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if _has_a_tensor((args, kwargs)):
            return NotImplemented  # NumPy then asks the tensor, as it would beside an array
        return _on_tensors(function, *args, **kwargs)

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        if type(out := kwargs.get("out", [None])[0]) is StandIn:  # as in a += b
            del kwargs["out"]
            update(out.tensor, Tensor._convert(getattr(ufunc, method)(*args, **kwargs)))
            return out
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        return self.__array_function__(function, (), args, kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(Tensor, name):
            raise AttributeError(
                f"within mg.compile, an array argument is a tensor, and a tensor has no {name!r}."
                " Do this outside the compiled function, or use a tensor's methods"
            )
        if callable(getattr(Tensor, name)):
            return functools.partial(self._call, name)
        return _on_tensors(getattr, self, name)

    def _call(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        if _means_something_else(name, self.tensor.ndim, args, kwargs):
            is_translated = getattr(np, name) in TRANSLATIONS
            cure = f"Write np.{name}(x, ...)" if is_translated else "Do it outside the function"
            raise RuntimeError(
                f"this value comes from an array argument, and an array's {name}() differs from a"
                f" tensor's. {cure} for the one, or mg.as_tensor(x).{name}(...) for the other"
            )
        if _has_a_tensor((args, kwargs)):
            return getattr(self.tensor, name)(*args, **kwargs)
        return _on_tensors(getattr(Tensor, name), self, *args, **kwargs)


def tensor_within(x: Any) -> Any:
    return x.tensor if type(x) is StandIn else x


def _has_a_tensor(tree: Any) -> bool:
    return any(isinstance(x, Tensor) for x in trees.leaves(tree))


def _on_tensors(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    result = function(*trees.mapped(tensor_within, args), **trees.mapped(tensor_within, kwargs))
    return trees.mapped(lambda x: StandIn(x) if isinstance(x, Tensor) else x, result)


def _means_something_else(name: str, ndim: int, args: Any, kwargs: dict[str, Any]) -> bool:
    """Whether an array would take this call, and do with it what a tensor does not."""
    if not TENSORS_KEYWORDS.isdisjoint(kwargs):
        return False
    match name:
        case "std" | "var" | "sort":  # n for n − 1; in place
            return True
        case "max" | "min":  # along an axis, a tensor gives the indices too
            return any(x is not None for x in (*args, *kwargs.values())) and not _has_a_tensor(args)
        case "repeat":  # each entry, for the whole
            return bool(kwargs) or len(args) == 1
        case "transpose":  # the new order of all axes, for two to swap
            return len(args) != 2 or (ndim == 2 and args[0] % 2 == 0)
    return False
