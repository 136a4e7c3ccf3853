"""Gradients as return values, ops of your own, and finding what is wrong with them."""

from minigrad.autograd.anomaly import detect_anomaly
from minigrad.autograd.function import Function
from minigrad.autograd.gradcheck import gradcheck, gradgradcheck
from minigrad.autograd.gradients import grad

__all__ = ["Function", "detect_anomaly", "grad", "gradcheck", "gradgradcheck"]
