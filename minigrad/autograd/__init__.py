"""Gradients as return values, ops of your own, and PyTorch's way of checking them."""

from minigrad.autograd.function import Function
from minigrad.autograd.gradcheck import gradcheck, gradgradcheck
from minigrad.autograd.gradients import grad

__all__ = ["Function", "grad", "gradcheck", "gradgradcheck"]
