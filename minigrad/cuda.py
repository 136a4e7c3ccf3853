"""minigrad has no GPU support. These do what PyTorch's do on a machine without one."""

from minigrad.lazy import on_first_use

__all__ = [
    "device_count", "empty_cache", "is_available", "is_bf16_supported", "manual_seed",
    "manual_seed_all", "synchronize",
]  # fmt: skip
__getattr__, __dir__ = on_first_use(globals(), {"amp": "amp"})
__path__: list[str] = []  # so that `import minigrad.cuda.amp` is looked for


def is_available() -> bool:
    """Always false."""
    return False


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """Always false."""
    return False


def device_count() -> int:
    """Always 0."""
    return 0


def manual_seed(seed: int) -> None:
    """There is no GPU to seed. `minigrad.manual_seed` seeds every draw."""


manual_seed_all = manual_seed


def synchronize(device: object = None) -> None:
    """There is nothing to wait for: each op has finished when it returns."""


def empty_cache() -> None:
    """There is no GPU memory to release."""
