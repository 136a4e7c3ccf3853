"""Timing contenders against each other on a machine whose speed drifts."""

import gc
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
    steps: dict[str, Step], rounds: int = 31, turn: float = 0.04, rest: float = 0
) -> dict[str, list[float]]:
    """Seconds per call, for each round. The contenders take turns of about `turn` seconds."""
    calls = {name: max(1, int(turn / seconds_per_call(step, 3))) for name, step in steps.items()}
    times: dict[str, list[float]] = {name: [] for name in steps}
    gc.freeze()  # so that no one pays for collections to search the libraries themselves
    for _ in range(rounds):
        for name, step in steps.items():
            gc.collect()  # nor for another's garbage
            time.sleep(rest)  # for the last contender's threads to stop spinning
            times[name].append(seconds_per_call(step, calls[name]))
    return times


def speedup(ours: list[float], theirs: list[float]) -> tuple[float, float, float]:
    """The median of the rounds' ratios, then its lower and upper quartiles."""
    low, median, high = statistics.quantiles([b / a for a, b in zip(ours, theirs, strict=True)])
    return median, low, high


def spread(ratio: tuple[float, float, float]) -> str:
    return "{:.2f}× ({:.2f}–{:.2f})".format(*ratio)
