"""Tensor's core: applying an op, and asking for gradients. Its other methods are in methods/."""

from __future__ import annotations

import threading
from collections.abc import Collection, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from minigrad.engine.backward import Observer, backpropagate
from minigrad.engine.dtypes import get_default_dtype, own_array, promote, shared_float
from minigrad.engine.errors import describe, failed
from minigrad.engine.graph import Node, free, newest_first
from minigrad.engine.methods import Methods
from minigrad.engine.mode import GradMode, mode
from minigrad.ops.op import Array, Op, Value

_accumulating = threading.Lock()


class Tensor(Methods):
    """An n-dimensional array that remembers how it was computed.

    Its array is never written to. An update points the Tensor at a new array, and any graph that
    used the old one keeps it. `Tensor(data)` makes floats; `mg.tensor(data)` keeps integers too.
    """

    __slots__ = ()  # the fields are listed in methods/fields.py

    def __init__(
        self,
        data: TensorLike,
        *,
        dtype: DTypeLike | None = None,
        requires_grad: bool = False,
        name: str | None = None,
    ) -> None:
        self._data = own_array(data, dtype)
        if dtype is None and self._data.dtype.kind != "f":
            self._data = self._data.astype(get_default_dtype())
        self._node = self._grad = self._view = None
        self._requires_grad = False
        self.requires_grad, self.name = requires_grad, name

    @staticmethod
    def _wrap(data: Array, node: Node | None = None) -> Tensor:
        """A Tensor round an array that is already ours."""
        tensor = object.__new__(Tensor)
        tensor._data, tensor._node, tensor._requires_grad = data, node, node is not None
        tensor._grad = tensor._view = None
        return tensor

    @staticmethod
    def _apply(op: Op, operands: Sequence[Any], params: dict[str, Any]) -> Tensor:
        """Run an op's forward, and record it if a gradient may have to pass back through it."""
        dtype = shared_float(op, operands)
        inputs, parents, needs_grad = [], [], False
        for x in operands if dtype is not None else promote(op, operands):
            parent = None
            if isinstance(x, Tensor):
                inputs.append(x._data)
                if x._requires_grad:
                    parent, needs_grad = x._node, True
            elif dtype is not None and (type(x) is float or type(x) is int):
                inputs.append(dtype.type(x))
            else:
                inputs.append(own_array(x))
            parents.append(parent)
        try:
            out = op.forward(*inputs, **params)
        except (ValueError, IndexError, TypeError) as error:
            raise failed(op, operands, error) from None
        if op.saves:
            out, work = out
            inputs.append(work)
        result = Tensor._wrap(out)
        if needs_grad and op.differentiable and mode.get().recording:
            result._node, result._requires_grad = Node(result, op, inputs, parents, params), True
        return result

    def backward(
        self,
        gradient: TensorLike | None = None,
        retain_graph: bool | None = None,
        create_graph: bool = False,
        inputs: Tensor | Sequence[Tensor] | None = None,
    ) -> None:
        """Add ∂self/∂t to `t.grad`, for each tensor t behind this one (or each of `inputs`).

        gradient:     ∂L/∂self, needed unless this tensor is a single number.
        retain_graph: keep the graph for another backward pass.
        create_graph: record this pass, so that the gradients can be differentiated in turn.
        """
        wanted = None if inputs is None else set(nodes_of(inputs, "input"))
        nodes, grads = differentiate([self], [gradient], wanted, create_graph)
        # Only now, when nothing more can fail, does any tensor change.
        with _accumulating, GradMode(create_graph):
            for node, grad in grads.items():
                tensor = node.tensor()
                if tensor is not None and tensor._node is node and tensor._requires_grad:
                    tensor._grad = grad if tensor._grad is None else tensor._grad + grad
        if not (create_graph if retain_graph is None else retain_graph):
            free(nodes)


TensorLike: TypeAlias = Tensor | ArrayLike


def differentiate(
    outputs: Sequence[Tensor],
    gradients: Sequence[TensorLike | None],
    wanted: Collection[Node] | None = None,
    create_graph: bool = False,
    observer: Observer | None = None,
) -> tuple[list[Node], dict[Node, Tensor]]:
    """Run a backward pass that changes nothing. Returns the nodes visited, and the gradients."""
    with GradMode(create_graph):
        seeds: dict[Node, Value] = {}
        for output, node, gradient in zip(outputs, nodes_of(outputs), gradients, strict=True):
            seed = _seed(output, gradient) if create_graph else _seed(output, gradient)._data
            seeds[node] = seeds[node] + seed if node in seeds else seed
        nodes = newest_first(seeds, wanted)
        grads = backpropagate(
            nodes, seeds, wanted, Tensor._wrap if create_graph else None, observer
        )
        # Two nodes may share one gradient, and each needs a Tensor of its own.
        own = Tensor.clone if create_graph else Tensor._wrap
        return nodes, {node: own(grad) for node, grad in grads.items()}


def nodes_of(tensors: Tensor | Sequence[Tensor], role: str = "output") -> list[Node]:
    """The graph's node for each tensor, all of which must require grad."""
    nodes = []
    for tensor in [tensors] if isinstance(tensors, Tensor) else tensors:
        if not isinstance(tensor, Tensor):
            raise TypeError(f"an {role} to differentiate must be a Tensor, not {describe(tensor)}")
        if tensor._node is None or not tensor._requires_grad:
            raise RuntimeError(
                f"the {role}, {describe(tensor)}, does not require grad. Set requires_grad=True on"
                " the leaves before computing with them, outside no_grad and without detach()"
            )
        nodes.append(tensor._node)
    if not nodes:
        raise ValueError(f"there is no {role} to differentiate: the list is empty")
    return nodes


def _seed(output: Tensor, gradient: TensorLike | None) -> Tensor:
    """∂L/∂output, where the pass starts. By default L is the output itself."""
    if gradient is None:
        if output._data.size != 1:
            raise RuntimeError(
                f"backward needs a scalar, but got {describe(output)}."
                " Reduce it with sum() or mean(), or pass a gradient of that shape"
            )
        return Tensor._wrap(np.ones(output.shape, output.dtype)[()])
    return output._as_gradient(gradient)
