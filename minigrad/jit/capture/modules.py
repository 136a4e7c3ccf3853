"""The modules that a traced function meets: each is noted when first met, and put back after."""

import copy
from collections import deque
from collections.abc import Collection, Iterable
from typing import Any

from minigrad.autograd import trees
from minigrad.engine.tensor import Tensor
from minigrad.jit.capture.launcher import Launcher
from minigrad.jit.capture.results import Results
from minigrad.jit.capture.stand_ins import tensor_within
from minigrad.jit.capture.variables import MOST_ITEMS, UNSET, Variable
from minigrad.nn.modules.module import Module, Parameter

BOOKKEEPING = frozenset({"_edits", "_has_warned", "training"})  # among a module's attributes
Carried = dict[int, tuple[Module, list[str]]]


class InputModule:
    def __init__(self, module: Module) -> None:
        self.module, self.before = module, dict(vars(module))
        self.carried: Collection[str] = ()  # attributes that each call reads and then sets
        self._containers = [(x, copy.copy(x)) for x in _containers_in(self.before)]

    def changed(self) -> list[str]:
        """The attributes that have been set or deleted."""
        after = vars(self.module)
        names = [name for name in self.before | after if name not in BOOKKEEPING]
        return [x for x in names if after.get(x, UNSET) is not self.before.get(x, UNSET)]

    def can_carry(self, name: str) -> bool:
        """Whether it now holds only tensors or None, and has not replaced a part of the model."""
        old, new = trees.leaves(self.before.get(name)), vars(self.module).get(name, UNSET)
        return not any(isinstance(x, Module | Parameter) for x in old) and all(
            isinstance(tensor_within(x), Tensor) and not isinstance(x, Parameter)
            for x in trees.leaves(new)
        )

    def write(self, code: Launcher, results: Results) -> None:
        module, fields = code.bound(self.module), code.bound(vars(self.module))
        training = self.before.get("training", True)
        code.check(f"{fields}.get('training', True) is {code.bound(training)}")
        if self.module.training is not training:
            code.stores.append(f"{module}.training = {code.bound(self.module.training)}")
        if self.carried:  # our own stores count as edits, so look at each of the other attributes
            names = self.before.keys() - BOOKKEEPING
            code.check(f"{fields}.keys() - {code.bound(BOOKKEEPING)} == {code.bound(names)}")
            for name in names.difference(self.carried):
                Variable(name, vars(self.module), name, self.before[name]).write(code)
        else:
            code.check(f"{module}._edits == {self.before.get('_edits', 0)}")
        for name in self.changed():
            if name not in self.carried or not self.can_carry(name):
                raise RuntimeError(
                    f"setting {type(self.module).__name__}.{name} would happen only once in a"
                    " compiled function. Set it outside, or keep it in a tensor"
                )
            value = results.exported(vars(self.module)[name], keep_arrays=True)
            code.late_stores.append(code.call(Module.__setattr__, module, code.bound(name), value))

    def edited_containers(self) -> list[tuple[Any, Any]]:
        pairs = self._containers
        return [(a, b) for a, b in pairs if list(map(id, _items(a))) != list(map(id, _items(b)))]


class Modules:
    def __init__(self) -> None:
        self.inputs: dict[int, InputModule] = {}
        self._built_within: dict[int, Module] = {}

    def meet(self, module: Module, is_new: bool) -> None:
        if id(module) not in self.inputs and id(module) not in self._built_within:
            if is_new:
                self._built_within[id(module)] = module
            else:
                self.inputs[id(module)] = InputModule(module)

    def more_to_carry(self) -> Carried:
        """The modules with attributes newly seen to be given tensors, as by `self.h = h + x`."""
        is_first = not any(found.carried for found in self.inputs.values())
        more = {}
        for key, found in self.inputs.items():
            names = [x for x in found.changed() if x not in found.carried and found.can_carry(x)]
            # Code that invents a name on each run would otherwise be rehearsed for ever.
            if names := [name for name in names if is_first or name in found.before]:
                more[key] = found.module, [*found.carried, *names]
        return more

    def in_edited_containers(self) -> list[Any]:
        edited = [now for found in self.inputs.values() for now, _ in found.edited_containers()]
        return trees.leaves([list(_items(container)) for container in edited])

    def restore_containers(self) -> None:
        """Undo edits to modules' lists and dicts. Only a rehearsal that is discarded needs it."""
        for now, then in (pair for x in self.inputs.values() for pair in x.edited_containers()):
            now.clear()
            (now.update if isinstance(now, dict) else now.extend)(then)

    def restore(self) -> None:
        for found in self.inputs.values():
            vars(found.module).clear()
            vars(found.module).update(found.before)
        self._built_within.clear()


def _items(container: Any) -> Iterable[Any]:
    return container.values() if isinstance(container, dict) else container


def _containers_in(attributes: dict[str, Any]) -> list[Any]:
    found, queue = {}, list(attributes.values())
    for x in queue:
        if isinstance(x, tuple | list | dict | deque) and id(x) not in found:
            found[id(x)] = x
            queue += _items(x) if len(x) <= MOST_ITEMS else ()
    return [x for x in found.values() if not isinstance(x, tuple)]
