"""Neural networks: layers and losses as modules, with PyTorch's names, defaults and layouts."""

from typing import TYPE_CHECKING

from minigrad.lazy import on_first_use
from minigrad.nn import functional, init, utils
from minigrad.nn.modules.activations import (
    ELU, GELU, LeakyReLU, LogSoftmax, ReLU, Sigmoid, SiLU, Softmax, Tanh,
)  # fmt: skip
from minigrad.nn.modules.basic import Dropout, Embedding, Flatten, Identity, Linear
from minigrad.nn.modules.containers import ModuleDict, ModuleList, ParameterList, Sequential
from minigrad.nn.modules.convolution import AvgPool2d, Conv1d, Conv2d, MaxPool2d
from minigrad.nn.modules.losses import (
    BCELoss, BCEWithLogitsLoss, CrossEntropyLoss, HuberLoss, KLDivLoss, L1Loss, MSELoss, NLLLoss,
)  # fmt: skip
from minigrad.nn.modules.module import Module, Parameter
from minigrad.nn.modules.normalization import BatchNorm1d, BatchNorm2d, LayerNorm
from minigrad.nn.modules.recurrent import GRU, LSTM, RNN

# These load on first use, which keeps `import minigrad` quick.
_LATER: dict[str, list[str]] = {
}  # fmt: skip
_HOMES = {name: f"nn.modules.{home}" for home, names in _LATER.items() for name in names}
if TYPE_CHECKING:
    pass
else:
    __getattr__, __dir__ = on_first_use(globals(), _HOMES)

__all__ = [
    "functional", "init", "utils", "Module", "Parameter", "Sequential", "ModuleList", "ModuleDict",
    "ParameterList", "Linear", "Embedding", "Conv1d", "Conv2d", "MaxPool2d", "AvgPool2d", "Flatten",
    "Identity", "Dropout", "LayerNorm", "BatchNorm1d", "BatchNorm2d", "RNN", "LSTM", "GRU", "ReLU",
    "LeakyReLU", "ELU", "GELU", "SiLU", "Sigmoid", "Tanh", "Softmax", "LogSoftmax",
    "CrossEntropyLoss", "NLLLoss", "BCELoss", "BCEWithLogitsLoss", "KLDivLoss", "MSELoss", "L1Loss",
    "HuberLoss", *_HOMES,
]  # fmt: skip
