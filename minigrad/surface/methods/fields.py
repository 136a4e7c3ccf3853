"""What a Tensor is made of."""

from __future__ import annotations

from typing import TYPE_CHECKING

from minigrad.engine.graph import Node
from minigrad.ops.op import Array, Operand

if TYPE_CHECKING:
    from minigrad.engine.tensor import Tensor
    from minigrad.surface.methods.updates import View


class Fields(Operand):
    __slots__ = ("__weakref__", "_data", "_grad", "_node", "_requires_grad", "_spent", "_view")
    _data: Array
    _node: Node | None  # None until the tensor requires grad or gets a name
    _requires_grad: bool
    _grad: Tensor | None
    _view: View | None
    _spent: object  # set on gradients only; see stale.py
