"""Finite differences, with an honest bound on their own error."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from minigrad.check.tolerance import EPS, attempts
from minigrad.ops.op import Array

STEPS = (1e-3, 1e-5, 1e-7, 1e-9)
FINER = (1e-11, 1e-13)  # steps are relative, and sin(x) turns as fast at x = 1e9 as at 1


class Estimate(NamedTuple):
    slope: float
    error: float

    def contradicts(self, slope: Array) -> bool:
        return abs(slope - self.slope) > 4 * self.error + 1e-5 * abs(self.slope)

    @property
    def is_informative(self) -> bool:
        return self.error < 0.1 * abs(self.slope) or self.error == 0 or self.slope == 0


def estimate(
    along: Callable[[float], float], value: float, rounding: float, far_out: bool
) -> Estimate:
    """The slope of `along` at 0, where it is `value`, give or take `rounding`.

    A long step feels the curvature or a kink, and a short one drowns in rounding. So each step is
    given an error from all three, and the best one wins.
    """
    noise = 4 * (rounding + EPS * abs(value))
    sizes = STEPS + FINER if far_out else STEPS
    tried = attempts([lambda h=h: (h, along(h), along(-h)) for h in sizes])
    steps = [
        (
            (above - below) / (2 * h),
            abs(above + below - 2 * value) / (2 * h),
            (noise + EPS * abs(above)) / h,
        )
        for h, above, below in tried
        if np.isfinite([above, below]).all()
    ]
    best = Estimate(math.nan, math.inf)
    for k, (slope, bend, drowning) in enumerate(steps[:-1]):
        drift = max(max(abs(slope - finer) - lost, 0) for finer, _, lost in steps[k + 1 :])
        if bend + drowning + drift < best.error:
            best = Estimate(slope, bend + drowning + drift)
    return best
