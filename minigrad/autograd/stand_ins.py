"""What takes an array's place while mg.compile traces a function."""

import sys
from typing import Any, NoReturn

import numpy as np

from minigrad.engine.dtypes import as_dtype
from minigrad.engine.errors import is_ours
from minigrad.engine.tensor import Tensor
from minigrad.engine.watching import UNWATCHED
from minigrad.surface.methods.numpy_protocol import TRANSLATIONS


def _ambiguous(name: str) -> Any:
    def method(self: Tensor, *args: Any, **kwargs: Any) -> Any:
        if not is_ours(sys._getframe(1)) and _differs(name, self.shape, args, kwargs):
            is_translated = getattr(np, name) in TRANSLATIONS
            cure = f"Write np.{name}(x, ...)" if is_translated else "Do it outside the function"
            raise RuntimeError(
                f"this value comes from an array argument, and an array's {name}() differs from a"
                f" tensor's. {cure} for the one, or mg.as_tensor(x).{name}(...) for the other"
            )
        return getattr(Tensor, name)(self, *args, **kwargs)

    return method


def _differs(name: str, shape: tuple[int, ...], args: Any, kwargs: dict[str, Any]) -> bool:
    """Whether an array would take this call, and give something other than a tensor does."""
    sample = np.random.default_rng(0).random(shape)
    try:
        theirs = getattr(sample.copy(), name)(*args, **kwargs)
    except (TypeError, ValueError):
        return False
    with UNWATCHED:
        try:
            ours = getattr(Tensor._wrap(sample), name)(*args, **kwargs)
        except (TypeError, ValueError):
            return True
        alike = isinstance(ours, Tensor) and ours.shape == np.shape(theirs)
        return not (alike and np.allclose(ours.numpy(), theirs, rtol=1e-12, atol=0))


class FromArrays(Tensor):
    """What would be an array, if the function were not compiled."""

    __slots__ = ()
    _stands_for_array = True
    std, var, max, min = map(_ambiguous, ("std", "var", "max", "min"))
    repeat, transpose, sort = map(_ambiguous, ("repeat", "transpose", "sort"))

    def astype(self, dtype: Any) -> Tensor:
        return self.to(as_dtype(dtype))

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(
            f"within mg.compile, an array argument is a tensor, and a tensor has no {name!r}."
            " Do this outside the compiled function, or use a tensor's methods"
        )


class StandIn(FromArrays):
    """An array argument, or a transform's result for one."""

    __slots__ = ()


def asked_of_an_array() -> bool:
    """Whether the user wrote an operator, a method or a NumPy function, and no function of ours."""
    frame: Any = sys._getframe()
    outermost = ""
    while frame and is_ours(frame):
        if (module := frame.f_globals["__name__"]) != "minigrad.surface.arguments":  # a decorator
            outermost = module
        frame = frame.f_back
    # Tensor's methods and operators all live in the first of these, and mg's functions do not.
    return outermost.startswith(("minigrad.surface.methods.", "numpy.", __name__))
