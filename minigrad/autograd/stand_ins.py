"""What takes an array's place while mg.compile traces a function."""

import sys
from typing import Any

from minigrad.engine.dtypes import as_dtype
from minigrad.engine.errors import is_ours
from minigrad.engine.tensor import Tensor


def _ambiguous(name: str) -> Any:
    def method(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        if not is_ours(sys._getframe(1)):
            raise RuntimeError(
                f"this value comes from an array argument, and an array's {name}() differs from a"
                " tensor's. Do this outside the compiled function, or pass mg.tensor(array)"
            )
        return getattr(Tensor, name)(self, *args, **kwargs)

    return method


class FromArrays(Tensor):
    """Computed from array arguments alone, so that without compiling, it may be an array."""

    __slots__ = ()
    std, var, repeat, transpose = map(_ambiguous, ("std", "var", "repeat", "transpose"))

    def astype(self, dtype: Any) -> Tensor:
        return self.to(as_dtype(dtype))


class StandIn(FromArrays):
    """An array argument, or a transform's result for one."""

    __slots__ = ()
