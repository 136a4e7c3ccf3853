"""Taking a tensor's state, and putting it back. Outside the engine, nothing sets a field."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import Any, NamedTuple

from minigrad.engine.graph import Node
from minigrad.engine.mode import mode
from minigrad.engine.stale import LastUse
from minigrad.engine.tensor import Tensor, wrap
from minigrad.engine.updates import View
from minigrad.ops.op import Array, Op

array_of = operator.attrgetter("_data")


class State(NamedTuple):
    """All that a tensor is at one moment."""

    array: Array
    grad: Tensor | None
    requires_grad: bool
    node: Node | None
    view: View | None
    last_use: LastUse
    hooks: tuple[Any, ...]


def state_of(tensor: Tensor) -> State:
    t, hooks = tensor, tensor._node.hooks if tensor._node else ()
    return State(t._data, t._grad, t._requires_grad, t._node, t._view, t._last_use, hooks)


def restore(tensor: Tensor, state: State) -> None:
    t = tensor
    t._data, t._grad, t._requires_grad, t._node, t._view, t._last_use, hooks = state
    if t._node:
        t._node.hooks, t._node.dtype = hooks, t._data.dtype


def twin(tensor: Tensor, array: Array) -> Tensor:
    """Another tensor at the same place in the graph, which holds this array."""
    other = wrap(array, tensor._node)
    other._requires_grad = tensor._requires_grad
    return other


def signature(tensor: Tensor) -> tuple[Any, ...]:
    """What, apart from its values, decides how ops and a backward pass treat a tensor."""
    data, node = tensor._data, tensor._node
    if node and tensor._requires_grad:
        return data.shape, data.dtype, node.hooks, node.op is None
    return data.shape, data.dtype


def set_array(tensor: Tensor, array: Array) -> None:
    """Give it new values of the same shape and dtype, unrecorded and unchecked."""
    tensor._data = array


def set_node(
    tensor: Tensor, op: Op | None = None, inputs: Any = (), parents: Any = (), params: Any = None
) -> Node:
    """Put it in the graph, as a leaf or as the result of this op."""
    tensor._node = node = Node(tensor, op, inputs, parents, params, parents)
    tensor._requires_grad = True
    return node


def set_freed_node(tensor: Tensor, op: Op, parents: list[Node]) -> Node:
    """The same, as it would be after a backward pass."""
    tensor._node = node = Node(tensor, op, (), parents)
    tensor._requires_grad, node.out = True, None
    return node


def share_node(tensor: Tensor, node: Node) -> None:
    tensor._node, tensor._requires_grad = node, True


def set_grad(tensor: Tensor, array: Array, last_use: LastUse) -> None:
    tensor._grad = grad = wrap(array)
    grad._last_use = last_use


def set_last_use(grad: Tensor, last_use: LastUse) -> None:
    grad._last_use = last_use


def clear_grads(tensors: Iterable[Tensor], set_to_none: bool) -> None:
    unwatched = not mode.get().tracer
    for tensor in tensors:
        if set_to_none and unwatched:
            tensor._grad = None  # quicker than the property, and every step does it
        elif set_to_none:
            tensor.grad = None
        elif (grad := tensor.grad) is not None:
            tensor.grad = (grad.detach().clone() if grad.requires_grad else grad).zero_()
