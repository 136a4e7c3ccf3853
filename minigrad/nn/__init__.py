"""Neural networks: layers and losses as modules, with PyTorch's names, defaults and layouts."""

from typing import TYPE_CHECKING

from minigrad.lazy import on_first_use
from minigrad.nn import functional, init, utils
from minigrad.nn.modules.activations import (
    ELU, GELU, LeakyReLU, LogSoftmax, ReLU, Sigmoid, SiLU, Softmax, Tanh,
)  # fmt: skip
from minigrad.nn.modules.basic import Dropout, Embedding, Flatten, Identity, Linear
from minigrad.nn.modules.containers import (
    ModuleDict, ModuleList, ParameterDict, ParameterList, Sequential,
)  # fmt: skip
from minigrad.nn.modules.convolution import AvgPool2d, Conv1d, Conv2d, MaxPool2d
from minigrad.nn.modules.losses import (
    BCELoss, BCEWithLogitsLoss, CrossEntropyLoss, HuberLoss, KLDivLoss, L1Loss, MSELoss, NLLLoss,
)  # fmt: skip
from minigrad.nn.modules.module import Module, Parameter
from minigrad.nn.modules.normalization import BatchNorm1d, BatchNorm2d, LayerNorm
from minigrad.nn.modules.recurrent import GRU, LSTM, RNN

# These load on first use, which keeps `import minigrad` quick.
_LATER = {
    "rarer_layers": [
        "ReLU6", "SELU", "Mish", "Hardsigmoid", "Hardswish", "Hardtanh", "Softplus", "LogSigmoid",
        "GLU", "PReLU", "Dropout1d", "Dropout2d", "Unflatten", "CosineSimilarity", "SmoothL1Loss",
        "PairwiseDistance", "TripletMarginLoss", "DataParallel", "MarginRankingLoss",
        "GaussianNLLLoss",
    ],
    "resizing": [
        "ConvTranspose1d", "ConvTranspose2d", "MaxPool1d", "AvgPool1d", "AdaptiveAvgPool1d",
        "AdaptiveAvgPool2d", "AdaptiveMaxPool1d", "AdaptiveMaxPool2d", "Upsample", "PixelShuffle",
        "ZeroPad2d", "ReflectionPad2d",
    ],
    "sample_norms": ["GroupNorm", "RMSNorm", "InstanceNorm1d", "InstanceNorm2d"],
    "cells": ["RNNCell", "LSTMCell", "GRUCell"],
    "bags": ["EmbeddingBag"],
    "lazy": ["LazyLinear", "LazyConv1d", "LazyConv2d", "LazyBatchNorm1d", "LazyBatchNorm2d"],
    "attention": ["MultiheadAttention"],
    "transformer": [
        "TransformerEncoderLayer", "TransformerDecoderLayer", "TransformerEncoder",
        "TransformerDecoder", "Transformer",
    ],
}  # fmt: skip
_HOMES = {name: f"nn.modules.{home}" for home, names in _LATER.items() for name in names}
if TYPE_CHECKING:
    from minigrad.nn.modules.attention import *  # noqa: F403
    from minigrad.nn.modules.bags import *  # noqa: F403
    from minigrad.nn.modules.cells import *  # noqa: F403
    from minigrad.nn.modules.lazy import *  # noqa: F403
    from minigrad.nn.modules.rarer_layers import *  # noqa: F403
    from minigrad.nn.modules.sample_norms import *  # noqa: F403
    from minigrad.nn.modules.resizing import *  # noqa: F403
    from minigrad.nn.modules.transformer import *  # noqa: F403
else:
    __getattr__, __dir__ = on_first_use(globals(), _HOMES)

__all__ = [
    "functional", "init", "utils", "Module", "Parameter", "Sequential", "ModuleList", "ModuleDict",
    "ParameterList", "Linear", "Embedding", "Conv1d", "Conv2d", "MaxPool2d", "AvgPool2d", "Flatten",
    "Identity", "Dropout", "LayerNorm", "BatchNorm1d", "BatchNorm2d", "RNN", "LSTM", "GRU", "ReLU",
    "LeakyReLU", "ELU", "GELU", "SiLU", "Sigmoid", "Tanh", "Softmax", "LogSoftmax",
    "CrossEntropyLoss", "NLLLoss", "BCELoss", "BCEWithLogitsLoss", "KLDivLoss", "MSELoss", "L1Loss",
    "HuberLoss", "ParameterDict", *_HOMES,
]  # fmt: skip
