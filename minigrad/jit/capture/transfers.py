"""The launcher's code that loads each input tensor before the program, and stores it after."""

import numpy as np

from minigrad.engine import state
from minigrad.engine.dtypes import own_array
from minigrad.engine.graph import node_of
from minigrad.engine.updates import is_a_view, point_at
from minigrad.jit.capture.launcher import Launcher
from minigrad.jit.capture.results import Results
from minigrad.jit.capture.tensors import InputTensor
from minigrad.jit.capture.tracer import Tracer


class Transfers:
    def __init__(self, tracer: Tracer, code: Launcher, results: Results) -> None:
        self.tensors, self.code, self.results = tracer.tensors, code, results
        self._wanted = tracer.wanted
        self._places: dict[InputTensor, str] = {}  # the code that fetches each
        self._written: set[InputTensor] = set()

    def write(self) -> None:
        for found in list(self.tensors.inputs.values()):
            if found.grad_use and (grad := state.state_of(found.tensor).grad) is not None:
                self.tensors.var(grad)  # it may be from outside, and have gone through no op
        for found in self.tensors.inputs.values():
            self._load(found)
        for found in self._places:
            count = len(self.code.stores) + len(self.code.late_stores)
            if found.is_changed:
                self._store(found, self._places[found])
            if found.grad_use:
                self._store_grad(found, self._places[found])
            if count < len(self.code.stores) + len(self.code.late_stores):
                self._written.add(found.grad_of or found)
        self.code.uncompiled_if += self._reached_twice() + self._related()

    def _load(self, found: InputTensor) -> None:
        code, var = self.code, found.var
        place = found.argument or code.bound(found.tensor)
        place = f"{self._places[found.grad_of]}.grad" if found.grad_of else place
        self._places[found] = place
        if found.is_array:
            code.check(f"{place}.shape == {var.shape} and {place}.dtype == {code.bound(var.dtype)}")
            code.inputs[var] = code.call(own_array, place)
            return
        code.check(f"{code.call(state.signature, place)} == {code.bound(found.signature)}")
        code.inputs[var] = code.call(state.array_of, place)
        if found.before.node and found.before.requires_grad:
            self.results.nodes[found.before.node] = code.call(node_of, place)
        if found.grad_use == "read":
            grad = self.tensors.inputs.get(id(found.before.grad))
            wanted = "not None" if grad and grad.grad_of is found else code.bound(found.before.grad)
            code.check(f"{place}.grad is {wanted}")

    def _store(self, found: InputTensor, place: str) -> None:
        code, tensor, now = self.code, found.tensor, state.state_of(found.tensor)
        if (tensor.shape, tensor.dtype) != (found.var.shape, found.var.dtype):
            raise RuntimeError("a compiled function cannot give a tensor a new shape or dtype")
        if tensor.is_leaf and now.hooks != found.before.hooks:
            raise RuntimeError("a hook would be registered only once; do that outside")
        if (var := self.tensors.var(tensor)) is not found.var:
            store = np.copyto if found.is_array else state.set_array
            code.stores.append(code.call(store, place, code.result(var)))
        if found.is_array:
            return
        if tensor.is_leaf and now.requires_grad != found.before.requires_grad:
            code.stores.append(f"{place}.requires_grad = {now.requires_grad}")
            self.results.nodes[node_of(tensor)] = code.call(node_of, place)
        if not tensor.is_leaf and now.node is not found.before.node:  # total += loss
            code.stores.append(code.call(point_at, place, self.results.tensor(tensor)))
        if found.grad_of:
            code.stores.append(code.call(state.set_last_use, place, self.results.last_use(tensor)))

    def _store_grad(self, found: InputTensor, place: str) -> None:
        grad = state.state_of(found.tensor).grad
        if (grad is not found.before.grad or found.grad_use == "replaced") and not found.is_array:
            self.code.late_stores.append(self.results.new_grad(place, grad))

    def _reached_twice(self) -> list[str]:
        """Tests for an argument that is also reached another way, when either is written to."""
        arrays = {x: x.argument for x in self._places if x.argument and x.is_array}
        tensors = {x: x.argument for x in self._places if x.argument and not x.is_array}
        others = [x for x in self._places if not x.argument and not x.grad_of]
        tests = []
        for own in (own for x, own in arrays.items() if x in self._written):
            tests.append(f"not {own}.flags.writeable")
            tests += [f"np.may_share_memory({own}, {x})" for x in arrays.values() if x != own]
        for found, own in tensors.items():
            written = found in self._written
            if ids := {id(x.tensor) for x in others if written or x in self._written}:
                tests.append(f"id({own}) in {self.code.bound(ids)}")
            if written:
                tests += [f"{own} is {other}" for other in tensors.values() if other != own]
                tests.append(self.code.call(is_a_view, own))
        return tests

    def _related(self) -> list[str]:
        """Tests for a path, unseen in the trace, to an input whose gradient was asked for."""
        nodes = {x: x.before.node for x in self._places if x.before.requires_grad and x.before.node}
        if self._wanted.isdisjoint(nodes.values()) or not any(x.argument for x in nodes):
            return []
        if any(node.op for node in nodes.values()):  # it may have been computed from another
            return ["True"]
        return [f"len({{{', '.join(f'id({self._places[x]})' for x in nodes)}}}) < {len(nodes)}"]
