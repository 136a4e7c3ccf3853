"""The one seam through which the rest of minigrad sees what the engine does."""

from collections.abc import Sequence
from typing import Any

from minigrad.engine.backward import differentiate
from minigrad.engine.graph import Node, Wanted
from minigrad.engine.mode import Block, Mode
from minigrad.engine.tensor import Tensor
from minigrad.engine.tracing import Tracing
from minigrad.ops.op import Op, Params


class Watcher:
    """While one is in the mode, the engine hands it each op and each backward pass.

    It looks, and has the engine do the work. As written here, it only does the second.
    """

    def apply(self, tensor: Tensor, op: Op, operands: Sequence[Any], params: Params) -> Tensor:
        with UNWATCHED:
            return tensor._apply(op, operands, params)

    def differentiate(
        self, outputs: Sequence[Tensor], gradients: Sequence[Any], wanted: Wanted, on_tensors: bool
    ) -> tuple[list[Node], dict[Node, Tensor]]:
        with UNWATCHED:
            return differentiate(outputs, gradients, wanted, on_tensors)

    def read(self, tensor: Tensor) -> None:
        """This tensor's values are about to leave minigrad, as an array or a number."""


class Watched(Block):
    """Within it, this watcher is in the mode."""

    tracer: Tracing | None = None  # for one from an old pickle

    def __init__(self, watcher: Watcher | None, tracer: Tracing | None = None) -> None:
        self.watcher, self.tracer = watcher, tracer

    def within(self, outer: Mode) -> Mode:
        return Mode(outer.recording, self.watcher, self.tracer, outer)


UNWATCHED = Watched(None)
