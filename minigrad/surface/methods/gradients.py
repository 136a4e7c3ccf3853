"""A tensor's place in the graph: its name, its gradient and its hooks."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from minigrad.engine.errors import describe
from minigrad.engine.graph import Node
from minigrad.engine.mode import GradMode, is_grad_enabled, mode
from minigrad.ops import identity
from minigrad.ops.op import Operand, Value
from minigrad.surface.methods.fields import Fields

if TYPE_CHECKING:
    from minigrad.engine.tensor import Tensor, TensorLike


class HookHandle(NamedTuple):
    """Takes a hook off again."""

    remove: Callable[[], None]


class Gradients(Fields):
    __slots__ = ()

    @property
    def requires_grad(self: Tensor) -> bool:
        """Whether gradients with respect to this tensor are wanted."""
        return self._requires_grad

    @requires_grad.setter
    def requires_grad(self: Tensor, wanted: bool) -> None:
        if wanted and self.dtype.kind != "f":
            raise TypeError(
                f"only floats can require grad, and {describe(self)} is {self.dtype}."
                " Write 1.0 for 1, or pass dtype=mg.float64"
            )
        if not wanted and not self.is_leaf:
            raise RuntimeError(f"{describe(self)} is not a leaf; detach() gives it without a graph")
        self._touch()
        if wanted:
            self._own_node()
        self._requires_grad = bool(wanted)

    def requires_grad_(self: Tensor, requires_grad: bool = True) -> Tensor:
        """Set `requires_grad`, and return this tensor."""
        self.requires_grad = requires_grad
        return self

    @property
    def grad(self: Tensor) -> Tensor | None:
        """∂L/∂self, summed over backward passes. Intermediate tensors keep theirs too."""
        if watcher := mode.get()[1]:
            watcher.touch_grad(self, reading=True)
        return self._grad

    @grad.setter
    def grad(self: Tensor, value: TensorLike | None) -> None:
        if watcher := mode.get()[1]:
            watcher.touch_grad(self, reading=False)
        self._grad = None if value is None else self._as_gradient(value)
        if self._grad is not None:
            self._grad._spent = None

    def retain_grad(self: Tensor) -> None:
        """Do nothing: every tensor keeps its `.grad`."""

    @property
    def name(self: Tensor) -> str | None:
        """What errors and explanations call this tensor."""
        return self._node.name if self._node else None

    @name.setter
    def name(self: Tensor, name: str | None) -> None:
        if not isinstance(name, str | None):
            raise TypeError(f"a name must be a str, not {describe(name)}")
        if name is not None or self._node:
            self._own_node().name = name

    def named(self: Tensor, name: str) -> Tensor:
        """Set `name`, and return this tensor."""
        self.name = name
        return self

    @property
    def grad_fn(self: Tensor) -> object | None:
        """The step that made this tensor, or None for a leaf."""
        return None if self.is_leaf else self._node

    @property
    def is_leaf(self: Tensor) -> bool:
        """Whether the graph ends here."""
        return self._node is None or self._node.op is None

    def detach(self: Tensor) -> Tensor:
        """The same values, with no graph behind them."""
        return self._viewed(identity.detach(self))

    def register_hook(self: Tensor, hook: Callable[[Tensor], TensorLike | None]) -> HookHandle:
        """Call `hook(grad)` in each backward pass. What it returns, if anything, replaces grad."""
        if not self._requires_grad:
            raise RuntimeError(f"{describe(self)} does not require grad, so no hook would run")
        self._touch()
        node, wrap = self._own_node(), self._wrap

        def run(grad: Value) -> Value:
            given = identity.clone(grad) if isinstance(grad, Operand) else wrap(grad)
            with GradMode(isinstance(grad, Operand) and is_grad_enabled()):
                returned = hook(given)
            result = given if returned is None else given._as_gradient(returned)
            return result if isinstance(grad, Operand) else result._data

        def remove() -> None:
            node.hooks = tuple(other for other in node.hooks if other is not run)

        node.hooks += (run,)
        return HookHandle(remove)

    def _accumulate(self: Tensor, grad: Tensor) -> None:
        if (old := self._grad) is None:
            self._grad, grad._spent = grad, None
        elif (total := old + grad)._requires_grad or old._requires_grad:
            self._grad, total._spent = total, old._spent
        else:  # whoever holds the old `.grad` still holds the gradient
            old._data = total._data

    def _clear_grad(self: Tensor, set_to_none: bool) -> None:
        if set_to_none:
            self.grad = None
        elif (grad := self.grad) is not None:
            self.grad = (grad.detach().clone() if grad._requires_grad else grad).zero_()

    def _own_node(self: Tensor) -> Node:
        if self._node is None:
            self._node = Node(self)
        return self._node

    def _as_gradient(self: Tensor, value: TensorLike) -> Tensor:
        gradient = self._convert(value, self.dtype)
        if gradient.shape != self.shape:
            raise ValueError(
                f"a gradient for {describe(self)} must have that shape, not {gradient.shape}"
            )
        return gradient
