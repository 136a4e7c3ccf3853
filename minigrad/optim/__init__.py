"""Optimizers, which follow PyTorch's step for step."""

from minigrad.optim import lr_scheduler
from minigrad.optim.algorithms import SGD, Adam, AdamW, RMSprop
from minigrad.optim.optimizer import Optimizer

__all__ = ["Optimizer", "SGD", "Adam", "AdamW", "RMSprop", "lr_scheduler"]
