"""Layers as objects that own their parameters. Pickles of models name these files and classes."""

import importlib
from typing import Any

# Private in PyTorch too, but programs import them.
_PRIVATE = {
    "_Loss": "losses", "_WeightedLoss": "losses", "_BatchNorm": "normalization",
    "_ConvNd": "convolution", "_pair": "convolution",
}  # fmt: skip


def __getattr__(name: str) -> Any:
    """As in PyTorch, every layer can be had from here too."""
    if name == "transformer":
        return importlib.import_module(f"{__name__}.{name}")
    home = f"{__name__}.{_PRIVATE[name]}" if name in _PRIVATE else "minigrad.nn"
    if name.startswith("__"):  # such as nn's own __all__
        raise AttributeError(name)
    return getattr(importlib.import_module(home), name)
