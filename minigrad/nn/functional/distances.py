"""How far apart two tensors are, and the losses that are made of that."""

from minigrad.engine.tensor import Tensor, TensorLike
from minigrad.nn import rarer_textbook as textbook
from minigrad.nn.calls import layer
from minigrad.nn.functional.losses import _reduced, huber_loss, l1_loss, reduction_of
from minigrad.nn.functional.normalization import normalize
from minigrad.surface.combining import broadcast_tensors
from minigrad.surface.creation import as_tensors


@layer(textbook.cosine_similarity)
def cosine_similarity(x1: TensorLike, x2: TensorLike, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """x₁ · x₂ / (max(‖x₁‖, eps) max(‖x₂‖, eps))."""
    a, b = broadcast_tensors(*as_tensors(x1, x2))
    return (normalize(a, 2, dim, eps) * normalize(b, 2, dim, eps)).sum(dim)


def pairwise_distance(
    x1: TensorLike, x2: TensorLike, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> Tensor:
    """‖x₁ − x₂ + eps‖_p, along the last axis."""
    a, b = as_tensors(x1, x2)
    return (a - b + eps).norm(p, -1, keepdim)


def smooth_l1_loss(
    input: TensorLike,
    target: TensorLike,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Tensor:
    """e²/2β for an error e within ±β, and |e| − β/2 beyond."""
    if not beta >= 0:
        raise ValueError(f"beta must be 0 or more, not {beta}")
    reduction = reduction_of(size_average, reduce, reduction)
    if beta == 0:
        return l1_loss(input, target, reduction=reduction)
    return _smooth_l1_loss(input, target, reduction, beta)


@layer(textbook.smooth_l1_loss)
def _smooth_l1_loss(input: TensorLike, target: TensorLike, reduction: str, beta: float) -> Tensor:
    return huber_loss(input, target, reduction, beta) / beta


def triplet_margin_loss(
    anchor: TensorLike,
    positive: TensorLike,
    negative: TensorLike,
    margin: float = 1.0,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """max(d(anchor, positive) − d(anchor, negative) + margin, 0), for `pairwise_distance` d."""
    near, far = (pairwise_distance(anchor, x, p, eps) for x in (positive, negative))
    if swap:
        far = far.minimum(pairwise_distance(positive, negative, p, eps))
    return _reduced((near - far + margin).clamp(0), reduction_of(size_average, reduce, reduction))
