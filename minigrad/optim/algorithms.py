"""The optimizers' settings. Their arithmetic is in updates.py."""

from collections.abc import Mapping
from typing import Any, TypedDict, Unpack

from minigrad.engine.errors import unsupported
from minigrad.optim import updates
from minigrad.optim.optimizer import Optimizer, Params


class Speed(TypedDict, total=False):
    """How PyTorch is to compute a step. The result is the same, so we have no use for them."""

    foreach: bool | None
    fused: bool | None
    capturable: bool
    differentiable: bool  # only False: True would change the gradients


class SGD(Optimizer):
    """p ← p − lr·g. With momentum μ, v ← μv + g takes the place of g."""

    _update = updates.sgd

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        **speed: Unpack[Speed],
    ) -> None:
        super().__init__(params, settings(locals()))


class Adam(Optimizer):
    """p ← p − lr·m/(√v + eps), where m and v are running averages of g and g²."""

    _update = updates.adam

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        decoupled_weight_decay: bool = False,
        **speed: Unpack[Speed],
    ) -> None:
        super().__init__(params, settings(locals()))


class AdamW(Adam):
    """Adam, with weight decay that shrinks p directly and stays out of the averages."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        **speed: Unpack[Speed],
    ) -> None:
        super().__init__(params, **settings(locals()), decoupled_weight_decay=True)

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        super().load_state_dict(state_dict)
        for group in self.param_groups:  # even if the state is plain Adam's
            group["decoupled_weight_decay"] = True


class RMSprop(Optimizer):
    """p ← p − lr·g/(√v + eps), where v is a running average of g²."""

    _update = updates.rmsprop

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        *,
        maximize: bool = False,
        **speed: Unpack[Speed],
    ) -> None:
        super().__init__(params, settings(locals()))


def settings(arguments: dict[str, Any]) -> dict[str, Any]:
    """The defaults of an optimizer, from the arguments of its constructor."""
    name, speed = type(arguments["self"]).__name__, arguments["speed"]
    if unknown := sorted(speed.keys() - Speed.__optional_keys__):
        raise TypeError(f"{name} got an unexpected keyword argument {unknown[0]!r}")
    unsupported(name, differentiable=speed.get("differentiable") or None)
    left_out = ("self", "params", "speed", "__class__")
    return {key: x for key, x in arguments.items() if key not in left_out}
