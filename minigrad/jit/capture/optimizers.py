"""An optimizer in a trace. Its settings and states are inputs, so both may change between calls."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any

from minigrad.engine.mode import GradMode
from minigrad.engine.state import array_of
from minigrad.engine.tensor import Tensor, wrap
from minigrad.engine.watching import UNWATCHED
from minigrad.jit.capture.launcher import Launcher
from minigrad.jit.program import Var
from minigrad.ops.op import Array, Op
from minigrad.optim import updates
from minigrad.optim.batching import Job, Result, update_all
from minigrad.optim.optimizer import Optimizer

if TYPE_CHECKING:
    from minigrad.jit.capture.tracer import Tracer

MINUS_LR = Op("rate_of", "-lr", updates.minus_lr)


def _in_a_row(update: updates.Update, *given: Any) -> Any:
    """From p, g, state, p, g, state, …, settings to the new p, state, p, state, …"""
    jobs = list(zip(given[:-1:3], given[1::3], given[2::3], strict=True))
    return chain(*update_all(update, jobs, given[-1]))


class InputOptimizer:
    def __init__(self, optimizer: Optimizer) -> None:
        self.optimizer, self.settings_read = optimizer, False
        self.is_the_users = not hasattr(optimizer, "_update")
        self.groups = [(group, dict(group)) for group in optimizer._groups]
        self.states = {p: dict(state) for p, state in optimizer._state.items()}
        self.settings = {id(group): Var(name="settings") for group in optimizer._groups}
        self.plain_sgd: set[int] = set()  # the groups whose step is written out
        self.first_state: dict[Tensor, Var] = {}
        self.last_state: dict[Tensor, Var] = {}

    def update_all(
        self, tracer: Tracer, update: updates.Update, jobs: Sequence[Job], group: Any
    ) -> list[Result]:
        """A group's step, as one line. Plain SGD is written out for each parameter."""
        stepped = [(p, p.grad) for p in group["params"] if p.grad is not None]
        for p, _ in stepped:
            tracer.about_to_change(p)
        if not stepped or (update is updates.sgd and not any(map(group.get, updates.SGD_EXTRAS))):
            moved = [self._descend(p, grad, group, tracer) for p, grad in stepped]
            return [(array, job[2]) for array, job in zip(moved, jobs, strict=True)]
        inputs: list[Var] = []
        for p, grad in stepped:
            if p not in self.last_state:
                self.first_state[p] = self.last_state[p] = Var(state_of=tracer.var(p))
            inputs += tracer.var(p), tracer.var(grad), self.last_state[p]
        op = Op(update.__name__, "", functools.partial(_in_a_row, update), saves=True, pure=False)
        with UNWATCHED, tracer.phase("update"):
            results = update_all(update, jobs, group)
            outputs = tracer.record(op, [*inputs, self.settings[id(group)]], {}, *chain(*results))
        self.last_state |= zip((p for p, _ in stepped), outputs[1::2], strict=True)
        return results

    def _descend(self, p: Any, grad: Tensor, group: Any, tracer: Tracer) -> Array:
        self.plain_sgd.add(id(group))
        rate, settings = updates.minus_lr(group, p.dtype).copy(), self.settings[id(group)]
        with tracer.phase("update"), GradMode(False):
            tracer.record(MINUS_LR, [settings], {"dtype": p.dtype}, rate)[0].name = "minus_lr"
            moved = updates.descend(p, grad, wrap(rate))
        tracer.var(moved).follows = tracer.var(p)
        return array_of(moved)

    def write(self, code: Launcher) -> None:
        if self._is_changed_by_hand():
            raise RuntimeError(
                f"this {type(self.optimizer).__name__}'s settings or state were changed in Python,"
                " which would happen only once in a compiled function. Change settings outside;"
                " keep state in tensors that exist before the first call, and update those in place"
            )
        optimizer = code.bound(self.optimizer)
        code.check(f"len({optimizer}._groups) == {len(self.groups)}")
        for k, (group, settings) in enumerate(self.groups):
            own = code.inputs[self.settings[id(group)]] = code.bound(group)
            params = code.bound(group["params"])
            code.check(f"{optimizer}._groups[{k}] is {own} and {own}['params'] is {params}")
            code.check(f"len({params}) == {len(group['params'])}")
            for key in updates.SGD_EXTRAS if id(group) in self.plain_sgd else ():
                code.check(f"not {own}[{key!r}]")
            for key in settings if self.settings_read else ():
                code.check(f"{own}[{code.bound(key)}] is {code.bound(settings[key])}")
        for p, entries in self.states.items() if self.is_the_users else ():
            kept = f"{optimizer}._state[{code.bound(p)}]"
            for key, x in entries.items():
                code.check(f"{kept}.get({code.bound(key)}) is {code.bound(x)}")
        for p, state in self.first_state.items():
            code.inputs[state] = kept = f"{optimizer}._state[{code.bound(p)}]"
            code.stores.append(f"{kept} = {code.result(self.last_state[p])}")

    def _is_changed_by_hand(self) -> bool:
        """Whether a setting, or a number in the state, was changed in Python."""
        states = [(state, self.states.get(p, {})) for p, state in self.optimizer._state.items()]
        pairs = self.groups + states if self.is_the_users else self.groups
        return len(self.groups) != len(self.optimizer._groups) or any(
            now[key] is not then.get(key) for now, then in pairs for key in now
        )

    def restore(self) -> None:
        self.optimizer._groups[:] = [group for group, _ in self.groups]
        pairs: list[tuple[Any, Any]] = [*self.groups, (self.optimizer._state, self.states)]
        for now, then in pairs:
            now.clear()
            now.update(then)
