"""More optimizers that scale each entry's step by its past gradients, each beside its update."""

from collections.abc import Mapping
from typing import Any, Unpack

import numpy as np

from minigrad.ops.op import Array
from minigrad.optim.algorithms import Speed, settings
from minigrad.optim.optimizer import Optimizer, Params
from minigrad.optim.updates import Group, State, _average, _downhill, _in_float32


def adagrad(p: Array, g: Array, state: State, group: Group) -> tuple[Array, State]:
    if p.dtype.char == "e":
        return _in_float32(adagrad, p, g, state, group)
    lr, lr_decay, eps = (float(group[key]) for key in ("lr", "lr_decay", "eps"))
    g, done = _downhill(p, g, group["maximize"], group["weight_decay"]), state.get("step", 0)
    total = state.get("sum", float(group["initial_accumulator_value"])) + g * g
    moved = p - lr / (1 + done * lr_decay) * g / (np.sqrt(total) + eps)
    return moved, {"step": done + 1, "sum": total}


class Adagrad(Optimizer):
    """p ← p − lr·g/(√s + eps), where s is the sum of every g² so far."""

    _update = adagrad
    _never_negative = (*Optimizer._never_negative, "lr_decay", "initial_accumulator_value")

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        *,
        maximize: bool = False,
        **speed: Unpack[Speed],
    ) -> None:
        super().__init__(params, settings(locals()))


def adadelta(p: Array, g: Array, state: State, group: Group) -> tuple[Array, State]:
    if p.dtype.char == "e":
        return _in_float32(adadelta, p, g, state, group)
    lr, rho, eps = (float(group[key]) for key in ("lr", "rho", "eps"))
    g = _downhill(p, g, group["maximize"], group["weight_decay"])
    square, moves = _average(state.get("square_avg", 0), g * g, rho), state.get("acc_delta", 0)
    delta = g * np.sqrt((moves + eps) / (square + eps))
    new = {"square_avg": square, "acc_delta": _average(moves, delta * delta, rho)}
    return p - lr * delta, {"step": state.get("step", 0) + 1, **new}


class Adadelta(Optimizer):
    """p ← p − lr·d, where d = g·√((u + eps)/(v + eps)), and u and v are averages of d² and g²."""

    _update = adadelta

    def __init__(
        self,
        params: Params,
        lr: float = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        *,
        maximize: bool = False,
        **speed: Unpack[Speed],
    ) -> None:
        super().__init__(params, settings(locals()))

    def _check(self, group: Mapping[str, Any]) -> None:
        super()._check(group)
        if not 0 <= group["rho"] <= 1:
            raise ValueError(f"rho must be from 0 to 1, not {group['rho']}")
