"""Layers, activations and losses as functions. Use it as `import minigrad.nn.functional as F`."""

from typing import TYPE_CHECKING

from minigrad.lazy import on_first_use
from minigrad.nn.functional.activations import (
    elu, gelu, leaky_relu, logsigmoid, relu, silu, softplus,
)  # fmt: skip
from minigrad.nn.functional.convolution import avg_pool2d, conv1d, conv2d, max_pool2d
from minigrad.nn.functional.layers import (
    dropout, embedding, linear, pad, scaled_dot_product_attention,
)  # fmt: skip
from minigrad.nn.functional.losses import (
    binary_cross_entropy, binary_cross_entropy_with_logits, cross_entropy, huber_loss, kl_div,
    l1_loss, mse_loss, nll_loss, one_hot,
)  # fmt: skip
from minigrad.nn.functional.normalization import batch_norm, layer_norm, normalize
from minigrad.surface.functions import log_softmax, sigmoid, softmax, tanh

# These load on first use, which keeps `import minigrad` quick.
_LATER: dict[str, list[str]] = {
}  # fmt: skip
_HOMES = {name: f"nn.functional.{home}" for home, names in _LATER.items() for name in names}
if TYPE_CHECKING:
    pass
else:
    __getattr__, __dir__ = on_first_use(globals(), _HOMES)

__all__ = [
    "linear", "embedding", "conv1d", "conv2d", "max_pool2d", "avg_pool2d", "dropout", "pad",
    "layer_norm", "batch_norm", "normalize", "scaled_dot_product_attention",
    "relu", "leaky_relu", "elu", "gelu", "silu", "sigmoid", "tanh", "softplus", "logsigmoid",
    "softmax", "log_softmax",
    "one_hot", "cross_entropy", "nll_loss", "binary_cross_entropy",
    "binary_cross_entropy_with_logits", "kl_div", "mse_loss", "l1_loss", "huber_loss", *_HOMES,
]  # fmt: skip
