"""The backward pass: the chain rule, applied to one node at a time."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Collection, Sequence
from itertools import starmap, zip_longest
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from minigrad.engine import stale
from minigrad.engine.errors import describe
from minigrad.engine.graph import Node, Wanted, newest_first, nodes_of
from minigrad.engine.mode import mode
from minigrad.ops import reductions
from minigrad.ops.identity import cast, clone
from minigrad.ops.indexing import Pieces, whole
from minigrad.ops.op import Shape, Value
from minigrad.ops.shapes import reshape

if TYPE_CHECKING:
    from minigrad.engine.tensor import Tensor, TensorLike

# Sees each step as (node, input's position, ∂L/∂out, that input's share), and returns the share.
Observer: TypeAlias = Callable[[Node, int, Value, Value], Value]
adding_to_grads = threading.RLock()  # two threads may share a weight


@np.errstate(all="ignore")  # a rule may compute an inf or a NaN that it then discards
def backpropagate(
    nodes: Sequence[Node],
    seeds: dict[Node, Value],
    wanted: Collection[Node],
    wrap: Callable[..., Tensor] | None = None,
    observer: Observer | None = None,
) -> dict[Node, Value]:
    """∂L/∂node for each `wanted` node. The graph is only read.

    `nodes` come newest first, and `seeds` holds the gradients to start from. Rules run on plain
    arrays, unless they are to be recorded: then `wrap` makes each array a Tensor again.
    """
    pending, found, on_path = dict(seeds), {}, set(nodes)
    for node in nodes:
        grad = pending.pop(node)  # complete, because every use of this node is behind us
        if type(grad) is Pieces:  # as from x[0], x[1] and so on
            grad = grad.whole()
        for hook in node.hooks:
            grad = hook(grad)
        if node in wanted:
            found[node] = grad
        out, inputs = _as_tensors(node, wrap) if wrap else (node.out, node.inputs)
        for i, parent in enumerate(node.parents):
            if parent not in on_path:  # such as None, for an input that needs no gradient
                continue
            share = node.op.backward(i, grad, out, inputs, node.params)  # type: ignore[union-attr]
            if observer:
                share = observer(node, i, grad, whole(share))
            if share.shape != parent.shape:
                share = unbroadcast(share, parent.shape)
            if share.dtype is not parent.dtype:
                share = cast(share, dtype=parent.dtype)
            # A value used twice gets both shares. Never +=: another node may hold the same array.
            pending[parent] = pending[parent] + share if parent in pending else share
    return found


def differentiate(
    outputs: Sequence[Tensor],
    gradients: Sequence[TensorLike | None],
    wanted: Wanted = None,
    on_tensors: bool = False,
    observer: Observer | None = None,
) -> tuple[list[Node], dict[Node, Tensor]]:
    """Run a backward pass that changes nothing. Returns the nodes visited, and the gradients.

    The rules run on Tensors if `on_tensors`, and are then recorded if grad mode is on.
    """
    watcher = mode.get().watcher
    if watcher and not observer:  # it will call us again, with an observer of its own
        return watcher.differentiate(outputs, gradients, wanted, on_tensors)
    seeds: dict[Node, Value] = {}
    for i, root in enumerate(nodes_of(outputs)):
        seed = _seed(outputs[i], gradients[i], on_tensors)
        seeds[root] = seeds[root] + seed if root in seeds else seed
    nodes = newest_first(seeds, wanted)
    wrap = outputs[0]._wrap  # tensor.py imports this file, so we cannot import Tensor
    if wanted is None:  # then every tensor that is still alive, and not updated, gets its gradient
        wanted = {n for n in nodes if (tensor := n.tensor()) is not None and tensor._node is n}
    grads = backpropagate(nodes, seeds, wanted, wrap if on_tensors else None, observer)
    for node, grad in grads.items():  # two nodes may share a gradient, and each needs its own
        grads[node] = clone(grad) if on_tensors else wrap(grad)
    return nodes, grads


def _seed(output: Tensor, gradient: TensorLike | None, on_tensors: bool) -> Value:
    """∂L/∂output, where the pass starts. By default L is the output itself, and ∂L/∂L = 1."""
    data = output._data
    if gradient is not None:
        given = as_gradient(output, gradient)
        return given if on_tensors else given._data
    if data.size != 1:
        raise RuntimeError(
            f"backward needs a scalar, but got {describe(output)}."
            " Reduce it with sum() or mean(), or pass a gradient of that shape"
        )
    one = np.ones_like(data) if data.ndim else data.dtype.type(1)
    return output._convert(one) if on_tensors else one


def as_gradient(tensor: Tensor, value: TensorLike) -> Tensor:
    """`value` as a gradient for this tensor, whose shape and dtype it must have."""
    gradient = tensor._convert(value, tensor._data.dtype)
    if (shape := gradient._data.shape) != tensor._data.shape:
        raise ValueError(f"a gradient for {describe(tensor)} must have that shape, not {shape}")
    return gradient


def add_to_grads(grads: dict[Node, Tensor]) -> None:
    """Add each node's gradient to the `.grad` of its tensor."""
    receivers, no_grads_yet = [], True
    for node, grad in grads.items():
        tensor = node.tensor()
        # Since the forward pass, a tensor may have been dropped, updated or frozen.
        if tensor is not None and tensor._node is node and tensor._requires_grad:
            receivers.append((tensor, grad))
            no_grads_yet = no_grads_yet and tensor._grad is None
    if tracer := mode.get().tracer:
        tracer.uses_grads([tensor for tensor, _ in receivers], reading=True)
    if not no_grads_yet:
        stale.before_adding(receivers)  # it warns if a zero_grad was forgotten
    with adding_to_grads:
        changes = [(t, "_grad", g) if t._grad is None else _sum(t, g) for t, g in receivers]
        list(starmap(setattr, changes))  # in one step of Python, which Ctrl-C cannot cut in two


def _sum(tensor: Any, grad: Tensor) -> tuple[Tensor, str, Any]:
    """Which field of which tensor to set to what, so as to add `grad` to an existing `.grad`."""
    old, total = tensor._grad, tensor._grad + grad
    if total._requires_grad or old._requires_grad:  # with create_graph, the sum has a graph
        total._last_use = old._last_use
        return tensor, "_grad", total
    return old, "_data", total._data  # whoever holds the old `.grad` still holds the gradient


def _as_tensors(node: Node, wrap: Callable[..., Tensor]) -> tuple[Tensor, list[Tensor]]:
    return wrap(node.out, node), [wrap(*pair) for pair in zip_longest(node.inputs, node.parents)]


def unbroadcast(grad: Value, shape: Shape) -> Value:
    """Broadcasting uses an entry many times, so its gradient is the sum over those uses."""
    total = reductions.sum(grad, axis=broadcast_axes(shape, grad.shape), keepdims=False)
    return total if total.shape == shape else reshape(total, shape=shape)


@functools.lru_cache(maxsize=256)
def broadcast_axes(shape: Shape, result: Shape) -> Shape:
    """The axes of `result` along which a value of `shape` was repeated."""
    added = len(result) - len(shape)
    return tuple(i for i, n in enumerate(result) if i < added or n != shape[i - added])
