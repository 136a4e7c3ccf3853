"""Letting go of the old copies of an array that is filled piece by piece.

Each `y[i] = v` makes a new array, so a graph that kept them all would grow as the square of y's
size. The rules for writing and reading entries need only shapes. So the graph keeps a blank of the
right shape, and the values are computed again if an explanation asks for them.
"""

from typing import Any

import numpy as np

from minigrad.engine.graph import Node
from minigrad.engine.mode import mode
from minigrad.ops.indexing import index, put
from minigrad.ops.op import Array

WORTH_FORGETTING = 256  # entries


def forget(result: Any) -> None:
    """If this tensor is a read or a write of what an earlier write made, keep no hold on that."""
    node = result._node
    before = node.parents[0] if result._requires_grad else None
    if not (before and before.op is put and before.out is node.inputs[0]):
        return
    whole = before.out
    if whole.size <= WORTH_FORGETTING or mode.get().watcher:
        return
    node.inputs[0] = np.broadcast_to(whole.dtype.type(0), whole.shape)  # it takes no memory
    if node.op is put:
        before.out = node.inputs[0]
    else:  # a view would keep all of the array alive
        result._data = node.out = node.out.copy()


def recall(node: Node) -> None:
    """Undo `forget`, for a node whose parents have been recalled."""
    before = node.parents[0] if node.op in (put, index) and not node.freed else None
    if before and before.op is put and not before.freed and _is_blank(node.inputs[0]):
        node.inputs = [before.out, *node.inputs[1:]]
    if node.op is put and not node.freed and _is_blank(node.out):
        node.out = put(*node.inputs, **node.params)


def _is_blank(x: Array) -> bool:
    return x.size > WORTH_FORGETTING and not any(x.strides)
