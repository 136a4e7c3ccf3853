"""Updates "in place". No array is written to: the Tensor is pointed at a new one.

Tensors therefore never share their writes. Where PyTorch's would, through a view, we raise, so
that no write is lost without a word.
"""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any, NamedTuple

from minigrad.engine.errors import describe
from minigrad.engine.graph import Node
from minigrad.engine.mode import is_grad_enabled
from minigrad.engine.tracing import about_to_change
from minigrad.ops.identity import detach
from minigrad.ops.op import Array

if TYPE_CHECKING:
    from minigrad.engine.tensor import Tensor

DATA = "data"


class View(NamedTuple):
    """Whose memory a tensor would share in PyTorch.

    Once the parent and the root have both been dropped, no one could see a write reach them, and so
    the view may be written to like any other tensor.
    """

    parent: weakref.ref[Tensor]
    root: weakref.ref[Tensor]  # the first tensor in a chain of views
    how: Any  # DATA for parent.data; the key and its arrays for parent[...]; otherwise None
    seen: Array  # for those first two, the array that the parent had at the time


def as_view(view: Tensor, of: Tensor, how: Any = None) -> Tensor:
    parent = weakref.ref(of)
    root = of._view.root if of._view and of._view.root() is not None else parent
    view._view = View(parent, root, how, of._data if how else None)
    return view


def is_a_view(tensor: Tensor) -> bool:
    return tensor._view is not None


def indexed_parent(tensor: Tensor) -> tuple[Tensor, Any] | None:
    """If this is w[index], and w has not changed since, then w and that index."""
    view = tensor._view
    if view and isinstance(view.how, tuple) and not (tensor._requires_grad and tensor.is_leaf):
        parent = view.parent()
        if parent is not None and parent._data is view.seen:
            return parent, view.how
    return None


def update(tensor: Tensor, result: Tensor) -> Tensor:
    """Make an op's result the tensor's new value. The tensor keeps its shape and dtype."""
    if tensor._requires_grad and is_grad_enabled() and tensor.is_leaf:
        raise RuntimeError(
            f"{describe(tensor)} is a leaf that requires grad, so an update to it cannot be"
            " recorded. Update it under `with mg.no_grad():`, or write `w = w + ...`"
        )
    old, new = tensor._data, result._data
    if new.shape != old.shape:
        raise ValueError(f"an update cannot give {describe(tensor)} the shape {new.shape}")
    if new.dtype != old.dtype:
        if new.dtype.kind != old.dtype.kind:
            raise TypeError(
                f"{describe(tensor)} is {old.dtype}, and cannot hold a {new.dtype} result."
                " Convert it first, or write `x = x + ...`"
            )
        result = result.to(old.dtype)
    if tensor._view:
        _write_through(tensor, tensor._view, result._data)
    return point_at(tensor, result)


def point_at(tensor: Tensor, result: Tensor) -> Tensor:
    """Give the tensor the result's array and, if it has one, its place in the graph."""
    about_to_change(tensor)
    tensor._data = result._data
    if result._node and result._requires_grad:
        result._node.name, result._node.tensor = tensor.name, weakref.ref(tensor)
        tensor._node, tensor._requires_grad, tensor._grad = result._node, True, None
    return tensor


def replace_data(tensor: Tensor, values: Tensor) -> None:
    """`tensor.data = values`. Nothing is recorded, and a leaf may change its shape or dtype."""
    new = detach(values)._data
    about_to_change(tensor)
    old, tensor._data, tensor._view = tensor._data, new, None
    if new.shape != old.shape or new.dtype != old.dtype:
        grad = tensor._grad if new.shape == old.shape else None
        tensor.grad = None if grad is None else detach(grad)
    if (node := tensor._node) and node.shape != new.shape:
        tensor._node = Node(tensor)
        tensor._node.name, tensor._node.hooks, node.hooks = node.name, node.hooks, (_outgrown,)
    elif node:
        node.dtype = new.dtype


def _outgrown(grad: object) -> None:
    raise RuntimeError("a tensor's .data changed shape after this graph used it; compute it again")


def _write_through(tensor: Tensor, view: View, data: Array) -> None:
    """Pass a write to `w.data` on to w. Refuse one to any other view of a living tensor."""
    parent, root = view.parent(), view.root()
    if view.how is DATA and parent is not None:
        if parent._data is not view.seen and parent._data is not tensor._data:
            raise RuntimeError(
                f"{describe(parent)} has changed since this .data was taken from it."
                " Write to `w.data` afresh, or clone() it to keep a copy of your own"
            )
        if parent._view:
            _write_through(parent, parent._view, data)
        about_to_change(parent)
        parent._data = data
    elif parent is not None or root is not None:
        raise RuntimeError(
            f"this is a view of {describe(root if parent is None else parent)}, and a write"
            " would not reach it. Index once, as in `w[0, 1] = 3` or `w[0] = 0` (or"
            " `w.data[0] = 0`), or clone() the view to update it on its own. detach() gives a"
            " view too, so make a new leaf with x.detach().clone(). In a layer, drop"
            " inplace=True"
        )
