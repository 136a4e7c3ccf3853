"""Tensor._apply again, for arithmetic on scalars, where its loops cost far more than the op."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from numpy import ndarray

from minigrad.engine.graph import Node
from minigrad.engine.mode import mode
from minigrad.ops.op import NO_PARAMS, Op
from minigrad.surface.methods.fields import Fields

if TYPE_CHECKING:
    from minigrad.engine.tensor import Tensor, TensorLike


def operator_for(op: Op) -> Callable[[Tensor, TensorLike], Tensor]:
    """A method that applies `op`, and is quick for numbers and for scalars that require grad."""
    forward = op.forward

    def method(self: Tensor, other: Any) -> Tensor:
        a, b, parent = self._data, None, None
        if self._requires_grad and type(a) is not ndarray:
            if type(other) is float or type(other) is int:
                b = a.dtype.type(other)
            elif isinstance(other, Fields) and other._requires_grad:
                b, parent = other._data, other._node
        recording, watcher, _ = mode.get()
        if type(b) is not type(a) or not recording or watcher:
            return self._apply(op, (self, other), NO_PARAMS)
        result = self._wrap(forward(a, b))
        result._node = Node(result, op, (a, b), (self._node, parent), NO_PARAMS)
        result._requires_grad = True
        return result

    return method
