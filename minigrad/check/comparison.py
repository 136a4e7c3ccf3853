"""Holding gradients by hand to autodiff's."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from minigrad.check import tolerance
from minigrad.check.replay import Replay
from minigrad.check.tolerance import Gradients, close, largest
from minigrad.ops.op import Array

AGREES, AT_A_KINK, DROWNED, DIFFERS = "agrees", "at a kink", "drowned", "differs"


class Comparison:
    """Autodiff's gradients, and how far from them a right answer may lie.

    The tolerances are measured only if some entry needs them.
    """

    def __init__(
        self, replay: Replay, rtol: float, nearby: Callable[[int, float], Gradients]
    ) -> None:
        self.replay, self.rtol, self.nearby = replay, rtol, nearby
        self.auto = replay.run()
        self.rng = np.random.default_rng(0)
        # For the formula's own rounding.
        self.allowance: Gradients = [np.zeros(())] * len(self.auto)

    @cached_property
    def backward_noise(self) -> Gradients:
        return tolerance.backward_noise(self.replay, self.auto, self.rng)

    @cached_property
    def kinks(self) -> tuple[Gradients, Gradients]:
        return tolerance.kinks(self.auto, self.backward_noise, self.nearby)

    @cached_property
    def noise(self) -> Gradients:
        forward = tolerance.forward_noise(self.replay, self.auto, self.rng)
        # Where a nudge crossed a kink, what it measured is no rounding.
        parts = zip(self.backward_noise, forward, *self.kinks, strict=True)
        return [backward + np.where(low < high, 0, moved) for backward, moved, low, high in parts]

    @cached_property
    def textbook(self) -> Gradients:
        return tolerance.textbook_noise(self.replay, self.auto, self.rng)

    def slack(self, j: int) -> Array:
        return self.noise[j] + tolerance.floor(self.auto[j]) + self.textbook[j] + self.allowance[j]

    def exactly(self, j: int, hand: Array) -> bool:
        return hand.shape == self.auto[j].shape and bool(close(hand, self.auto[j], self.rtol).all())

    def outcome(self, j: int, hand: Array) -> str:
        """How the hand's gradient for target j stands to autodiff's."""
        auto = self.auto[j]
        if self.exactly(j, hand):
            return AGREES
        if hand.shape != auto.shape or np.isnan(hand).any():
            return DIFFERS
        within = close(hand, auto, self.rtol, self.slack(j))
        if not within.all():
            low, high = self.kinks[0][j], self.kinks[1][j]
            between = close(hand, np.clip(hand, low, high), self.rtol, self.rtol * (high - low))
            return AT_A_KINK if (within | between).all() else DIFFERS
        # Rounding could hide much here; but it does not mirror a value that we are sure of.
        if ((abs(auto) > self.noise[j]) & close(-hand, auto, self.rtol)).any():
            return DIFFERS
        # The noise has a wide margin, so as to call nothing wrong. To be called right takes more.
        likely = largest(self.slack(j) - 0.875 * self.noise[j]) + 5e-4 * largest(auto)
        return AGREES if largest(hand - auto) <= min(likely, 0.01 * largest(auto)) else DROWNED

    def is_zero(self, j: int) -> bool:
        """Whether autodiff's gradient is nothing but rounding."""
        return bool((abs(self.auto[j]) <= self.noise[j] + tolerance.floor(self.auto[j])).all())

    def worst(self, j: int, hand: Array) -> tuple[int, ...]:
        """The entry that differs most, of those that differ too much."""
        auto = self.auto[j]
        gap = np.nan_to_num(abs(hand - auto), nan=np.inf) * (hand != auto)
        within = self.exactly(j, hand) or close(hand, auto, self.rtol, self.slack(j))
        if not np.all(within):
            gap = np.where(within, -1, gap)
        return tuple(
            map(int, np.unravel_index(np.argmax(gap if gap.any() else abs(auto)), auto.shape))
        )
