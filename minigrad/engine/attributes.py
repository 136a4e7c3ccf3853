"""What a user may read and set of a tensor's place in the graph."""

from __future__ import annotations

from typing import TYPE_CHECKING

from minigrad.engine.backward import as_gradient
from minigrad.engine.errors import describe
from minigrad.engine.graph import node_of
from minigrad.engine.mode import mode
from minigrad.engine.tracing import about_to_change

if TYPE_CHECKING:
    from minigrad.engine.tensor import Tensor, TensorLike


class Attributes:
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
        about_to_change(self)
        if wanted:
            node_of(self)  # its gradient will need somewhere to arrive
        self._requires_grad = bool(wanted)

    @property
    def grad(self: Tensor) -> Tensor | None:
        """∂L/∂self, summed over backward passes. Intermediate tensors keep theirs too."""
        if tracer := mode.get().tracer:
            tracer.uses_grads([self], reading=True)
        return self._grad

    @grad.setter
    def grad(self: Tensor, value: TensorLike | None) -> None:
        if tracer := mode.get().tracer:
            tracer.uses_grads([self], reading=False)
        self._grad = None if value is None else as_gradient(self, value)
        if self._grad is not None:
            self._grad._last_use = None

    @property
    def name(self: Tensor) -> str | None:
        """What errors and explanations call this tensor."""
        return self._node.name if self._node else None

    @name.setter
    def name(self: Tensor, name: str | None) -> None:
        if not isinstance(name, str | None):
            raise TypeError(f"a name must be a str, not {describe(name)}")
        if name is not None or self._node:
            node_of(self).name = name

    @property
    def grad_fn(self: Tensor) -> object | None:
        """The step that made this tensor, or None for a leaf."""
        return None if self.is_leaf else self._node

    @property
    def is_leaf(self: Tensor) -> bool:
        """Whether the graph ends here."""
        return self._node is None or self._node.op is None
