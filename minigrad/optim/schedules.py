"""More of lr_scheduler's schedules. Their attributes have PyTorch's names, so its states load."""

import bisect
import itertools
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, SupportsFloat

from minigrad.engine.tracing import refuse_if_tracing
from minigrad.optim.lr_scheduler import LRScheduler, groups_of
from minigrad.optim.optimizer import Optimizer

Rates = float | Sequence[float]  # for all groups, or for each


class ExponentialLR(LRScheduler):
    """Multiplies the rate by `gamma` every epoch."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return [lr * self.gamma if self._step_count > 1 else lr for lr in self._rates()]


class MultiStepLR(LRScheduler):
    """Multiplies the rate by `gamma` at each of the epochs in `milestones`."""

    def __init__(
        self,
        optimizer: Optimizer,
        milestones: Iterable[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
    ) -> None:
        self.milestones, self.gamma = dict(Counter(milestones)), gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return [lr * self.gamma ** self.milestones.get(self.last_epoch, 0) for lr in self._rates()]


class LinearLR(LRScheduler):
    """The rate times a factor that goes in a straight line, for `total_iters` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        _need(0 < start_factor <= 1, "start_factor", "above 0 and at most 1", start_factor)
        _need(0 <= end_factor <= 1, "end_factor", "from 0 to 1", end_factor)
        self.start_factor, self.end_factor, self.total_iters = start_factor, end_factor, total_iters
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        t, factor = self.last_epoch, self.start_factor if self.last_epoch == 0 else 1
        if self._step_count > 1 and t <= self.total_iters:
            rise = (self.end_factor - self.start_factor) / self.total_iters
            factor = max(1 + rise / (self.start_factor + rise * (t - 1)), 0)
        return [lr * factor for lr in self._rates()]


class ConstantLR(LRScheduler):
    """The rate times `factor`, for the first `total_iters` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        factor: float = 1 / 3,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        _need(0 < factor <= 1, "factor", "above 0 and at most 1", factor)
        self.factor, self.total_iters = factor, total_iters
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        factor = {self.total_iters: 1 / self.factor, 0: self.factor}.get(self.last_epoch, 1)
        return [lr * factor for lr in self._rates()]


class CosineAnnealingWarmRestarts(LRScheduler):
    """Falls along a cosine for T_0 epochs, and starts again, each time for T_mult times as long."""

    def __init__(
        self,
        optimizer: Optimizer,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0.0,
        last_epoch: int = -1,
    ) -> None:
        _need(T_0 >= 1 and T_mult >= 1, "T_0 and T_mult", "at least 1", (T_0, T_mult))
        self.T_0, self.T_i, self.T_mult, self.eta_min = T_0, T_0, T_mult, eta_min
        self.T_cur: float = last_epoch  # how far it is into this fall, which takes T_i
        super().__init__(optimizer, last_epoch)

    def step(self, epoch: float | None = None) -> None:
        """Go on to the next epoch, or to this one, which may be a fraction."""
        refuse_if_tracing("scheduler.step()")
        if epoch is None and self.last_epoch >= 0:
            self.T_cur += 1
        else:
            _need((epoch := epoch or 0) >= 0, "epoch", "at least 0", epoch)
            self.T_cur, self.T_i, self.last_epoch = epoch, self.T_0, math.floor(epoch) - 1
        while self.T_cur >= self.T_i:
            self.T_cur, self.T_i = self.T_cur - self.T_i, self.T_i * self.T_mult
        super().step()

    def get_lr(self) -> list[float]:
        return [_between(lr, self.eta_min, self.T_cur / self.T_i, "cos") for lr in self.base_lrs]


class OneCycleLR(LRScheduler):
    """Rises to `max_lr` and falls to almost 0, while momentum does the reverse. Step each batch."""

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: Rates,
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: Rates = 0.85,
        max_momentum: Rates = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        groups = groups_of(optimizer)
        total = (epochs or 0) * (steps_per_epoch or 0) if total_steps is None else total_steps
        _need(total > 0, "total_steps, or epochs × steps_per_epoch,", "above 0", total)
        _need(0 <= pct_start <= 1, "pct_start", "from 0 to 1", pct_start)
        _need(
            anneal_strategy in ("cos", "linear"),
            "anneal_strategy",
            "cos or linear",
            anneal_strategy,
        )
        self.use_beta1 = "betas" in optimizer.defaults
        if cycle_momentum and not self.use_beta1 and "momentum" not in optimizer.defaults:
            raise ValueError("this optimizer has no momentum, so pass cycle_momentum=False")
        self.total_steps, self.cycle_momentum = total, cycle_momentum
        self._anneal_func_type = anneal_strategy

        # Each corner of the schedule: its step, and the names of its rate and its momentum.
        peak = pct_start * total - 1
        corners = [(0, "initial_lr", "max_momentum"), (peak, "max_lr", "base_momentum")]
        corners += [(2 * peak, "initial_lr", "max_momentum")] if three_phase else []
        corners += [(total - 1, "min_lr", "max_momentum")]
        self._schedule_phases: list[dict[str, Any]] = [
            dict(end_step=b[0], start_lr=a[1], end_lr=b[1], start_momentum=a[2], end_momentum=b[2])
            for a, b in itertools.pairwise(corners)
        ]
        found = [group["lr"] if "initial_lr" in group else None for group in groups]
        each = [_for_each(groups, x) for x in (max_lr, base_momentum, max_momentum)]
        for group, top, low, high in zip(groups, *each, strict=True) if last_epoch == -1 else ():
            first = top / div_factor
            group.update(initial_lr=first, max_lr=top, min_lr=first / final_div_factor)
            group.update({"max_momentum": high, "base_momentum": low} if cycle_momentum else {})
        super().__init__(optimizer, last_epoch)
        self._found = found

    def step(self) -> None:
        if self.last_epoch >= self.total_steps:
            raise ValueError(f"this OneCycleLR has taken all of its {self.total_steps} steps")
        super().step()
        self._set_momentum()

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        super().load_state_dict(state_dict)
        self._set_momentum()

    def get_lr(self) -> list[float]:
        return [self._now(group, "lr") for group in self.optimizer.param_groups]

    def _set_momentum(self) -> None:
        for group in self.optimizer.param_groups if self.cycle_momentum else ():
            x = self._now(group, "momentum")
            group.update({"betas": (x, group["betas"][1])} if self.use_beta1 else {"momentum": x})

    def _now(self, group: dict[str, Any], what: str) -> float:
        ends = [phase["end_step"] for phase in self._schedule_phases]
        k = next((k for k, end in enumerate(ends) if self.last_epoch <= end), len(ends) - 1)
        phase, start = self._schedule_phases[k], ends[k - 1] if k else 0
        done = (self.last_epoch - start) / (ends[k] - start) if ends[k] != start else 1
        first, last = group[phase[f"start_{what}"]], group[phase[f"end_{what}"]]
        return _between(first, last, done, self._anneal_func_type)


class SequentialLR(LRScheduler):
    """One schedule after another. At each milestone the next begins, from the initial rate."""

    def __init__(
        self,
        optimizer: Optimizer,
        schedulers: Sequence[LRScheduler],
        milestones: Sequence[int],
        last_epoch: int = -1,
    ) -> None:
        _need(last_epoch == -1, "last_epoch", "-1 (resume with load_state_dict)", last_epoch)
        _need(
            len(milestones) == len(schedulers) - 1,
            "milestones",
            "one for each handover",
            milestones,
        )
        if any(
            s.optimizer is not optimizer or isinstance(s, ReduceLROnPlateau) for s in schedulers
        ):
            raise ValueError("the schedulers must all be this optimizer's, and need no metric")
        self.optimizer, self.last_epoch = optimizer, -1
        self._schedulers, self._milestones = list(schedulers), list(milestones)
        for scheduler in schedulers:
            scheduler.last_epoch, scheduler._found = -1, ()
        self.step()
        self._found = [None] * len(self._last_lr)

    def step(self) -> None:
        refuse_if_tracing("scheduler.step()")
        self.last_epoch, self._found = self.last_epoch + 1, ()
        current = self._schedulers[bisect.bisect(self._milestones, self.last_epoch)]
        if self.last_epoch in (0, *self._milestones):
            current.last_epoch, current._step_count = -1, 0
            for group in self.optimizer.param_groups:
                group["lr"] = group.get("initial_lr", group["lr"])
        current.step()
        self._last_lr = current.get_last_lr()

    def state_dict(self) -> dict[str, Any]:
        own = {"_milestones": list(self._milestones), "_last_lr": self.get_last_lr()}
        inner = [scheduler.state_dict() for scheduler in self._schedulers]
        return {**own, "last_epoch": self.last_epoch, "_schedulers": inner}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        schedulers, saved = self._schedulers, state_dict.get("_schedulers", ())
        _need(
            len(saved) == len(schedulers), "the saved schedules", f"{len(schedulers)}", len(saved)
        )
        for scheduler, state in zip(schedulers, saved, strict=True):
            scheduler.load_state_dict(state)
        super().load_state_dict(state_dict)
        self._schedulers = schedulers


class ReduceLROnPlateau(LRScheduler):
    """Multiplies the rate by `factor` when a metric has not improved for over `patience` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: Rates = 0,
        eps: float = 1e-8,
    ) -> None:
        _need(mode in ("min", "max"), "mode", "min or max", mode)
        _need(threshold_mode in ("rel", "abs"), "threshold_mode", "rel or abs", threshold_mode)
        _need(factor < 1, "factor", "below 1", factor)
        self.min_lrs = _for_each(groups_of(optimizer), min_lr)
        self.default_min_lr = None if isinstance(min_lr, Sequence) else min_lr
        self.optimizer, self.mode, self.factor, self.patience = optimizer, mode, factor, patience
        self.threshold, self.threshold_mode = threshold, threshold_mode
        self.cooldown, self.eps = cooldown, eps
        self.best = self.mode_worse = math.inf if mode == "min" else -math.inf
        self.last_epoch = self.num_bad_epochs = self.cooldown_counter = 0
        self._last_lr, self._found = self._rates(), [None] * len(self.min_lrs)

    def step(self, metrics: SupportsFloat) -> None:  # type: ignore[override]
        """Go on to the next epoch, given this one's metric, such as the validation loss."""
        refuse_if_tracing("scheduler.step()")
        self._take_new_groups()
        metric, sign = float(metrics), 1 if self.mode == "max" else -1
        margin = sign * self.threshold
        to_beat = self.best * (1 + margin) if self.threshold_mode == "rel" else self.best + margin
        self.last_epoch, self.num_bad_epochs = self.last_epoch + 1, self.num_bad_epochs + 1
        if sign * metric > sign * to_beat:
            self.best, self.num_bad_epochs = metric, 0
        if self.cooldown_counter > 0:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
        if self.num_bad_epochs > self.patience:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
            for group, floor in zip(self.optimizer.param_groups, self.min_lrs, strict=True):
                if group["lr"] - (lower := max(group["lr"] * self.factor, floor)) > self.eps:
                    group["lr"] = lower
        self._last_lr, self._found = self._rates(), ()

    def _take_new_groups(self) -> None:
        floors = self.min_lrs if self.default_min_lr is None else self.default_min_lr
        if len(self.min_lrs) != len(self.optimizer.param_groups):
            self.min_lrs = _for_each(self.optimizer.param_groups, floors)


def _between(first: float, last: float, done: float, curve: str) -> float:
    left = (1 + math.cos(math.pi * done)) / 2 if curve == "cos" else 1 - done
    return last + (first - last) * left


def _for_each(groups: Sequence[Any], given: Rates) -> list[float]:
    values = list(given) if isinstance(given, Sequence) else [given] * len(groups)
    if len(values) != len(groups):
        raise ValueError(f"{len(groups)} groups need one number or as many, not {given}")
    return values


def _need(holds: bool, name: str, allowed: str, given: Any) -> None:
    if not holds:
        raise ValueError(f"{name} must be {allowed}, not {given!r}")
