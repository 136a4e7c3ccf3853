"""Neural networks."""

from minigrad.nn import functional

__all__ = ["functional"]
