"""Functions with a kink or a step. At the kink itself, each takes the slope that PyTorch takes."""

import operator

import numpy as np

from minigrad.ops import kernels
from minigrad.ops.families import ACTIVATION, NEVER_A_VIEW
from minigrad.ops.identity import detach
from minigrad.ops.logic import where
from minigrad.ops.op import Elementwise, Op, Rule, Value

# Chosen, not multiplied: the gradient is 0 even where g is infinite.
FLAT = Rule("0", lambda g, *_: where(np.False_, g, 0))

sign = Elementwise("sign", "sign(x)", np.sign, x=FLAT)
floor = Elementwise("floor", "floor(x)", np.floor, x=FLAT)
round = Elementwise("round", "round(x)", np.round, x=FLAT)
floor_divide = Elementwise("floor_divide", "floor(a / b)", operator.floordiv, a=FLAT, b=FLAT)
remainder = Elementwise(
    "remainder",
    "a % b",
    operator.mod,
    a=Rule("1", lambda g, out, a, b: g),
    b=Rule("-floor(a / b)", lambda g, out, a, b: -g * (a // b)),
)
abs = Elementwise("abs", "abs(x)", np.abs, x=Rule("sign(x)", lambda g, out, x: g * sign(x)))


def _if_larger(g: Value, a: Value, b: Value) -> Value:
    """All of g where a > b, and half of it at a tie."""
    return where(a < b, 0, where(a == b, g / 2, g))


maximum = Elementwise(
    "maximum",
    "maximum(a, b)",
    np.maximum,
    a=Rule("where(a > b, 1, 0)", lambda g, out, a, b: _if_larger(g, a, b)),
    b=Rule("where(b > a, 1, 0)", lambda g, out, a, b: _if_larger(g, b, a)),
)
minimum = Elementwise(
    "minimum",
    "minimum(a, b)",
    np.minimum,
    a=Rule("where(a < b, 1, 0)", lambda g, out, a, b: _if_larger(g, b, a)),
    b=Rule("where(b < a, 1, 0)", lambda g, out, a, b: _if_larger(g, a, b)),
)

# Unlike maximum and minimum, a clamp gives x the whole gradient at a tie.
clamp_min = Elementwise(
    "clamp_min",
    "maximum(x, low)",
    np.maximum,
    x=Rule("where(x >= low, 1, 0)", lambda g, out, x, low: where(x >= low, g, 0)),
    low=Rule("where(x < low, 1, 0)", lambda g, out, x, low: where(x < low, g, 0)),
)
clamp_max = Elementwise(
    "clamp_max",
    "minimum(x, high)",
    np.minimum,
    x=Rule("where(x <= high, 1, 0)", lambda g, out, x, high: where(x <= high, g, 0)),
    high=Rule("where(x > high, 1, 0)", lambda g, out, x, high: where(x > high, g, 0)),
)

relu = Elementwise(
    "relu",
    "maximum(x, 0)",
    kernels.relu,
    ACTIVATION,
    NEVER_A_VIEW,
    x=Rule("where(x > 0, 1, 0)", lambda g, out, x: where_active(g, detach(out))),
)
where_active: Op = Elementwise(
    "where_active",
    "where(active != 0, x, 0)",
    kernels.where_active,
    NEVER_A_VIEW,
    x=Rule("where(active != 0, 1, 0)", lambda g, out, x, active: where_active(g, active)),
    active=None,
)
keep: Op = Elementwise(
    "keep",
    "where(condition, x, 0)",
    kernels.keep,
    NEVER_A_VIEW,
    x=Rule("where(condition, 1, 0)", lambda g, out, x, condition: keep(g, condition)),
    condition=None,
)
