"""Optimizers, which follow PyTorch's step for step."""

from typing import TYPE_CHECKING

from minigrad.lazy import on_first_use
from minigrad.optim import lr_scheduler
from minigrad.optim.algorithms import SGD, Adam, AdamW, RMSprop
from minigrad.optim.optimizer import Optimizer

_LATER = {"Adadelta": "optim.adaptive", "Adagrad": "optim.adaptive", "LBFGS": "optim.lbfgs"}
_LATER |= dict.fromkeys(["Adamax", "NAdam", "RAdam"], "optim.adam_variants")
if TYPE_CHECKING:
    from minigrad.optim.adam_variants import Adamax, NAdam, RAdam
    from minigrad.optim.adaptive import Adadelta, Adagrad
    from minigrad.optim.lbfgs import LBFGS
else:
    __getattr__, __dir__ = on_first_use(globals(), _LATER)

__all__ = [
    "Optimizer", "SGD", "Adam", "AdamW", "RMSprop", "Adadelta", "Adagrad", "Adamax", "NAdam",
    "RAdam", "LBFGS", "lr_scheduler",
]  # fmt: skip
