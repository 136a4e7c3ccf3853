"""Gradients as return values, ops of your own, and finding what is wrong with them."""

from typing import TYPE_CHECKING

from minigrad.autograd.function import Function
from minigrad.autograd.gradcheck import gradcheck, gradgradcheck
from minigrad.autograd.gradients import grad
from minigrad.lazy import on_first_use

if TYPE_CHECKING:
    from minigrad.anomaly.detector import detect_anomaly
else:  # PyTorch keeps this name here
    __getattr__, __dir__ = on_first_use(globals(), {"detect_anomaly": "anomaly.detector"})

__all__ = ["Function", "detect_anomaly", "grad", "gradcheck", "gradgradcheck"]
