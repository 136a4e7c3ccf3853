"""Where constants came from. No gradient needs this; it lets an explanation say 1 − p, not 0.7."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from minigrad.engine.graph import Node, node_of
from minigrad.ops.op import Array, Elementwise, Op, Operand, Params

# Only short histories of small values are kept, so that a running total holds no memory.
MOST_STEPS, MOST_ENTRIES = 4, 1024


class Origin(NamedTuple):
    """The step that made a constant. Its leaf Node keeps this as `params`."""

    op: Op
    inputs: Sequence[Array]
    sources: Sequence[Node | None]
    params: Params
    out: Array
    steps: int


def sources_of(operands: Sequence[Any]) -> list[Node | None]:
    """Each tensor's node. It still says which tensor this was if the op had to convert it."""
    return [node_of(x) if isinstance(x, Operand) else None for x in operands]


def origin_of(node: Node | None, value: Array) -> Origin | None:
    """How this constant was made, unless it has been updated since."""
    origin = node.params if node else None
    return origin if isinstance(origin, Origin) and origin.out is value else None


def remember(
    result: Any, op: Op, operands: Sequence[Any], inputs: Sequence[Array], params: Params
) -> None:
    if isinstance(op, Elementwise) and 0 < result._data.size <= MOST_ENTRIES:
        sources = sources_of(operands)
        before = [node.params.steps for node in sources if node and node.params]
        if (steps := max(before, default=0) + 1) <= MOST_STEPS:
            result._node = Node(
                result, params=Origin(op, inputs, sources, params, result._data, steps)
            )
