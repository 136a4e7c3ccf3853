"""More optimizers that scale each entry's step by its past gradients, each beside its update."""

from collections.abc import Mapping
from typing import Any, Unpack

import numpy as np

from minigrad.engine.tensor import Tensor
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


def adamax(p: Array, g: Array, state: State, group: Group) -> tuple[Array, State]:
    if p.dtype.char == "e":
        return _in_float32(adamax, p, g, state, group)
    lr, eps, beta1, beta2 = map(float, (group["lr"], group["eps"], *group["betas"]))
    g, step = _downhill(p, g, group["maximize"], group["weight_decay"]), state.get("step", 0) + 1
    mean = _average(state.get("exp_avg", 0), g, beta1)
    peak = np.maximum(beta2 * state.get("exp_inf", 0), abs(g) + eps)
    moved = p - lr / (1 - beta1**step) * mean / peak
    return moved, {"step": step, "exp_avg": mean, "exp_inf": peak}


class Adamax(Optimizer):
    """Adam, with a fading maximum of |g| in place of √v."""

    _update = adamax

    def __init__(
        self,
        params: Params,
        lr: float = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        *,
        maximize: bool = False,
        **speed: Unpack[Speed],
    ) -> None:
        super().__init__(params, settings(locals()))


def nadam(p: Array, g: Array, state: State, group: Group) -> tuple[Array, State]:
    if p.dtype.char == "e":
        return _in_float32(nadam, p, g, state, group)
    lr, decay, eps = (float(group[key]) for key in ("lr", "weight_decay", "eps"))
    if group["decoupled_weight_decay"]:
        p, decay = p * (1 - lr * decay), 0
    g, step = _downhill(p, g, group["maximize"], decay), state.get("step", 0) + 1
    beta1, beta2, pace = map(float, (*group["betas"], group["momentum_decay"]))
    mean = _average(state.get("exp_avg", 0), g, beta1)
    square = _average(state.get("exp_avg_sq", 0), g * g, beta2)
    # The momentum rises from beta1/2 to beta1. The mean is weighed with the next step's.
    mu, next_mu = (beta1 * (1 - 0.96 ** (t * pace) / 2) for t in (step, step + 1))
    product = float(state.get("mu_product", 1)) * mu
    ahead = (1 - mu) / (1 - product) * g + next_mu / (1 - product * next_mu) * mean
    moved = p - lr * ahead / (np.sqrt(square / (1 - beta2**step)) + eps)
    return moved, {"step": step, "mu_product": product, "exp_avg": mean, "exp_avg_sq": square}


class NAdam(Optimizer):
    """Adam with Nesterov's momentum, which looks one step ahead."""

    _update = nadam
    _never_negative = (*Optimizer._never_negative, "momentum_decay")

    def __init__(
        self,
        params: Params,
        lr: float = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum_decay: float = 4e-3,
        decoupled_weight_decay: bool = False,
        *,
        maximize: bool = False,
        **speed: Unpack[Speed],
    ) -> None:
        super().__init__(params, settings(locals()))

    def _imported(self, what: str, value: Any, p: Tensor) -> Any:
        return float(value) if what.startswith("mu_product ") else super()._imported(what, value, p)
