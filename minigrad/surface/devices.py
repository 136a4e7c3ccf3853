"""There is one device, the CPU. These let code that was written for PyTorch ask for it."""

from dataclasses import dataclass
from numbers import Integral


@dataclass(frozen=True, init=False)
class device:
    """The CPU. Any other device is refused."""

    type = "cpu"

    def __init__(self, type: "str | device") -> None:
        if str(type) not in ("cpu", "cpu:0"):
            raise ValueError(
                f"minigrad runs on the CPU only, not on {type!r}."
                ' Write "cuda" if mg.cuda.is_available() else "cpu"'
            )

    def __str__(self) -> str:
        return "cpu"

    def __repr__(self) -> str:
        return "device(type='cpu')"


Device = str | device | None


def on_cpu(where: Device) -> None:
    if where is not None:
        device(where)


def dtype_among(*targets: object) -> object:
    """The dtype among the arguments of a `to`, if there is one. The others are devices."""
    dtype = None
    for target in targets:
        if isinstance(target, str | device | Integral) and not str(target).startswith(NUMPY_NAMES):
            device(str(target))
        elif target is not None:
            dtype = target if isinstance(target, type) else getattr(target, "dtype", target)
    return dtype


NUMPY_NAMES = ("float", "double", "int", "uint", "bool")
