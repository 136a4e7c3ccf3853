"""What only the compiler needs to hear of: changes and state that pass through no op."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Protocol

from minigrad.engine.errors import refusal
from minigrad.engine.mode import mode

if TYPE_CHECKING:
    from minigrad.engine.tensor import Tensor


class Tracing(Protocol):
    """It is in the mode only while mg.compile traces a function. See jit/capture/tracer.py."""

    def new_tensor(self, data: Any, dtype: Any) -> Tensor:
        """Make a tensor from a number, a list or an array."""

    def as_array(self, tensor: Tensor) -> Any:
        """The reverse, for a transform that was given arrays."""

    def about_to_change(self, tensor: Tensor) -> None: ...

    def uses_grads(self, tensors: Iterable[Tensor], reading: bool) -> None:
        """Their `.grad` is about to be read, or else replaced."""

    def uses_optimizer(self, optimizer: Any, settings: bool) -> None:
        """Its parameters are about to be listed, and perhaps its settings read."""

    def stepping(self, optimizer: Any) -> Any:
        """The optimizer is about to step. Returns what it should use in place of `update_all`."""

    def give_up(self, reason: str) -> None:
        """No trace would be right, so the function is to run uncompiled."""


def about_to_change(tensor: Tensor) -> None:
    if tracer := mode.get().tracer:
        tracer.about_to_change(tensor)


def about_to_use(optimizer: Any, settings: bool = True) -> None:
    if tracer := mode.get().tracer:
        tracer.uses_optimizer(optimizer, settings)


def refuse_if_tracing(what: str, advice: str = "Do it outside") -> None:
    if mode.get().tracer:
        raise refusal(f"{what} would happen only once in a compiled function. {advice}")
