"""The seam through which anomaly detection and the compiler see what the engine does."""

from collections.abc import Collection, Sequence
from typing import Any

from minigrad.engine.backward import Observer
from minigrad.engine.graph import Node
from minigrad.engine.mode import Block, mode
from minigrad.engine.tensor import Tensor, TensorLike, run_backward
from minigrad.ops.op import Op


class Watcher:
    """While one is in the mode, the engine hands it each op and each backward pass.

    It then has the engine do the work, under `UNWATCHED`.
    """

    def apply(
        self, tensor: Tensor, op: Op, operands: Sequence[Any], params: dict[str, Any]
    ) -> Tensor:
        with UNWATCHED:
            return tensor._apply(op, operands, params)

    def read(self, tensor: Tensor) -> None:
        """This tensor's values are about to leave minigrad."""

    def made(self, tensor: Tensor) -> None:
        """This tensor has just been made from numbers or an array."""

    def touch(self, tensor: Tensor) -> None:
        """This tensor is about to be used or changed, other than by an op."""

    def touch_grad(self, tensor: Tensor, reading: bool) -> None:
        """Its `.grad` is about to be read, or else replaced."""

    def consult(self, owner: Any, settings: bool = True) -> None:
        """This module or optimizer is about to be used or changed, and perhaps its settings."""

    def side_effect(self, what: str) -> None:
        """Something is about to change that is no tensor."""

    def displaced(self) -> None:
        """Another watcher is about to take this one's place."""

    def stepping(self, optimizer: Any, update: Any) -> Any:
        """The optimizer is about to step. Returns the update that it should use."""
        return update

    def differentiate(
        self,
        outputs: Sequence[Tensor],
        gradients: Sequence[TensorLike | None],
        wanted: Collection[Node] | None,
        on_tensors: bool,
        observer: Observer | None,
    ) -> tuple[list[Node], dict[Node, Tensor]]:
        with UNWATCHED:
            return run_backward(outputs, gradients, wanted, on_tensors, observer)


class Watched(Block):
    """Within it, this watcher is in the mode."""

    def __init__(self, watcher: Watcher | None) -> None:
        self.watcher = watcher

    def __enter__(self) -> None:
        outer = mode.get()
        if self.watcher and outer[1]:  # there is room for only one
            outer[1].displaced()
        mode.set((outer[0], self.watcher, outer))


UNWATCHED = Watched(None)
