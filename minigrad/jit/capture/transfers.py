"""The launcher's code that loads each input tensor before the program, and stores it after."""

from collections.abc import Iterator

import numpy as np

from minigrad.engine import state
from minigrad.engine.dtypes import own_array
from minigrad.engine.graph import node_of
from minigrad.engine.updates import is_a_view, point_at
from minigrad.jit.capture.launcher import Launcher
from minigrad.jit.capture.results import Results
from minigrad.jit.capture.surroundings.kinds import is_a
from minigrad.jit.capture.surroundings.reach import Surroundings
from minigrad.jit.capture.tensors import InputTensor
from minigrad.jit.capture.tracer import Tracer


class Transfers:
    def __init__(
        self, tracer: Tracer, around: Surroundings, code: Launcher, results: Results
    ) -> None:
        self.tensors, self.code, self.results = tracer.tensors, code, results
        self._wanted, self._around = tracer.wanted, around
        self._places: dict[InputTensor, str] = {}  # the code that fetches each
        self._written: set[InputTensor] = set()

    def write(self) -> None:
        for found in list(self.tensors.inputs.values()):
            if found.grad_use and (grad := state.state_of(found.tensor).grad) is not None:
                self.tensors.var(grad)  # it may be from outside, and have gone through no op
        for found in self.tensors.inputs.values():
            self._load(found)
        for found, place in self._places.items():
            stores = list(self._stores(found, place)) if found.is_changed else []
            new_grad = list(self._new_grad(found, place)) if found.grad_use else []
            self.code.stores += stores
            self.code.late_stores += new_grad
            if stores or new_grad:
                self._written.add(found.grad_of or found)
        self._exit_if_overlapping()
        self._exit_if_related()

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

    def _stores(self, found: InputTensor, place: str) -> Iterator[str]:
        code, tensor, now = self.code, found.tensor, state.state_of(found.tensor)
        if (tensor.shape, tensor.dtype) != (found.var.shape, found.var.dtype):
            raise RuntimeError("a compiled function cannot give a tensor a new shape or dtype")
        if tensor.is_leaf and now.hooks != found.before.hooks:
            raise RuntimeError("a hook would be registered only once; do that outside")
        if (var := self.tensors.var(tensor)) is not found.var:
            store = np.copyto if found.is_array else state.set_array
            yield code.call(store, place, code.result(var))
        if found.is_array:
            return
        if tensor.is_leaf and now.requires_grad != found.before.requires_grad:
            yield f"{place}.requires_grad = {now.requires_grad}"
            self.results.nodes[node_of(tensor)] = code.call(node_of, place)
        if not tensor.is_leaf and now.node is not found.before.node:  # total += loss
            yield code.call(point_at, place, self.results.tensor(tensor))
        if found.grad_of:
            yield code.call(state.set_last_use, place, self.results.last_use(tensor))

    def _new_grad(self, found: InputTensor, place: str) -> Iterator[str]:
        grad = state.state_of(found.tensor).grad
        if (grad is not found.before.grad or found.grad_use == "replaced") and not found.is_array:
            yield self.results.new_grad(place, grad)

    def _exit_if_overlapping(self) -> None:
        """A write to an argument must reach whatever shares its memory, or be refused."""
        code = self.code
        arrays = [x.argument for x in self._places if x.argument and x.is_array]
        arrays += [code.bound(x) for _, x in self._around.seen.values() if is_a(x, np.ndarray)]
        for found in self._written:
            if not (own := found.argument):
                continue
            tests = [code.call(is_a_view, own)]
            if found.is_array:
                tests = [f"np.may_share_memory({own}, {x})" for x in arrays if x != own]
                tests.append(f"not {own}.flags.writeable")
            code.uncompiled_if(" or ".join(tests), "writes to an argument that shares its memory")
        grads = [place for x, place in self._places.items() if x.grad_of in self._written]
        for own in (x.argument for x in self._places if x.argument and grads):
            given = " or ".join(f"{own} is {grad}" for grad in grads)
            code.uncompiled_if(given, "is given a gradient that it also adds to")

    def _exit_if_related(self) -> None:
        """One input may have been computed from another, by a path that the trace never saw."""
        nodes = {x: x.before.node for x in self._places if x.before.requires_grad and x.before.node}
        asked = not self._wanted.isdisjoint(nodes.values()) and any(x.argument for x in nodes)
        if asked and any(node.op for node in nodes.values()):
            self.code.uncompiled_if(
                "True", "asks for a gradient that may pass through outer values"
            )
