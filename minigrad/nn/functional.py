"""Activations and losses as functions. Use it as `import minigrad.nn.functional as F`."""

from minigrad.engine.functions import log_softmax, sigmoid, softmax, tanh
from minigrad.nn.activations import logsigmoid, relu, softplus
from minigrad.nn.losses import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    cross_entropy,
    kl_div,
    mse_loss,
    nll_loss,
    one_hot,
)

__all__ = [
    "relu", "sigmoid", "tanh", "softplus", "logsigmoid", "softmax", "log_softmax",
    "one_hot", "cross_entropy", "nll_loss", "binary_cross_entropy",
    "binary_cross_entropy_with_logits", "kl_div", "mse_loss",
]  # fmt: skip
