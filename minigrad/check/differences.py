"""The gradient of a plain function by extrapolated finite differences, each with its own error."""

import math
import time
from collections.abc import Callable

import numpy as np

from minigrad.check import tolerance
from minigrad.check.referee import Estimate
from minigrad.check.tolerance import EPS, Gradients, attempts, largest
from minigrad.ops.op import Array

STEPS = (1e-3, 1e-5, 1e-7)  # a shorter one is tried only if a kink or a sharp bend is too near
NOISE_STEPS = (4e-7, 5e-7, 6e-7, 7e-7, 8e-7, 9e-7, 1e-6, 2e-6)  # long enough for float32 to feel
MOST_ENTRIES, MOST_SECONDS = 2000, 5.0
FEWEST_ENTRIES, DIRECTIONS = 4, 3  # of an array that is too large to measure entry by entry
MARGIN = 4  # over the estimated error


class Differences:
    """`slopes` and `errors` are NaN at entries that were not measured alone."""

    def __init__(self, f: Callable[[Gradients], float], point: Gradients, few: bool = False):
        self.f, self.point, start = f, point, time.perf_counter()
        self.value = f(point)
        self.units = [np.maximum(abs(x), abs(x).mean() if x.any() else 1) for x in point]
        self.noise = self._noise()
        each_entry = (time.perf_counter() - start) / 2  # an entry takes about half as many calls
        share = min(MOST_ENTRIES, MOST_SECONDS / each_entry) / sum(x.size for x in point)
        self.slopes, self.errors = ([np.full(x.shape, np.nan) for x in point] for _ in range(2))
        self.directions: list[list[tuple[Array, Estimate]]] = [[] for _ in point]
        for j, x in enumerate(point):
            count = 0 if few else min(max(int(share * x.size), FEWEST_ENTRIES), x.size)
            for k in np.random.default_rng(j).choice(x.size, count, replace=False):
                alone, unit = np.zeros(x.shape), self.units[j].flat[k]
                alone.flat[k] = unit
                slope, error = self._along(j, alone)
                self.slopes[j].flat[k], self.errors[j].flat[k] = slope / unit, error / unit
            for k in range(DIRECTIONS if count < x.size else 0):  # each covers all the entries
                v = self.units[j] * tolerance.direction(k + 1, x.shape)
                self.directions[j].append((v, self._along(j, v)))

    def _noise(self) -> float:
        """How far rounding moves f. Over so short a step, f itself hardly bends."""

        def at(k: int, step: float) -> float:
            parts = enumerate(zip(self.point, self.units, strict=True))
            return self.f(
                [x + step * u * tolerance.direction(k, x.shape, j) for j, (x, u) in parts]
            )

        steps = enumerate(NOISE_STEPS, 1)
        bends = attempts([lambda k=k, h=h: at(k, h) + at(k, -h) - 2 * self.value for k, h in steps])
        return largest(np.array(bends)) + 4 * EPS * abs(self.value)

    def _along(self, j: int, v: Array) -> Estimate:
        best = Estimate(math.nan, math.inf)
        for h in STEPS:
            for found in attempts([lambda h=h: self._extrapolated(j, v, h)]):
                is_a_stair = found.slope == 0 and abs(best.slope) > best.error  # as float32 has
                best = found if found.error < best.error and not is_a_stair else best
            if best.error <= 1e-8 * abs(best.slope) + 20 * self.noise / h:
                break
        return best

    def _extrapolated(self, j: int, v: Array, h: float) -> Estimate:
        """A central difference is off by c·h², so two of them can cancel that (Richardson)."""
        slopes, bends = [], []
        for step in (h, h / 2, h / 4):
            above, below = (
                self.f([*self.point[:j], self.point[j] + t * v, *self.point[j + 1 :]])
                for t in (step, -step)
            )
            slopes.append((above - below) / (2 * step))
            bends.append((above + below - 2 * self.value) / (2 * step))
        coarse, fine = ((4 * slopes[k + 1] - slopes[k]) / 3 for k in (0, 1))
        kink = abs(2 * bends[2] - bends[1])  # a smooth bend halves with the step; a kink's does not
        return Estimate(fine, abs(fine - coarse) + kink + 4 * self.noise / h)

    def allowance(self, j: int) -> Array:
        return np.nan_to_num(MARGIN * self.errors[j], nan=np.inf, posinf=np.inf)

    def wrong_entries(self, j: int, hand: Array, rtol: float) -> Array:
        gap = abs(hand - self.slopes[j])
        return (gap > rtol * abs(self.slopes[j]) + self.allowance(j)) | ~np.isfinite(hand)

    def agrees(self, j: int, hand: Array, rtol: float) -> bool:
        if hand.shape != self.point[j].shape or self.wrong_entries(j, hand, rtol).any():
            return False
        return not any(
            abs(np.vdot(hand, v) - slope) > MARGIN * error + rtol * np.linalg.norm(hand * v)
            for v, (slope, error) in self.directions[j]
        )

    def is_sharp(self) -> bool:
        """Whether the errors are too small to hide a mistake, and the gradient is not all zero."""
        measured = [~np.isnan(error) for error in self.errors]
        parts = list(zip(self.slopes, self.errors, self.units, measured, strict=True))
        sizes = [largest((slope * u)[m]) for slope, _, u, m in parts]
        worst = [np.max((error * u)[m], initial=0) for _, error, u, m in parts]
        along = [estimate for directions in self.directions for _, estimate in directions]
        size = max(*sizes, *(abs(estimate.slope) for estimate in along), 0)
        return max(*worst, *(estimate.error for estimate in along), 0) < 1e-4 * size
