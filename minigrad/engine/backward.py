"""The backward pass: the chain rule, applied to one node at a time."""

import functools
from collections.abc import Callable, Collection, Sequence
from itertools import zip_longest
from typing import TypeAlias

import numpy as np

from minigrad.engine.graph import Node
from minigrad.ops.identity import cast
from minigrad.ops.op import Array, Shape, Value
from minigrad.ops.reductions import sum
from minigrad.ops.shapes import reshape

# Sees each step as (node, input's position, ∂L/∂out, that input's share), and returns the share.
Observer: TypeAlias = Callable[[Node, int, Value, Value], Value]


@np.errstate(all="ignore")  # rules compute both sides of a `where`
def backpropagate(
    nodes: Sequence[Node],
    seeds: dict[Node, Value],
    wanted: Collection[Node] | None = None,
    as_tensor: Callable[[Array, Node | None], Value] | None = None,
    observer: Observer | None = None,
) -> dict[Node, Value]:
    """∂L/∂node for the `wanted` nodes, or else for those whose Tensor is still alive.

    `nodes` come newest first, and `seeds` holds the gradients to start from. Rules run on plain
    arrays, unless `as_tensor` is given. The graph is only read.
    """
    pending, found, on_path = dict(seeds), {}, set(nodes)
    for node in nodes:
        grad = pending.pop(node)  # complete, because every use of this node is behind us
        for hook in node.hooks:
            grad = hook(grad)
        if node.tensor() is not None if wanted is None else node in wanted:
            found[node] = grad
        op, out, inputs = node.op, node.out, node.inputs
        if op is None or out is None:
            continue
        if as_tensor:
            out = as_tensor(out, node)
            inputs = [as_tensor(*pair) for pair in zip_longest(inputs, node.parents)]
        for i, parent in enumerate(node.parents):
            if parent not in on_path:
                continue
            share = op.backward(i, grad, out, inputs, node.params)
            if observer:
                share = observer(node, i, grad, share)
            if share.shape != parent.shape:
                share = unbroadcast(share, parent.shape)
            if share.dtype is not parent.dtype:
                share = cast(share, dtype=parent.dtype)
            # A value used twice gets both shares. Never +=: another node may hold the same array.
            pending[parent] = pending[parent] + share if parent in pending else share
    return found


@functools.lru_cache(maxsize=256)
def broadcast_axes(shape: Shape, result: Shape) -> Shape:
    """The axes of `result` along which a value of `shape` was repeated."""
    added = len(result) - len(shape)
    return tuple(i for i, n in enumerate(result) if i < added or n != shape[i - added])


def unbroadcast(grad: Value, shape: Shape) -> Value:
    """Broadcasting uses an entry many times, so its gradient is the sum over those uses."""
    total = sum(grad, axis=broadcast_axes(shape, grad.shape), keepdims=False)
    return total if total.shape == shape else reshape(total, shape=shape)
