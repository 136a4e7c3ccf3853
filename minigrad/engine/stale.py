"""Noticing a forgotten zero_grad: a backward that adds to gradients which a step has used."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TypeAlias

from minigrad.engine.errors import warn

if TYPE_CHECKING:
    from minigrad.engine.tensor import Tensor

# A gradient's `_last_use` is None, the array that an optimizer step read, or one of these marks.
ADDED_TO, WARNED = "added to after a step", "warned about"
LastUse: TypeAlias = Any
ADVICE = "Call optimizer.zero_grad() between each step and the next backward"


def before_adding(receivers: list[tuple[Tensor, Tensor]]) -> None:
    """Each tensor is about to receive the gradient beside it."""
    grads: list[Any] = [tensor._grad for tensor, _ in receivers if tensor.is_leaf]
    # A GAN's generator passes its gradient through the discriminator, which is zeroed only later.
    # So unless a step has used every one of them, wait and see whether a step uses the sum.
    at_once = all(g is not None and g._last_use is g._data for g in grads)
    if at_once and any(g._data.any() for g in grads):
        warn(f"this backward adds to gradients that an optimizer step has already used. {ADVICE}")
    for grad in grads:
        if grad is not None and grad._last_use is not WARNED:
            was_used = grad._last_use is grad._data or grad._last_use is ADDED_TO
            mark = WARNED if at_once else ADDED_TO
            grad._last_use = mark if was_used and grad._data.any() else None


def before_step(grads: Iterable[Tensor]) -> None:
    """A step is about to use these gradients."""
    marked = [grad for grad in grads if grad._last_use is not None]
    if marked and any(g._last_use is ADDED_TO and g._data.any() for g in marked):
        warn(f"this step uses gradients to which a backward added after the last step. {ADVICE}")
        for grad in marked:
            grad._last_use = WARNED


def after_step(grads: Iterable[Tensor]) -> None:
    for grad in grads:
        if grad._last_use is not WARNED:
            grad._last_use = grad._data
