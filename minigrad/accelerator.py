"""PyTorch's way to ask for any kind of GPU. There is none."""

from minigrad.cuda import device_count, is_available, synchronize
from minigrad.lazy import on_first_use

__all__ = ["current_accelerator", "device_count", "is_available", "synchronize"]
__getattr__, __dir__ = on_first_use(globals(), {})


def current_accelerator(check_available: bool = False) -> None:
    """Always None."""
