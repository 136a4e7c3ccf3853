"""The launcher's code that makes a program's arrays into tensors, and into what is returned.

Where the plain function's result has a graph, ours has one node that refuses a gradient. Its
parents are all that the result depends on, so that no backward pass can skip it and lose a share.
"""

from collections import OrderedDict
from typing import Any

import numpy as np

from minigrad.engine import state
from minigrad.engine.graph import Node, ancestors, node_of
from minigrad.engine.tensor import Tensor, wrap
from minigrad.jit.capture.launcher import Launcher
from minigrad.jit.capture.stand_ins import StandIn, tensor_within
from minigrad.jit.capture.tensors import Tensors
from minigrad.ops.op import NO_PARAMS, Rule, Variadic


def _no_graph(*_: object) -> None:
    raise RuntimeError(
        "a compiled function keeps no graph, so no gradient can pass back through its result. Call"
        " backward() inside the compiled function, or detach() the result"
    )


_compiled = Variadic(
    "compiled", "inputs[0]", np.asarray, note="It has no graph.", each=Rule("g", _no_graph)
)
_WITHIN = Node(wrap(np.float64(0)))  # stands for the leaves that only the function could reach


class Results:
    """Each method returns the code that gives its value."""

    def __init__(self, tensors: Tensors, code: Launcher) -> None:
        self._tensors, self._code = tensors, code
        self.nodes: dict[Node, str] = {}  # the code that fetches each input's node
        self._made: dict[int, str] = {}
        self._needing_nodes: list[tuple[Node, str]] = []

    def exported(self, x: Any, keep_arrays: bool = False) -> str:
        code = self._code
        if isinstance(x, dict):
            pairs = (f"{code.bound(key)}: {self.exported(y, keep_arrays)}" for key, y in x.items())
            make = OrderedDict if isinstance(x, OrderedDict) else dict
            return code.call(make, f"{{{', '.join(pairs)}}}")
        if isinstance(x, list | tuple):
            items = ", ".join(self.exported(y, keep_arrays) for y in x)
            return code.call(getattr(type(x), "_make", type(x)), f"[{items}]")
        if not isinstance(tensor := tensor_within(x), Tensor):
            return f"{code.bound(x)}.copy()" if isinstance(x, np.ndarray) else code.bound(x)
        if (found := self._tensors.input(tensor)) and not found.grad_of:
            return found.argument or code.bound(x)
        if type(x) is StandIn and (keep_arrays or x.stays_an_array) and not tensor.requires_grad:
            return f"np.array({self._array(tensor)})[()]"
        return self.tensor(tensor)

    def tensor(self, tensor: Tensor) -> str:
        if id(tensor) not in self._made:
            new = self._made[id(tensor)] = self._new(tensor)
            if tensor.is_leaf and (grad := state.state_of(tensor).grad) is not None:
                self._code.new_tensors.append(self.new_grad(new, grad))
        return self._made[id(tensor)]

    def new_grad(self, of: str, grad: Tensor | None) -> str:
        """A statement. The gradient is apart from any that is returned: later calls add to it."""
        if grad is None or grad.requires_grad:
            return f"{of}.grad = {None if grad is None else self._new(grad)}"
        return self._code.call(state.set_grad, of, self._array(grad), self.last_use(grad))

    def last_use(self, grad: Tensor) -> str:
        now = state.state_of(grad)
        if now.last_use is now.array:
            return self._array(grad)
        return self._code.bound(now.last_use if isinstance(now.last_use, str) else None)

    def _array(self, tensor: Tensor) -> str:
        return self._code.result(self._tensors.var(tensor))

    def _new(self, tensor: Tensor) -> str:
        new = self._code.space.new("tensor")
        self._code.new_tensors.append(f"{new} = {self._code.call(wrap, self._array(tensor))}")
        if tensor.requires_grad:
            self._needing_nodes.append((node_of(tensor), new))
        return new

    def connect(self) -> None:
        """Give the new tensors their nodes."""
        code, known = self._code, self.nodes
        for node, new in sorted(self._needing_nodes, key=lambda pair: pair[0].born):
            step = []  # none, for a leaf that the function made
            if node.op or node.hooks or node in known:
                behind = ancestors([node], through=lambda node: node not in known)
                parents = ", ".join([code.bound(_WITHIN), *filter(None, map(known.get, behind))])
                step = [code.bound(_compiled), "()", f"[{parents}]", code.bound(NO_PARAMS)]
            known[node] = code.space.new("node")
            code.new_tensors.append(f"{known[node]} = {code.call(state.set_node, new, *step)}")
