"""Arithmetic."""

import operator

import numpy as np

from minigrad.ops.exponential import log
from minigrad.ops.logic import isfinite, where
from minigrad.ops.op import Array, Elementwise, Op, Rule, Value

add = Elementwise(
    "add",
    "a + b",
    operator.add,
    a=Rule("1", lambda g, out, a, b: g),
    b=Rule("1", lambda g, out, a, b: g),
)
sub = Elementwise(
    "sub",
    "a - b",
    operator.sub,
    a=Rule("1", lambda g, out, a, b: g),
    b=Rule("-1", lambda g, out, a, b: -g),
)
mul = Elementwise(
    "mul",
    "a * b",
    operator.mul,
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
neg = Elementwise("neg", "-x", operator.neg, x=Rule("-1", lambda g, out, x: -g))
square = Elementwise("square", "x**2", np.square, x=Rule("2 * x", lambda g, out, x: g * x * 2))
sqrt = Elementwise(
    "sqrt",
    "sqrt(x)",
    np.sqrt,
    floats=True,
    x=Rule("1 / (2 * sqrt(x))", lambda g, out, x: g / (2 * out)),
)


def _power_rule(g: Value, out: Value, x: Value, n: float) -> Value:
    # x⁰ is constant, also at x = 0, where n·xⁿ⁻¹ would be 0·∞.
    return g * (n * power(x, n=n - 1)) if n != 0 else where(np.False_, g, 0)


# A fixed exponent is the common case, and needs none of pow's care.
power = Elementwise("power", "x**n", lambda x, n: x**n, x=Rule("n * x**(n - 1)", _power_rule))


def _base_rule(g: Value, out: Value, a: Value, b: Value) -> Value:
    # Step round 0·∞ only where it arises: elsewhere on b = 0, this slope still varies with b.
    return g * (b * pow(a, where((b == 0) & ~isfinite(1 / a), 0, b - 1)))


def _exponent_rule(g: Value, out: Value, a: Value, b: Value) -> Value:
    return g * (out * log(where((a == 0) & (b >= 0), 1, a)))  # 0ᵇ is flat in b


pow = Elementwise(
    "pow",
    "a**b",
    operator.pow,
    a=Rule("b * a**(b - 1)", _base_rule),
    b=Rule("out * log(a)", _exponent_rule),
)

ldexp: Op = Elementwise(
    "ldexp", "x * 2**e", np.ldexp, x=Rule("2.0**e", lambda g, out, x, e: ldexp(g, e)), e=None
)


def _weigh(w: Array, x: Array) -> Array:
    return w * np.where(np.isfinite(x) | (w != 0), x, 0)


# A product in which a weight of 0 wins, even against an infinity or a NaN: a masked class.
weigh: Op = Elementwise(
    "weigh",
    "w * x",
    _weigh,
    w=Rule("x", lambda g, out, w, x: weigh(g, where(isfinite(x) | (w != 0), x, 0))),
    x=Rule("w", lambda g, out, w, x: weigh(w, g)),
)
