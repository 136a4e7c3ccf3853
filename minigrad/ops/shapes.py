"""Ops that move entries about. The gradient moves the opposite way."""

from minigrad.ops import kernels
from minigrad.ops.families import LINEAR, MOVING
from minigrad.ops.op import Elementwise, Op, Rule, Shape

reshape: Op = Op(
    "reshape",
    "reshape(x, shape)",
    lambda x, shape: x.reshape(shape),
    LINEAR,
    MOVING,
    note="The entries keep their order, so the gradient only takes back the old shape.",
    x=Rule("reshape(g, x.shape)", lambda g, out, x, shape: reshape(g, shape=x.shape)),
)


def _inverse(axes: Shape) -> Shape:
    return tuple(sorted(range(len(axes)), key=axes.__getitem__))


permute: Op = Op(
    "permute",
    "transpose(x, axes)",
    lambda x, axes: x.transpose(axes),
    LINEAR,
    MOVING,
    note="The gradient's axes are put back in their old order.",
    x=Rule("transpose(g, argsort(axes))", lambda g, out, x, axes: permute(g, axes=_inverse(axes))),
)

# The backward loop sums over broadcast axes for every op, so the rule has nothing left to do.
broadcast_to = Elementwise(
    "broadcast_to",
    "broadcast_to(x, shape)",
    kernels.broadcast_to,
    LINEAR,
    x=Rule("1", lambda g, out, x, shape: g),
)
