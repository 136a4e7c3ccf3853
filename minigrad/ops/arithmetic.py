"""The first derivatives. For out = a·b, ∂out/∂a is b, so a's share of the gradient g is g·b."""

import operator

from minigrad.ops.families import LINEAR, PRODUCT
from minigrad.ops.op import Elementwise, Rule

add = Elementwise(
    "add",
    "a + b",
    operator.add,
    LINEAR,
    a=Rule("1", lambda g, out, a, b: g),
    b=Rule("1", lambda g, out, a, b: g),
)
sub = Elementwise(
    "sub",
    "a - b",
    operator.sub,
    LINEAR,
    a=Rule("1", lambda g, out, a, b: g),
    b=Rule("-1", lambda g, out, a, b: -g),
)
mul = Elementwise(
    "mul",
    "a * b",
    operator.mul,
    PRODUCT,
    a=Rule("b", lambda g, out, a, b: g * b),
    b=Rule("a", lambda g, out, a, b: g * a),
)
div = Elementwise(
    "div",
    "a / b",
    operator.truediv,
    floats=True,
    a=Rule("1 / b", lambda g, out, a, b: g / b),
    b=Rule("-a / b**2", lambda g, out, a, b: -g * (out / b)),  # b² itself could overflow
)
neg = Elementwise("neg", "-x", operator.neg, LINEAR, x=Rule("-1", lambda g, out, x: -g))
