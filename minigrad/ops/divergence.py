"""The KL divergence as one op. Where q is near p, its terms cancel to far below their rounding."""

import numpy as np

from minigrad.ops.exponential import loggable, xlogy
from minigrad.ops.families import REDUCTION
from minigrad.ops.logic import where
from minigrad.ops.op import Array, Op, Rule, Value
from minigrad.ops.shapes import reshape

NEAR = 0.1  # below this |v|, the series has reached float64's last digit by v¹⁷
TINY = np.finfo(np.float64).tiny


def _kl_divergence(p: Array, q: Array, axis: int) -> Array:
    dtype, p, q = p.dtype, p.astype(np.float64), q.astype(np.float64)
    # With v = (p − q)/(p + q), a term is (p − q) + (p − q)v + 2p(v³/3 + v⁵/5 + …).
    # Only the first parts cancel. They are exact, so we add them up on their own.
    v = (p - q) / np.maximum(p + q, TINY)
    near = abs(v) < NEAR
    rest = (p - q) * v + 2 * p * v**3 * np.polyval(1 / np.arange(17, 1, -2), v * v)
    normal = np.maximum(q, TINY)  # p / q itself could overflow
    far = xlogy(p, p / normal) - xlogy(p, q / normal)
    return (np.where(near, p - q, 0).sum(axis) + np.where(near, rest, far).sum(axis)).astype(dtype)


def _for_each_outcome(g: Value, axis: int) -> Value:
    at = g.ndim + 1 + axis
    return reshape(g, shape=(*g.shape[:at], 1, *g.shape[at:]))


def _p_rule(g: Value, out: Value, p: Value, q: Value, axis: int) -> Value:
    g = _for_each_outcome(g, axis)
    return xlogy(g, loggable(p, p)) - xlogy(g, loggable(p, q)) + where(p == 0, 0, g)


def _q_rule(g: Value, out: Value, p: Value, q: Value, axis: int) -> Value:
    return -_for_each_outcome(g, axis) * (p / loggable(p, q))


# The axis counts from the end, where broadcasting lines p and q up.
kl_divergence = Op(
    "kl_divergence",
    "sum(p * (log(p) - log(q)))",
    _kl_divergence,
    REDUCTION,
    note="Each outcome's probabilities appear in its own term only.",
    floats=True,
    p=Rule("g * (log(p) - log(q) + 1)", _p_rule),
    q=Rule("-g * p / q", _q_rule),
)
