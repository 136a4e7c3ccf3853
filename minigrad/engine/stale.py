"""Noticing a forgotten zero_grad: a backward that adds to gradients which a step has used.

A gradient's `_spent` is None, the array that a step used, ADDED_TO or WARNED.
"""

from typing import Any

from minigrad.engine.errors import warn

ADDED_TO, WARNED = "added to", "warned"
ADVICE = "Call optimizer.zero_grad() between each step and the next backward"


def before_adding(leaves: list[Any]) -> None:
    """These leaves are about to receive gradients."""
    grads = [leaf._grad for leaf in leaves]
    # A GAN's generator passes its gradient through a spent discriminator, which is zeroed later.
    # So unless every leaf is spent, wait and see whether a step uses the sum.
    at_once = all(g is not None and g._spent is g._data for g in grads)
    if at_once and any(g._data.any() for g in grads):
        warn(f"this backward adds to gradients that an optimizer step has already used. {ADVICE}")
    for grad in grads:
        if grad is not None and grad._spent is not WARNED:
            is_spent = grad._spent is grad._data or grad._spent is ADDED_TO
            grad._spent = (
                (WARNED if at_once else ADDED_TO) if is_spent and grad._data.any() else None
            )


def before_step(grads: list[Any]) -> None:
    """A step is about to use these gradients."""
    if grads and any(g._spent is ADDED_TO and g._data.any() for g in grads):
        warn(f"this step uses gradients to which a backward added after the last step. {ADVICE}")
        for grad in grads:
            grad._spent = WARNED
