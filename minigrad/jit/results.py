"""The code that makes a program's arrays into tensors.

Where the plain function's result has a graph, ours has one node that refuses a gradient. Its
parents are all that the result depends on, so that no backward pass can skip it and lose a share.
"""

from collections.abc import Iterator

import numpy as np

from minigrad.engine.graph import Node, ancestors
from minigrad.engine.tensor import Tensor
from minigrad.jit.program import Var
from minigrad.jit.source import Namespace
from minigrad.jit.tracer import Tracer
from minigrad.ops.op import NO_PARAMS, Rule, Variadic


def _no_graph(*_: object) -> None:
    raise RuntimeError(
        "a compiled function keeps no graph, so no gradient can pass back through its result. Call"
        " backward() inside the compiled function, or detach() the result"
    )


_compiled = Variadic(
    "compiled", "inputs[0]", np.asarray, note="It has no graph.", each=Rule("g", _no_graph)
)
_WITHIN = Node(Tensor(0.0))  # stands for the leaves that only the function itself could reach


class Results:
    """Each method returns the name that its value will have in the generated code."""

    def __init__(self, tracer: Tracer, space: Namespace) -> None:
        self._tracer, self._space = tracer, space
        self.arrays: dict[Var, str] = {}
        self.statements: list[str] = []
        self._tensors: dict[int, str] = {}
        self._needing_nodes: list[tuple[Node, str]] = []

    def _bound(self, thing: object) -> str:
        return self._space.bound(thing, "given")

    def array(self, var: Var) -> str:
        if var not in self.arrays:
            self.arrays[var] = self._space.new("result")
        return self.arrays[var]

    def tensor(self, tensor: Tensor) -> str:
        if id(tensor) not in self._tensors:
            new = self._tensors[id(tensor)] = self._new(tensor)
            if tensor.is_leaf and tensor._grad is not None:
                self.statements.append(f"{new}._grad = {self.gradient(tensor._grad)}")
        return self._tensors[id(tensor)]

    def gradient(self, grad: Tensor) -> str:
        """Apart from any that is returned, because a later call may add to it."""
        new = self._new(grad)
        self.statements.append(f"{new}._spent = {self.spent(grad)}")
        return new

    def spent(self, grad: Tensor) -> str:
        spent = getattr(grad, "_spent", None)
        if spent is grad._data:
            return self.array(self._tracer.var(grad))
        return repr(spent if isinstance(spent, str) else None)

    def _new(self, tensor: Tensor) -> str:
        """`Tensor._wrap`, written out to save a call for each gradient of each step."""
        new, array = self._space.new("tensor"), self.array(self._tracer.var(tensor))
        self.statements += [
            f"{new} = {self._bound(object.__new__)}({self._bound(Tensor)})",
            f"{new}._data, {new}._requires_grad = {array}, {tensor.requires_grad}",
            f"{new}._node = {new}._grad = {new}._view = None",
        ]
        if tensor.requires_grad and (node := tensor._node):
            self._needing_nodes.append((node, new))
        return new

    def connect(self, outside: dict[Node, str]) -> None:
        """Give the tensors their nodes. `outside` has the code that fetches each input's."""
        known = dict(outside)
        for node, new in sorted(self._needing_nodes, key=lambda x: x[0].born):
            arguments = [new]  # enough for a leaf that the function made
            if node.op or node.hooks or node in known:
                parents = ", ".join([self._bound(_WITHIN), *_nearest(node, known)])
                arguments += [self._bound(_compiled), "()", f"[{parents}]", self._bound(NO_PARAMS)]
            self.statements.append(f"{new}._node = {self._bound(Node)}({', '.join(arguments)})")
            known[node] = f"{new}._node"


def _nearest(root: Node, known: dict[Node, str]) -> Iterator[str]:
    """The first known node on each path back from `root`."""
    behind = ancestors([root], through=lambda node: node not in known)
    return (known[node] for node in behind if node in known)
