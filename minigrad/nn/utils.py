"""Clipping gradients."""

from collections.abc import Iterable

from minigrad.engine.errors import unsupported
from minigrad.engine.mode import no_grad
from minigrad.engine.tensor import Tensor
from minigrad.surface.creation import tensor
from minigrad.surface.functions import stack

__all__ = ["clip_grad_norm_", "clip_grad_value_"]


@no_grad
def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: None = None,
) -> Tensor:
    """Scale the gradients, as one vector, to a norm of at most `max_norm`. Returns the old norm."""
    unsupported("clip_grad_norm_", foreach=foreach)
    if not (grads := _grads(parameters)):
        return tensor(0.0)
    norm = stack([grad.norm(float(norm_type)) for grad in grads]).norm(float(norm_type))
    if error_if_nonfinite and not norm.isfinite():
        raise RuntimeError(f"the gradients' norm is {norm}, so they cannot be clipped")
    scale = (max_norm / (norm + 1e-6)).clamp(max=1)
    for grad in grads:
        grad *= scale
    return norm


@no_grad
def clip_grad_value_(
    parameters: Tensor | Iterable[Tensor], clip_value: float, foreach: None = None
) -> None:
    """Hold each entry of each gradient within ±`clip_value`."""
    unsupported("clip_grad_value_", foreach=foreach)
    for grad in _grads(parameters):
        grad.clamp_(-clip_value, clip_value)


def _grads(parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    listed = [parameters] if isinstance(parameters, Tensor) else dict.fromkeys(parameters)
    return [grad for p in listed if (grad := p.grad) is not None]
