"""Stopping at the op that first makes a NaN or an infinity."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from minigrad.autograd.causes import backward_fault, forward_fault
from minigrad.engine.backward import Observer
from minigrad.engine.dtypes import promoted
from minigrad.engine.errors import callers_frame, unsupported
from minigrad.engine.graph import Node
from minigrad.engine.origins import Origin, sources_of
from minigrad.engine.tensor import Tensor, TensorLike, differentiate
from minigrad.engine.watching import UNWATCHED, Watched, Watcher
from minigrad.notation.phrases import Phrases
from minigrad.notation.scope import callers_scope, place_of
from minigrad.ops.op import Op, Value


def detect_anomaly(check_nan: bool = True) -> Watched:
    """A `with` block or decorator that raises RuntimeError at the first op to go wrong.

    That is an op that makes a NaN, or an infinity from finite inputs, forward or backward. The
    error gives your line, the entry, the cause and the cure. A −inf mask is no anomaly.
    """
    unsupported("detect_anomaly", check_nan=None if check_nan else False)
    return Watched(Detector())


class Detector(Watcher):
    def apply(
        self, tensor: Tensor, op: Op, operands: Sequence[Any], params: dict[str, Any]
    ) -> Tensor:
        frame = callers_frame()
        with UNWATCHED, np.errstate(all="ignore"):
            result = tensor._apply(op, operands, params)
            if not np.isfinite(result._data).all():
                inputs = promoted(op, operands)
                step = Origin(op, inputs, sources_of(operands), params, result._data, 0)
                if fault := forward_fault(step, Phrases(callers_scope()), result.requires_grad):
                    raise RuntimeError(f"{place_of(frame)}, in {op.name}: {fault}")
        if result._node:  # by the time of the backward pass, the frame may be gone
            names = {id(x): name for name, x in frame.f_locals.items() if name[:1] != "_"}
            result._node.place = place_of(frame), [names.get(id(x)) for x in operands]
        return result

    def differentiate(
        self,
        outputs: Sequence[Tensor],
        gradients: Sequence[TensorLike | None],
        wanted: Collection[Node] | None,
        on_tensors: bool,
        observer: Observer | None,
    ) -> tuple[list[Node], dict[Node, Tensor]]:
        users: dict[Node | None, list[Node]] = defaultdict(list)

        def check(node: Node, i: int, g: Value, share: Value) -> Value:
            users[node.parents[i]].append(node)
            upstream, result = (x._data if on_tensors else x for x in (g, share))
            if node.op and not np.isfinite(result).all():
                phrases = Phrases(callers_scope())
                place, names = getattr(node, "place", ("A line outside detect_anomaly", ()))
                for source, name in zip(node.sources, names, strict=False):
                    if source and name:
                        phrases.scope.add(source, name)
                if fault := backward_fault(node, i, upstream, result, phrases, users[node]):
                    raise RuntimeError(f"{place}, in the backward step of {node.op.name}: {fault}")
            return observer(node, i, g, share) if observer else share

        with UNWATCHED:  # a rule may compute an infinity and then not use it
            return differentiate(outputs, gradients, wanted, on_tensors, check)
