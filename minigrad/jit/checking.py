"""check=True: making a call both ways from the same start, and comparing all that each did."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from minigrad.autograd import trees
from minigrad.engine import state
from minigrad.engine.tensor import Tensor
from minigrad.jit.capture.launcher import STALE
from minigrad.jit.capture.rehearsal import Call
from minigrad.jit.capture.surroundings.modules import Attributes
from minigrad.jit.capture.surroundings.watches import Contents, Entries
from minigrad.jit.trace import Trace
from minigrad.ops.random import default_stream

ROUNDING = 1000  # units in the last place of an array's largest entry


def checked(trace: Trace, compiled: Callable[[], Any], call: Call, name: str) -> Any:
    """The plain function's result. If the compiled one differs, it raises and changes nothing."""
    fn, args, kwargs = call
    given = [*trees.paths(args, "args"), *trees.paths(kwargs, "kwargs")]
    undo = _undoing(trace, given)
    if (result := compiled()) is STALE:
        return STALE
    ours = dict(_outcome(result, trace, given))
    undo()
    result = fn(*args, **kwargs)
    plain = dict(_outcome(result, trace, given))
    for place in plain | ours:
        if difference := _difference(ours.get(place), plain.get(place)):
            undo()
            raise RuntimeError(f"compiled, {name} gives another {place}: {difference}")
    return result


def _tensors(trace: Trace, given: list[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    """All that a call may change, which modules may hold under new names afterwards."""
    held = (pair for m in trace.modules for pair in trees.paths(vars(m), type(m).__name__))
    for name, x in [*given, *trace.tensors, *held]:
        if isinstance(x, Tensor | np.ndarray):
            yield name, x
        if isinstance(x, Tensor) and x.grad is not None:
            yield f"{name}.grad", x.grad


def _undoing(trace: Trace, given: list[tuple[str, Any]]) -> Callable[[], None]:
    values = [x for _, x in _tensors(trace, given)]
    tensors = [(x, state.state_of(x)) for x in values if isinstance(x, Tensor)]
    streams = {
        stream: stream.rng.bit_generator.state for stream in {default_stream, *trace.streams}
    }
    watches = [
        *(Entries("", x) for _, x in given if isinstance(x, np.ndarray)),
        *(Attributes("", module, ()) for module in trace.modules),
        *(Contents("", optimizer._state) for optimizer in trace.optimizers),
    ]

    def undo() -> None:
        for tensor, before in tensors:
            state.restore(tensor, before)
        for stream, before in streams.items():
            stream.rng.bit_generator.state = before
        for watch in (watch for watch in watches if not watch.holds()):
            watch.restore()

    return undo


def _outcome(result: Any, trace: Trace, given: list[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    # The state of a user's own optimizer is in tensors, which are among the trace's.
    states = [
        [s for s in x._state.values() if s] for x in trace.optimizers if hasattr(x, "_update")
    ]
    draws = [repr(stream.rng.bit_generator.state) for stream in (default_stream, *trace.streams)]
    counts: dict[str, int] = {}
    for name, x in [
        *trees.paths(result, "result"),
        *_tensors(trace, given),
        *trees.paths(states, "optimizer state "),
        ("random state", draws),
    ]:
        counts[name] = counts.get(name, 0) + 1  # two layers may both have a `weight`
        value = np.array(state.array_of(x) if isinstance(x, Tensor) else x) if _is_array(x) else x
        yield (name if counts[name] == 1 else f"{name} (number {counts[name]})"), value


def _is_array(x: Any) -> bool:
    return isinstance(x, Tensor | np.ndarray | np.generic | float)


@np.errstate(all="ignore")
def _difference(ours: Any, plain: Any) -> str | None:
    if not (_is_array(ours) and _is_array(plain)):
        is_same = type(ours) is type(plain) and ours == plain
        return None if is_same else f"{ours!r}, where the plain function gives {plain!r}"
    if (ours.shape, ours.dtype) != (plain.shape, plain.dtype):
        theirs = f"{plain.dtype} of shape {plain.shape}"
        return f"{ours.dtype} of shape {ours.shape}, where the plain function gives {theirs}"
    wrong = ours != plain
    if plain.dtype.kind == "f":
        largest = np.max(abs(plain), initial=0, where=np.isfinite(plain))
        allowed = min(ROUNDING * np.finfo(plain.dtype).eps, 0.01) * largest
        wrong = ~np.isclose(ours, plain, 0, allowed, equal_nan=True)
    if not wrong.any():
        return None
    place = tuple(map(int, np.argwhere(wrong)[0]))
    at = f" at entry {list(place)}" if place else ""
    return f"{ours[place]}{at}, where the plain function gives {plain[place]}"
