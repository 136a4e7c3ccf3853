"""Updates "in place". No array is written to: the Tensor is pointed at a new one.

Tensors therefore never share their writes. Where PyTorch's would, through a view, we raise, so
that no write is lost without a word.
"""

from __future__ import annotations

import operator
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from minigrad.engine.errors import describe
from minigrad.engine.graph import Node
from minigrad.engine.mode import mode
from minigrad.ops import identity, indexing, random
from minigrad.ops.indexing import Key
from minigrad.ops.op import Array, Op
from minigrad.ops.random import default_stream
from minigrad.surface.methods.fields import Fields

if TYPE_CHECKING:
    from minigrad.engine.tensor import Tensor, TensorLike

DATA = "data"


class View(NamedTuple):
    """Whose memory a tensor would share in PyTorch. If both are gone, nobody can tell."""

    parent: weakref.ref[Tensor]
    root: weakref.ref[Tensor]
    how: Any  # DATA for parent.data, (key, arrays, parent's array) for parent[...], or None


def _outgrown(grad: object) -> None:
    raise RuntimeError("a tensor's .data changed shape after this graph used it; compute it again")


class Updates(Fields):
    __slots__ = ()

    @property
    def data(self: Tensor) -> Tensor:
        """The values without the graph. Updating them updates this tensor, unrecorded."""
        return self._viewed(identity.detach(self), DATA)

    @data.setter
    def data(self: Tensor, values: TensorLike) -> None:
        new = self._beside(values)
        self._touch()
        new._touch()
        if (new.shape, new.dtype) != (self.shape, self.dtype):
            if isinstance(values, int | float) and self.ndim:
                raise ValueError(f"{describe(self)} cannot become one number; use .data.fill_()")
            if not self.is_leaf or (self._requires_grad and not new.is_floating_point()):
                raise ValueError(
                    f"{describe(self)} cannot take {new.dtype} data of shape {new.shape}"
                )
            fits = self._grad is not None and new.shape == self.shape
            grad = identity.detach(self._grad).to(new.dtype) if fits else None
            self._data = new._data
            self.grad = grad
        self._data, self._view = new._data, None
        if self._node and self._node.shape != new.shape:
            old, self._node = self._node, Node(self)
            self._node.name, self._node.hooks, old.hooks = old.name, old.hooks, (_outgrown,)
        elif self._node:
            self._node.dtype = new.dtype

    def __setitem__(self: Tensor, index: Any, value: TensorLike) -> None:
        self._put(*self._key(index), value)

    def __iadd__(self: Tensor, other: TensorLike) -> Tensor:
        return self._augment(operator.add, other)

    def __isub__(self: Tensor, other: TensorLike) -> Tensor:
        return self._augment(operator.sub, other)

    def __imul__(self: Tensor, other: TensorLike) -> Tensor:
        return self._augment(operator.mul, other)

    def __itruediv__(self: Tensor, other: TensorLike) -> Tensor:
        return self._augment(operator.truediv, other)

    def __ifloordiv__(self: Tensor, other: TensorLike) -> Tensor:
        return self._augment(operator.floordiv, other)

    def __imod__(self: Tensor, other: TensorLike) -> Tensor:
        return self._augment(operator.mod, other)

    def __ipow__(self: Tensor, other: TensorLike) -> Tensor:
        return self._augment(operator.pow, other)

    def __iand__(self: Tensor, other: TensorLike) -> Tensor:
        return self._augment(operator.and_, other)

    def __ior__(self: Tensor, other: TensorLike) -> Tensor:
        return self._augment(operator.or_, other)

    def __ixor__(self: Tensor, other: TensorLike) -> Tensor:
        return self._augment(operator.xor, other)

    def add_(self: Tensor, other: TensorLike, *, alpha: float = 1) -> Tensor:
        """self ← self + alpha·other."""
        return self._become(self.add(other, alpha=alpha))

    def sub_(self: Tensor, other: TensorLike, *, alpha: float = 1) -> Tensor:
        """self ← self − alpha·other."""
        return self._become(self.sub(other, alpha=alpha))

    def mul_(self: Tensor, other: TensorLike) -> Tensor:
        """self ← self · other."""
        return self._become(self * other)

    def div_(self: Tensor, other: TensorLike) -> Tensor:
        """self ← self / other."""
        return self._become(self / other)

    def addcmul_(self: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: float = 1) -> Tensor:
        """self ← self + value·tensor1·tensor2."""
        return self.add_(tensor1 * tensor2, alpha=value)

    def addcdiv_(self: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: float = 1) -> Tensor:
        """self ← self + value·tensor1/tensor2."""
        return self.add_(tensor1 / tensor2, alpha=value)

    def lerp_(self: Tensor, end: TensorLike, weight: TensorLike) -> Tensor:
        """self ← self + weight·(end − self)."""
        return self.sub_((self - end) * weight)

    def clamp_(
        self: Tensor, min: TensorLike | None = None, max: TensorLike | None = None
    ) -> Tensor:
        """self ← self.clamp(min, max)."""
        return self._become(self.clamp(min, max))

    def masked_fill_(self: Tensor, mask: TensorLike, value: TensorLike) -> Tensor:
        """self ← self.masked_fill(mask, value)."""
        return self._become(self.masked_fill(mask, value))

    def copy_(self: Tensor, src: TensorLike) -> Tensor:
        """Take the values of `src`, broadcast and cast to fit."""
        return self._put((...,), [], src)

    def fill_(self: Tensor, value: TensorLike) -> Tensor:
        """Set every entry to `value`."""
        return self.copy_(value)

    def zero_(self: Tensor) -> Tensor:
        """Set every entry to 0."""
        return self.copy_(0)

    def uniform_(self: Tensor, a: float = 0.0, b: float = 1.0, /) -> Tensor:
        """Draw every entry from [a, b)."""
        return self.copy_(a + (b - a) * self._drawn(random.uniform))

    def normal_(self: Tensor, mean: float = 0.0, std: float = 1.0) -> Tensor:
        """Draw every entry from a normal distribution."""
        return self.copy_(mean + std * self._drawn(random.normal))

    def _drawn(self: Tensor, op: Op) -> Tensor:
        return self._apply(
            op, (), {"stream": default_stream, "shape": self.shape, "dtype": self.dtype}
        )

    def _viewed(self: Tensor, view: Tensor, how: Any = None) -> Tensor:
        parent = weakref.ref(self)
        root = self._view.root if self._view and self._view.root() is not None else parent
        view._view = View(parent, root, how)
        return view

    def _put(self: Tensor, key: Key, arrays: list[Tensor], value: TensorLike) -> Tensor:
        new = self._convert(value, self.dtype)
        while new.shape[:1] == (1,):  # NumPy lets a value have spare leading axes
            new = new.squeeze(0)
        return self._become(indexing.put(self, new, *arrays, key=key))

    def _augment(self: Tensor, operation: Callable[..., Tensor], other: TensorLike) -> Tensor:
        view = self._view
        if view is None or not isinstance(view.how, tuple) or (parent := view.parent()) is None:
            return self._become(operation(self, other))
        # `w[i] += v` reaches us as `row = w[i]; row += v`, so that must write to w, and not raise.
        key, arrays, seen = view.how
        if parent._data is not seen or (self._requires_grad and self.is_leaf):
            return self._become(operation(self, other))
        row = indexing.index(parent, *arrays, key=key)
        row._become(operation(row, other))
        parent._put(key, arrays, row)
        self._view = view._replace(how=(key, arrays, parent._data))
        return self._take(row)

    def _become(self: Tensor, result: Tensor) -> Tensor:
        """Take the result's place, in this tensor's shape and dtype."""
        if self._requires_grad and mode.get()[0] and self.is_leaf:
            raise RuntimeError(
                f"{describe(self)} is a leaf that requires grad, so an update to it cannot be"
                " recorded. Update it under `with mg.no_grad():`, or write `w = w + ...`"
            )
        self._touch()
        old, new = self._data, result._data
        if new.shape != old.shape:
            raise ValueError(f"an update cannot give {describe(self)} the shape {new.shape}")
        if new.dtype != old.dtype:
            if new.dtype.kind != old.dtype.kind:
                raise TypeError(
                    f"{describe(self)} is {old.dtype}, and cannot hold a {new.dtype} result."
                    " Convert it first, or write `x = x + ...`"
                )
            result = result.to(old.dtype)
        if self._view:
            self._write_through(result._data)
        return self._take(result)

    def _take(self: Tensor, result: Tensor) -> Tensor:
        self._data = result._data
        if result._node and result._requires_grad:
            result._node.name, result._node.tensor = self.name, weakref.ref(self)
            self._node, self._requires_grad, self._grad = result._node, True, None
        return self

    def _write_through(self: Tensor, data: Array) -> None:
        """Pass a write to `w.data` on to w. Refuse one to any other view of a living tensor."""
        if self._view is None:
            return
        parent, root = self._view.parent(), self._view.root()
        if self._view.how is DATA and parent is not None:
            parent._touch()
            if parent._data is not self._data:
                raise RuntimeError(
                    f"{describe(parent)} has changed since this .data was taken from it."
                    " Write to `w.data` afresh, or clone() it to keep a copy of your own"
                )
            parent._write_through(data)
            parent._data = data
        elif parent is not None or root is not None:
            raise RuntimeError(
                f"this is a view of {describe(root if parent is None else parent)}, and a write"
                " would not reach it. Index once, as in `w[0, 1] = 3` or `w[0] = 0` (or"
                " `w.data[0] = 0`), or clone() the view to update it on its own. detach() gives a"
                " view too, so make a new leaf with x.detach().clone(). In a layer, drop"
                " inplace=True"
            )
