"""Activations as layers."""

from minigrad.engine.tensor import Tensor, TensorLike
from minigrad.nn import functional as F
from minigrad.nn.modules.module import Layer, Module


class ReLU(Layer):
    """max(x, 0)."""

    def __init__(self, inplace: bool = False) -> None:
        self.inplace = inplace

    def forward(self, input: TensorLike) -> Tensor:
        return F.relu(input, self.inplace)


class LeakyReLU(Layer):
    """x above 0, and `negative_slope` · x elsewhere."""

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        self.negative_slope, self.inplace = negative_slope, inplace

    def forward(self, input: TensorLike) -> Tensor:
        return F.leaky_relu(input, self.negative_slope, self.inplace)


class ELU(Layer):
    """x above 0, and α(eˣ − 1) elsewhere."""

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        self.alpha, self.inplace = alpha, inplace

    def forward(self, input: TensorLike) -> Tensor:
        return F.elu(input, self.alpha, self.inplace)


class GELU(Layer):
    """x Φ(x). It needs SciPy, unless `approximate` is "tanh"."""

    def __init__(self, approximate: str = "none") -> None:
        self.approximate = approximate

    def forward(self, input: TensorLike) -> Tensor:
        return F.gelu(input, self.approximate)


class SiLU(Layer):
    """x σ(x)."""

    def __init__(self, inplace: bool = False) -> None:
        self.inplace = inplace

    def forward(self, input: TensorLike) -> Tensor:
        return F.silu(input, self.inplace)


class Sigmoid(Module):
    """1 / (1 + e⁻ˣ)."""

    def forward(self, input: TensorLike) -> Tensor:
        return F.sigmoid(input)


class Tanh(Module):
    """tanh x."""

    def forward(self, input: TensorLike) -> Tensor:
        return F.tanh(input)


class Softmax(Layer):
    """exp(x_k) / Σ exp(x_j)."""

    def __init__(self, dim: int | None = None) -> None:
        self.dim = dim

    def forward(self, input: TensorLike) -> Tensor:
        return F.softmax(input, self.dim)


class LogSoftmax(Layer):
    """x_k − log Σ exp(x_j)."""

    def __init__(self, dim: int | None = None) -> None:
        self.dim = dim

    def forward(self, input: TensorLike) -> Tensor:
        return F.log_softmax(input, self.dim)
