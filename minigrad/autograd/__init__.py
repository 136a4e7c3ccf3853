"""Gradients as return values, in place of `.grad`."""

from minigrad.autograd.gradients import grad

__all__ = ["grad"]
