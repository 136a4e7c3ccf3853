"""The code around a program. It checks that the trace still holds, hands the program its arrays,
and only when that has succeeded, stores the results."""

import dataclasses
from collections import OrderedDict
from collections.abc import Callable, Sequence
from types import MethodType
from typing import Any

import numpy as np

from minigrad.autograd.stand_ins import FromArrays, StandIn
from minigrad.engine.dtypes import get_default_dtype, own_array
from minigrad.engine.graph import Node
from minigrad.engine.mode import is_grad_enabled
from minigrad.engine.tensor import Tensor
from minigrad.jit.outside import BOOKKEEPING, Cell, HeldModule, HeldOptimizer
from minigrad.jit.program import Var
from minigrad.jit.results import Results
from minigrad.jit.source import Namespace
from minigrad.jit.tracer import Tracer
from minigrad.jit.variables import Variable
from minigrad.nn.modules.module import Module, Parameter
from minigrad.optim.updates import SGD_EXTRAS

STALE, EAGER = object(), object()  # the trace is for another call; no trace would be right
COMPARED_BY_VALUE = (int, str, bytes, slice, range, frozenset, np.generic, np.dtype, MethodType)
Enter = Callable[[bool, tuple[Any, ...], dict[str, Any]], Any]


class Entry:
    def __init__(self, tracer: Tracer) -> None:
        self.tracer, self.space = tracer, Namespace()
        self.inputs: dict[Var, str] = {}  # with the code that fetches each
        self.results = Results(tracer, self.space)
        self._nodes: dict[Node, str] = {}  # of the inputs, likewise
        self._checks = [
            f"recording is {is_grad_enabled()}",
            f"{self._bound(get_default_dtype)}() is {self._bound(get_default_dtype())}",
        ]
        self._stores: list[str] = []
        self._late: list[str] = []  # a new .grad or attribute, after any store to the old one
        self._arguments: dict[Cell, str] = {}
        self._places: dict[Cell, str] = {}
        self._written: set[Cell] = set()
        self._returned = "None"

    def _bound(self, thing: Any) -> str:
        return self.space.bound(thing, "given")

    def stand_ins(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], names: Sequence[str]
    ) -> tuple[list[Any], dict[str, Any]]:
        self._checks.append(f"len(args) == {len(args)}")
        self._checks.append(
            f"list(kwargs) == {self._bound(list(kwargs))}" if kwargs else "not kwargs"
        )
        names = [*names, *["x"] * len(args)]
        return (
            [self._stand_in(x, f"args[{k}]", names[k]) for k, x in enumerate(args)],
            {k: self._stand_in(x, f"kwargs[{self._bound(k)}]", k) for k, x in kwargs.items()},
        )

    def is_stand_in(self, x: Any) -> bool:
        return self.tracer.outside.cells.get(id(x)) in self._arguments

    def carry(self, module: Module, names: Sequence[str]) -> None:
        """Take these attributes as arguments, and store what they are set to."""
        self.tracer.consult(module)
        self.tracer.outside.modules[id(module)].carried, fields = names, vars(module)
        for name in filter(fields.__contains__, names):
            code = f"{self._bound(fields)}.get({self._bound(name)})"
            fields[name] = self._stand_in(fields[name], code, name)

    def _stand_in(self, x: Any, code: str, name: str) -> Any:
        """What the traced function gets for the argument x, which `code` fetches."""
        local = self.space.new("argument")
        self._checks.append(f"type({local} := {code}) is {self._bound(type(x))}")
        if isinstance(x, dict):
            self._checks.append(f"list({local}) == {self._bound(list(x))}")
            return {
                key: self._stand_in(x[key], f"{local}[{self._bound(key)}]", f"{name} {key}")
                for key in x
            }
        if isinstance(x, list | tuple):
            self._checks.append(f"len({local}) == {len(x)}")
            items = [self._stand_in(y, f"{local}[{k}]", f"{name} {k}") for k, y in enumerate(x)]
            return getattr(x, "_make", type(x))(items)
        if isinstance(x, Tensor) and not isinstance(x, Parameter):
            twin = Tensor._wrap(x._data, None if x.is_leaf else x._node)
            twin.requires_grad = x.requires_grad
            twin._grad = x._grad
        elif isinstance(x, np.ndarray | np.floating) and x.dtype.kind in "biuf":
            twin = Tensor._convert(x)
            twin.__class__ = StandIn
        else:
            self._expect_setting(x, local)
            return x
        cell = self.tracer.admit(twin)
        self._arguments[cell], cell.var.name = local, name
        return twin

    def _expect_setting(self, x: Any, code: str) -> None:
        if x.__hash__ is None and not isinstance(x, slice) and not dataclasses.is_dataclass(x):
            raise TypeError(
                f"a compiled function cannot tell when a {type(x).__name__} has changed. Pass"
                " tensors, arrays, numbers, strings, or lists, tuples and dicts of them"
            )
        equal = f" or {code} == {self._bound(x)}" if isinstance(x, COMPARED_BY_VALUE) else ""
        equal = f" or repr({code}) == '{x}'" if type(x) is float else equal  # −0.0 is not 0.0
        self._checks.append(f"({code} is {self._bound(x)}{equal})")

    def expect(self, variable: Variable) -> None:
        home = self._bound(variable.home)
        if isinstance(variable.home, list):
            self._checks.append(f"len({home}) > {variable.key}")
            fetch = f"[{variable.key}]"
        elif isinstance(variable.home, dict):
            fetch = f".get({self._bound(variable.key)})"
        else:
            fetch = ".cell_contents"
        self._checks.append(f"{home}{fetch} is {self._bound(variable.value)}")

    def conclude(self, returned: Any) -> None:
        """Note what the function has read, changed and returned."""
        outside = self.tracer.outside
        for module in outside.modules.values():
            self._module(module)
        for optimizer in outside.optimizers.values():
            self._optimizer(optimizer)
        self._returned = self._exported(returned)
        for cell in list(outside.cells.values()):  # which may bring more cells to light
            if cell.tensor._grad is not None and cell.tensor._grad is not cell.before["_grad"]:
                self.tracer.touch(cell.tensor._grad)
        for cell in outside.cells.values():
            self._load(cell)
        for cell in outside.cells.values():
            self._store(cell)
        self.results.connect(self._nodes)

    def _module(self, held: HeldModule) -> None:
        module, fields = self._bound(held.module), self._bound(vars(held.module))
        training = held.before.get("training", True)
        self._checks.append(f"{fields}.get('training', True) is {self._bound(training)}")
        if held.module.training is not training:
            self._stores.append(f"{module}.training = {self._bound(held.module.training)}")
        if held.carried:  # our own stores count as edits, so look at each of the other attributes
            names = held.before.keys() - BOOKKEEPING
            self._checks.append(
                f"{fields}.keys() - {self._bound(BOOKKEEPING)} == {self._bound(names)}"
            )
            for name in names.difference(held.carried):
                self.expect(Variable(name, vars(held.module), name, held.before[name]))
        else:
            self._checks.append(f"{module}._edits == {held.before.get('_edits', 0)}")
        for name in held.changed():
            if name not in held.carried or not held.can_carry(name):
                raise RuntimeError(
                    f"setting {type(held.module).__name__}.{name} would happen only once in a"
                    " compiled function. Set it outside, or keep it in a tensor"
                )
            parts = module, self._bound(name), self._exported(vars(held.module)[name], FromArrays)
            self._late.append(f"{self._bound(Module.__setattr__)}({', '.join(parts)})")

    def _optimizer(self, held: HeldOptimizer) -> None:
        if held.changed_by_hand():
            raise RuntimeError(
                f"this {type(held.optimizer).__name__}'s settings or state were changed in Python,"
                " which would happen only once in a compiled function. Change settings outside;"
                " keep state in tensors that exist before the first call, and update those in place"
            )
        optimizer = self._bound(held.optimizer)
        self._checks.append(f"len({optimizer}._groups) == {len(held.groups)}")
        for k, (group, settings) in enumerate(held.groups):
            code = self.inputs[held.group_vars[id(group)]] = self._bound(group)
            self._checks.append(f"{optimizer}._groups[{k}] is {code}")
            params = self._bound(group["params"])
            self._checks.append(
                f"{code}['params'] is {params} and len({params}) == {len(group['params'])}"
            )
            if id(group) in held.plain:
                self._checks += [f"not {code}[{key!r}]" for key in SGD_EXTRAS]
            for key in settings if held.settings_read else ():
                self._checks.append(f"{code}[{self._bound(key)}] is {self._bound(settings[key])}")
        for p, entries in held.states.items() if held.is_the_users else ():
            kept = f"{optimizer}._state[{self._bound(p)}]"
            self._checks += [
                f"{kept}.get({self._bound(key)}) is {self._bound(x)}" for key, x in entries.items()
            ]
        for p, state in held.first.items():
            self.inputs[state] = code = f"{optimizer}._state[{self._bound(p)}]"
            self._stores.append(f"{code} = {self.results.array(held.last[p])}")

    def _load(self, cell: Cell) -> None:
        before, array = cell.before, self.space.new("array")
        if cell.holder:
            place = f"{self._places[cell.holder]}._grad"
        else:
            place = self._arguments.get(cell) or self._bound(cell.tensor)
        self._places[cell], is_array = place, isinstance(cell.tensor, StandIn)
        fetch = place if is_array else f"{place}._data"
        self._checks += [
            f"({array} := {fetch}).shape == {cell.var.value.shape}",
            f"{array}.dtype == {self._bound(cell.var.value.dtype)}",
        ]
        self.inputs[cell.var] = f"{self._bound(own_array)}({array})" if is_array else array
        if is_array:
            return
        self._checks.append(f"{place}._requires_grad is {before['_requires_grad']}")
        if before["_requires_grad"]:
            is_leaf = before["_node"].op is None
            self._nodes[before["_node"]] = f"{place}._node"
            self._checks.append(f"{place}._node.hooks is {self._bound(cell.hooks)}")
            self._checks += [f"{place}.is_leaf is {is_leaf}"] * (cell in self._arguments)
        if cell.grad_use == "read":
            grad = self.tracer.outside.cells.get(id(before["_grad"]))
            wanted = "not None" if grad and grad.holder is cell else self._bound(before["_grad"])
            self._checks.append(f"{place}._grad is {wanted}")

    def _store(self, cell: Cell) -> None:
        tensor, place, stores = cell.tensor, self._places[cell], []
        if (tensor.shape, tensor.dtype) != (cell.var.value.shape, cell.var.value.dtype):
            raise RuntimeError("a compiled function cannot give a tensor a new shape or dtype")
        if tensor._node and tensor.is_leaf and tensor._node.hooks != cell.hooks:
            raise RuntimeError("a hook would be registered only once; do that outside")
        if (var := self.tracer.var(tensor)) is not cell.var:
            target = "[...]" if isinstance(tensor, StandIn) else "._data"
            stores.append(f"{place}{target} = {self.results.array(var)}")
        if not isinstance(tensor, StandIn):
            if tensor.is_leaf and tensor.requires_grad != cell.before["_requires_grad"]:
                stores.append(f"{place}.requires_grad = {tensor.requires_grad}")
                self._nodes[tensor._own_node()] = f"{place}._own_node()"
            if not tensor.is_leaf and tensor._node is not cell.before["_node"]:  # total += loss
                stores.append(f"{place}._take({self.results.tensor(tensor)})")
            if cell.holder:
                stores.append(f"{place}._spent = {self.results.spent(tensor)}")
            self._store_grad(cell)
        if stores:
            self._stores += stores
            self._written.add(cell.holder or cell)

    def _store_grad(self, cell: Cell) -> None:
        if (grad := cell.tensor._grad) is not cell.before["_grad"] or cell.grad_use == "replaced":
            new = "None" if grad is None else self.results.gradient(grad)
            self._late.append(f"{self._places[cell]}._grad = {new}")
            self._written.add(cell)

    def _exported(self, x: Any, as_array: type[FromArrays] = StandIn) -> str:
        if isinstance(x, dict):
            pairs = (f"{self._bound(key)}: {self._exported(y, as_array)}" for key, y in x.items())
            make = self._bound(OrderedDict if isinstance(x, OrderedDict) else dict)
            return f"{make}({{{', '.join(pairs)}}})"
        if isinstance(x, list | tuple):
            make = self._bound(getattr(type(x), "_make", type(x)))
            return f"{make}([{', '.join(self._exported(y, as_array) for y in x)}])"
        if isinstance(x, Tensor):
            self.tracer.touch(x)  # it may be from outside, and have gone through no op
        if (cell := self.tracer.outside.cells.get(id(x))) and not cell.holder:
            return self._arguments.get(cell) or self._bound(x)
        if isinstance(x, as_array) and not x.requires_grad:
            return f"np.array({self.results.array(self.tracer.var(x))})[()]"
        if isinstance(x, Tensor):
            return self.results.tensor(x)
        return self._bound(x) + ".copy()" * isinstance(x, np.ndarray)

    def _shared(self) -> list[str]:
        """Tests for an argument that is also reached another way, when either is written to."""
        tensors = {c: code for c, code in self._arguments.items() if type(c.tensor) is Tensor}
        others = [c for c in self._places if c not in self._arguments and not c.holder]
        arrays = {c: code for c, code in self._arguments.items() if c not in tensors}
        tests = []
        for code in (code for cell, code in arrays.items() if cell in self._written):
            tests.append(f"not {code}.flags.writeable")
            tests += [f"np.may_share_memory({code}, {x})" for x in arrays.values() if x != code]
        for cell, code in tensors.items():
            written = cell in self._written
            if ids := {id(c.tensor) for c in others if written or c in self._written}:
                tests.append(f"id({code}) in {self._bound(ids)}")
            if written:
                tests += [f"{code} is {other}" for other in tensors.values() if other != code]
                tests.append(f"{code}._view")
        return tests

    def _related(self) -> list[str]:
        """Tests for a path, unseen in the trace, to an input whose gradient was asked for."""
        cells = [cell for cell in self._places if cell.before["_requires_grad"]]
        nodes = [cell.before["_node"] for cell in cells]
        if self.tracer.wanted.isdisjoint(nodes) or self._arguments.keys().isdisjoint(cells):
            return []
        if any(node.op for node in nodes):  # it may have been computed from another of them
            return ["True"]
        return [f"len({{{', '.join(f'id({self._places[c]})' for c in cells)}}}) < {len(cells)}"]

    def build(self, function: Callable[..., Any], inputs: Sequence[Var]) -> Enter:
        arrays = ", ".join(self.inputs[var] for var in inputs)
        run = [f"[{', '.join(self.results.arrays.values())}] = {self._bound(function)}({arrays})"]
        for stream in self.tracer.outside.streams:
            state, old = f"{self._bound(stream)}.rng.bit_generator.state", self.space.new("state")
            undo = ["except BaseException:", f"    {state} = {old}", "    raise"]
            run = [f"{old} = {state}", "try:", *(f"    {line}" for line in run), *undo]
        body = [
            f"if not ({' and '.join(self._checks)}): return {self._bound(STALE)}",
            *(
                f"if {test}: return {self._bound(EAGER)}"
                for test in self._shared() + self._related()
            ),
            *run,
            *self.results.statements,
            *self._stores,
            *self._late,
            f"return {self._returned}",
        ]
        return self.space.define(
            "enter", "\n    ".join(["def enter(recording, args, kwargs):", *body])
        )
