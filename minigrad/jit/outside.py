"""What a traced function meets that was there before: tensors, modules, optimizers, generators.

Tracing is a rehearsal. Each of these is noted when first met, and put back afterwards.
"""

from __future__ import annotations

import copy
import sys
import traceback
from collections import deque
from collections.abc import Collection, Iterable
from typing import Any

from minigrad.autograd import trees
from minigrad.engine.tensor import Tensor
from minigrad.jit.program import Var
from minigrad.jit.variables import MOST_ITEMS, UNSET
from minigrad.nn.modules.module import Module, Parameter
from minigrad.ops.random import Stream
from minigrad.optim.optimizer import Optimizer

FIELDS = ("_data", "_grad", "_node", "_requires_grad", "_spent", "_view")
BOOKKEEPING = frozenset({"_edits", "_has_warned", "training"})  # among a module's attributes
Carried = dict[int, tuple[Module, list[str]]]


class Cell:
    """A tensor from outside. With a `holder`, it is that cell's `.grad` at each call."""

    def __init__(self, tensor: Tensor, var: Var, holder: Cell | None) -> None:
        self.tensor, self.var, self.holder = tensor, var, holder
        self.before: dict[str, Any] = {field: getattr(tensor, field, None) for field in FIELDS}
        self.hooks = tensor._node.hooks if tensor._node else ()
        self.grad_use: str | None = None  # whether its .grad was first "read" or "replaced"
        if self.before["_spent"] is tensor._data:
            tensor._spent = var.value
        tensor._data = var.value

    def restore(self) -> None:
        for field, value in self.before.items():
            setattr(self.tensor, field, value)
        if node := self.tensor._node:
            node.hooks, node.dtype = self.hooks, self.tensor.dtype


class HeldModule:
    def __init__(self, module: Module) -> None:
        self.module, self.before = module, dict(vars(module))
        self.carried: Collection[str] = ()  # attributes that each call reads and then sets
        self._containers = [(x, copy.copy(x)) for x in _containers_in(self.before)]

    def changed(self) -> list[str]:
        """The attributes that have been set or deleted."""
        after = vars(self.module)
        names = [name for name in self.before | after if name not in BOOKKEEPING]
        return [
            name for name in names if after.get(name, UNSET) is not self.before.get(name, UNSET)
        ]

    def can_carry(self, name: str) -> bool:
        """Whether it now holds only tensors or None, and has not replaced a part of the model."""
        old, new = trees.leaves(self.before.get(name)), vars(self.module).get(name, UNSET)
        return not any(isinstance(x, Module | Parameter) for x in old) and all(
            isinstance(x, Tensor) and not isinstance(x, Parameter) for x in trees.leaves(new)
        )

    def restore(self) -> None:
        vars(self.module).clear()
        vars(self.module).update(self.before)

    def in_edited_containers(self) -> list[Any]:
        return [x for now, _ in self._edited() for x in trees.leaves(list(_items(now)))]

    def restore_containers(self) -> None:
        for now, then in self._edited():
            now.clear()
            (now.update if isinstance(now, dict) else now.extend)(then)

    def _edited(self) -> list[tuple[Any, Any]]:
        return [
            (now, then)
            for now, then in self._containers
            if list(map(id, _items(now))) != list(map(id, _items(then)))
        ]


def _items(container: Any) -> Iterable[Any]:
    return container.values() if isinstance(container, dict) else container


def _containers_in(attributes: dict[str, Any]) -> list[Any]:
    found, queue = {}, list(attributes.values())
    for x in queue:
        if isinstance(x, tuple | list | dict | deque) and id(x) not in found:
            found[id(x)] = x
            queue += _items(x) if len(x) <= MOST_ITEMS else ()
    return [x for x in found.values() if not isinstance(x, tuple)]


class HeldOptimizer:
    """Our optimizers' settings and states are inputs of the program, so both may change."""

    def __init__(self, optimizer: Optimizer) -> None:
        self.optimizer, self.settings_read = optimizer, False
        self.is_the_users = not hasattr(optimizer, "_update")
        self.groups = [(group, dict(group)) for group in optimizer._groups]
        self.states = {p: dict(state) for p, state in optimizer._state.items()}
        self.group_vars = {id(group): Var(group, name="settings") for group in optimizer._groups}
        self.plain: set[int] = set()  # the groups that were stepped by `descend`
        self.first: dict[Tensor, Var] = {}
        self.last: dict[Tensor, Var] = {}

    def inputs(self, p: Tensor, group: Any) -> list[Var]:
        return [self.last.get(p) or self.first.setdefault(p, Var(None)), self.group_vars[id(group)]]

    def stepped(self, p: Tensor, old: Var, state: Var) -> None:
        self.last[p] = state
        self.first[p].state_of = self.first[p].state_of or old

    def changed_by_hand(self) -> bool:
        """Whether a setting, or a number in the state, was changed in Python."""
        states = [(state, self.states.get(p, {})) for p, state in self.optimizer._state.items()]
        states = states if self.is_the_users else []
        return len(self.groups) != len(self.optimizer._groups) or any(
            now[key] is not then.get(key) for now, then in self.groups + states for key in now
        )

    def restore(self) -> None:
        self.optimizer._groups[:] = [group for group, _ in self.groups]
        pairs: list[tuple[Any, Any]] = [*self.groups, (self.optimizer._state, self.states)]
        for now, then in pairs:
            now.clear()
            now.update(then)


class Outside:
    def __init__(self) -> None:
        self.cells: dict[int, Cell] = {}
        self.modules: dict[int, HeldModule] = {}
        self.optimizers: dict[int, HeldOptimizer] = {}
        self.streams: dict[Stream, Any] = {}
        self._built_within: dict[int, Module] = {}

    def add(self, tensor: Tensor, var: Var, holder: Cell | None) -> Cell:
        cell = self.cells[id(tensor)] = Cell(tensor, var, holder)
        return cell

    def draws_from(self, stream: Stream) -> None:
        self.streams.setdefault(stream, stream.rng.bit_generator.state)

    def consult(self, owner: Any, settings: bool) -> Any:
        key = id(owner)
        if isinstance(owner, Optimizer):
            if key not in self.optimizers:
                self.optimizers[key] = HeldOptimizer(owner)
            self.optimizers[key].settings_read |= settings
            return self.optimizers[key]
        if key not in self.modules and key not in self._built_within:
            if not vars(owner) and _being_built(owner):
                self._built_within[key] = owner
            else:
                self.modules[key] = HeldModule(owner)
        return None

    def more_to_carry(self) -> Carried:
        """The modules with attributes newly seen to be given tensors, as by `self.h = h + x`."""
        is_first = not any(held.carried for held in self.modules.values())
        found = {}
        for key, held in self.modules.items():
            names = [x for x in held.changed() if x not in held.carried and held.can_carry(x)]
            # Code that invents a name on each run would otherwise be rehearsed for ever.
            if names := [name for name in names if is_first or name in held.before]:
                found[key] = held.module, [*held.carried, *names]
        return found

    def restore_containers(self) -> None:
        """Undo edits to modules' lists and dicts. Only a rehearsal that is discarded needs it."""
        for held in self.modules.values():
            held.restore_containers()

    def restore(self) -> None:
        for kind in (self.cells, self.modules, self.optimizers):
            for held in kind.values():
                held.restore()
        for stream, state in self.streams.items():
            stream.rng.bit_generator.state = state
        self._built_within.clear()


def _being_built(module: Module) -> bool:
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    return any(f.f_code.co_name == "__init__" and f.f_locals.get("self") is module for f in frames)
