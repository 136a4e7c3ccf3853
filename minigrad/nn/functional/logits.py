"""Noticing probabilities where a loss wants logits."""

from minigrad.engine.errors import warn
from minigrad.engine.tensor import Tensor
from minigrad.ops import indexing
from minigrad.ops.families import MOVING, PROBABILITY


def expect_logits(x: Tensor, loss: str, instead: str = "") -> None:
    node = x._node
    while node and (node.op in MOVING or (node.op is indexing.cat and all(node.parents))):
        node = node.parents[0]
    if node and node.op and node.op in PROBABILITY:
        advice = instead or f"It applies its own, so remove the {node.op.name}, and pass the logits"
        warn(f"{loss} was given the output of a {node.op.name}. {advice}")
