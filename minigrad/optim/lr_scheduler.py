"""Learning rates that change with time. Call `scheduler.step()` after `optimizer.step()`."""

import copy
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from minigrad.engine.errors import describe, warn
from minigrad.engine.tracing import refuse_if_tracing
from minigrad.lazy import on_first_use
from minigrad.optim.optimizer import Optimizer

__all__ = [
    "LRScheduler", "StepLR", "CosineAnnealingLR", "LambdaLR", "ExponentialLR", "MultiStepLR",
    "LinearLR", "OneCycleLR", "ReduceLROnPlateau", "CosineAnnealingWarmRestarts", "SequentialLR",
]  # fmt: skip

if TYPE_CHECKING:
    from minigrad.optim.schedules import (
        CosineAnnealingWarmRestarts,
        ExponentialLR,
        LinearLR,
        MultiStepLR,
        OneCycleLR,
        ReduceLROnPlateau,
        SequentialLR,
    )
else:  # those that this file lacks load on first use
    __getattr__, __dir__ = on_first_use(globals(), dict.fromkeys(__all__, "optim.schedules"))


def groups_of(optimizer: Optimizer) -> list[dict[str, Any]]:
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"a scheduler needs an optimizer, not {describe(optimizer)}")
    return optimizer.param_groups


class LRScheduler:
    """Subclass this with `get_lr`, which may use `last_epoch` and `base_lrs`."""

    # Until the next step, for each group: the rate that an earlier schedule had left it, if any.
    _found: Sequence[float | None] = ()

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        groups = groups_of(optimizer)
        if last_epoch != -1 and any("initial_lr" not in group for group in groups):
            raise KeyError("to resume with last_epoch, first load the optimizer's state_dict")
        self.optimizer, self.last_epoch = optimizer, last_epoch
        self.base_lrs: list[float] = []
        self._step_count = 0
        found = [group["lr"] if "initial_lr" in group else None for group in groups]
        self.step()
        self._found = found

    def get_lr(self) -> list[float]:
        """Each group's rate for epoch `last_epoch`."""
        raise NotImplementedError(f"{type(self).__name__} has no get_lr method")

    def get_last_lr(self) -> list[float]:
        """Each group's rate, as the last step set it."""
        return list(self._last_lr)

    def step(self) -> None:
        """Go on to the next epoch."""
        refuse_if_tracing("scheduler.step()")
        self._take_new_groups()
        self._found = ()
        self.last_epoch += 1
        self._step_count += 1
        self._last_lr = self.get_lr()
        for group, lr in zip(self.optimizer.param_groups, self._last_lr, strict=True):
            group["lr"] = lr

    def state_dict(self) -> dict[str, Any]:
        """Where the schedule stands. The rates themselves are in the optimizer's state_dict."""
        self._take_new_groups()
        left_out = ("optimizer", "lr_lambdas", "_found")
        kept = {key: x for key, x in vars(self).items() if key not in left_out}
        return copy.deepcopy(kept)

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Carry on from there. The optimizer's state may be loaded before or after."""
        own = self.state_dict()
        if missing := sorted(own.keys() - state_dict.keys()):
            raise ValueError(
                f"this is not the state of a {type(self).__name__}: it lacks {', '.join(missing)}"
            )
        if len(state_dict.get("base_lrs", state_dict["_last_lr"])) != len(self._rates()):
            raise ValueError("the saved schedule is for another number of parameter groups")
        found, first = self._found, self._last_lr
        vars(self).update(copy.deepcopy({k: x for k, x in state_dict.items() if k != "lr_lambdas"}))
        # Building this scheduler set the first epoch's rates. Undo that, wherever they still stand.
        rates = zip(self.optimizer.param_groups, found, first, self._last_lr, strict=False)
        for group, earlier, at_first, saved in rates:
            if group["lr"] == at_first != saved:
                group["lr"] = saved if earlier is None else earlier
        self._found = ()

    def _take_new_groups(self) -> None:
        added = self.optimizer.param_groups[len(self.base_lrs) :]
        self.base_lrs += [group.setdefault("initial_lr", group["lr"]) for group in added]

    def _rates(self) -> list[float]:
        return [group["lr"] for group in self.optimizer.param_groups]


_LRScheduler = LRScheduler  # its name in older programs


class StepLR(LRScheduler):
    """Multiplies the rate by `gamma` every `step_size` epochs."""

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        if step_size < 1:
            raise ValueError(f"step_size must be at least 1, not {step_size}")
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        due = self.last_epoch > 0 and self.last_epoch % self.step_size == 0
        return [lr * self.gamma if due else lr for lr in self._rates()]


class CosineAnnealingLR(LRScheduler):
    """eta_min + (lr − eta_min)(1 + cos(πt/T_max))/2."""

    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        if T_max <= 0:
            raise ValueError(f"T_max must be above 0, not {T_max}")
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        t, floor = self.last_epoch, self.eta_min
        if self._step_count == 1:
            return self._rates()
        before, now = ((1 + math.cos(math.pi * epoch / self.T_max)) / 2 for epoch in (t - 1, t))
        # From the last rate and not the first, so that other changes to it are kept.
        pairs = zip(self._rates(), self.base_lrs, strict=True)
        if (t - 1 - self.T_max) % (2 * self.T_max) == 0:
            return [lr + (base - floor) * now for lr, base in pairs]
        return [floor + (lr - floor) * now / before for lr, _ in pairs]


class LambdaLR(LRScheduler):
    """The first rate times `lr_lambda(epoch)`. Give one function, or one for each group."""

    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Callable[[int], float] | Sequence[Callable[[int], float]],
        last_epoch: int = -1,
    ) -> None:
        count = len(groups_of(optimizer))
        self.lr_lambdas = [lr_lambda] * count if callable(lr_lambda) else list(lr_lambda)
        if len(self.lr_lambdas) != count:
            raise ValueError(f"{count} groups need as many functions, not {len(self.lr_lambdas)}")
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        pairs = zip(self.base_lrs, self.lr_lambdas, strict=False)
        rates = [base * f(self.last_epoch) for base, f in pairs]
        return rates + self._rates()[len(rates) :]

    def _take_new_groups(self) -> None:
        known = len(self.base_lrs)
        super()._take_new_groups()
        if lacking := max(len(self.base_lrs) - len(self.lr_lambdas), 0):
            if all(f is self.lr_lambdas[0] for f in self.lr_lambdas):
                self.lr_lambdas += self.lr_lambdas[:1] * lacking
            elif len(self.base_lrs) > known:
                warn(
                    "this LambdaLR has a function for each group, but none for the one that was"
                    " added, whose rate will not change. Append one to scheduler.lr_lambdas"
                )

    def state_dict(self) -> dict[str, Any]:
        state = super().state_dict()
        kept = [
            None if inspect.isroutine(f) else getattr(f, "__dict__", None) for f in self.lr_lambdas
        ]
        return {**state, "lr_lambdas": copy.deepcopy(kept)}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        super().load_state_dict(state_dict)
        for f, attributes in zip(self.lr_lambdas, state_dict["lr_lambdas"], strict=False):
            if attributes and not inspect.isroutine(f):  # an object that can be called
                vars(f).update(copy.deepcopy(attributes))
