"""Activation functions."""

from minigrad.engine.creation import as_tensor
from minigrad.engine.tensor import Tensor, TensorLike
from minigrad.ops import sigmoids


def relu(input: TensorLike, inplace: bool = False) -> Tensor:
    """max(x, 0), with slope 0 at 0."""
    x = as_tensor(input)
    return x._become(x.relu()) if inplace else x.relu()


def softplus(input: TensorLike, beta: float = 1.0, threshold: float | None = None) -> Tensor:
    """log(1 + exp(βx)) / β. Given a `threshold`, it is x wherever βx is above that."""
    x = as_tensor(input)
    if beta == 0:
        raise ValueError("softplus divides by beta, which therefore cannot be 0")
    plain = beta == 1 and not isinstance(beta, Tensor)
    out = sigmoids.softplus(x) if plain else sigmoids.softplus(x * beta) / beta
    return out if threshold is None else x.where(x * beta > threshold, out)


def logsigmoid(input: TensorLike) -> Tensor:
    """log σ(x) = −log(1 + e⁻ˣ), accurate in both tails."""
    return sigmoids.logsigmoid(as_tensor(input))
