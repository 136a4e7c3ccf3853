"""Timing contenders against each other on a machine whose speed drifts."""

import statistics
import time
from collections.abc import Callable

Step = Callable[[], object]


def seconds_per_call(step: Step, calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        step()
    return (time.perf_counter() - start) / calls


def interleaved(
    steps: dict[str, Step], rounds: int = 31, turn: float = 0.05
) -> dict[str, list[float]]:
    """Seconds per call, for each round. The contenders take turns of about `turn` seconds."""
    calls = {name: max(1, int(turn / seconds_per_call(step, 5))) for name, step in steps.items()}
    times: dict[str, list[float]] = {name: [] for name in steps}
    for _ in range(rounds):
        for name, step in steps.items():
            times[name].append(seconds_per_call(step, calls[name]))
    return times


def speedup(ours: list[float], theirs: list[float]) -> tuple[float, float, float]:
    """The median of the rounds' ratios, then its lower and upper quartiles."""
    low, median, high = statistics.quantiles([b / a for a, b in zip(ours, theirs, strict=True)])
    return median, low, high
