"""A function's traces, and the choice of how to run each call."""

import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from minigrad.autograd import trees
from minigrad.engine.errors import warn
from minigrad.engine.mode import mode, within_transform
from minigrad.engine.state import state_of
from minigrad.engine.tensor import Tensor
from minigrad.jit.capture.launcher import STALE, Uncompilable
from minigrad.jit.checking import checked
from minigrad.jit.trace import Trace
from minigrad.nn.modules.module import Parameter

MOST_TRACES = 16
MOST_FAILURES = 3  # traces in a row that end in trouble, before we pause for ever longer


class LastCall(NamedTuple):
    """Whether the last call ran compiled and, if not, why."""

    compiled: bool
    reason: str | None = None


COMPILED = LastCall(True)


class Cache:
    def __init__(self, fn: Callable[..., Any], name: str, check: bool) -> None:
        self.fn, self.name, self.check = fn, name, check
        self.traces: list[Trace] = []  # the last one used comes first
        self.last_call = LastCall(False, f"{name} has not been called yet")
        self._run = self._launch_checked if check else self._launch
        self._failures: list[Uncompilable] = []
        self._pause = 0  # calls to let pass before the next trace
        self._warned: set[str] = set()
        self._lock = threading.RLock()  # held while a call traces or writes

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        current = mode.get()
        if current.tracer:  # as part of another compiled function
            return self.fn(*args, **kwargs)
        try:
            if current.watcher or within_transform.get():
                raise Uncompilable("is under a transform or detect_anomaly", warns=False)
            result = self._run(self.traces, current.recording, args, kwargs)
            if result is STALE:
                with self._lock:
                    result = self._first_call(current.recording, args, kwargs)
        except Uncompilable as trouble:
            self.last_call = LastCall(False, reason := f"{self.name} {trouble.reason}")
            if trouble.warns:
                self._warn_once("uncompiled", f"{reason}, so it runs uncompiled")
        else:
            self.last_call = COMPILED
            return result
        return self.fn(*args, **kwargs)

    def _launch(self, traces: list[Trace], recording: bool, args: Any, kwargs: Any) -> Any:
        for trace in traces:
            try:
                if trace.writes:
                    with self._lock:
                        result = trace.launch(recording, args, kwargs)
                else:
                    result = trace.launch(recording, args, kwargs)
            except Exception as error:
                failure = error
                break
            if result is not STALE:
                if trace is not self.traces[0]:
                    self.traces = [trace, *(other for other in self.traces if other is not trace)]
                return result
        else:
            return STALE
        # Nothing has changed yet. A rehearsal shows whether the function would catch the error, and
        # if not, raises it from the user's own line.
        with self._lock:
            raise Trace((self.fn, args, kwargs), self.name).trouble or failure

    def _launch_checked(self, traces: list[Trace], recording: bool, args: Any, kwargs: Any) -> Any:
        with self._lock:
            for trace in traces:
                run = functools.partial(self._launch, [trace], recording, args, kwargs)
                if (result := checked(trace, run, (self.fn, args, kwargs), self.name)) is not STALE:
                    return result
        return STALE

    def _first_call(self, recording: bool, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if (result := self._run(self.traces, recording, args, kwargs)) is not STALE:
            return result  # another thread has traced it in the meantime
        _refuse_untraceable(trees.leaves((args, kwargs)))
        if self._pause:
            self._pause -= 1
            raise Uncompilable(self._failures[-1].reason, warns=False)
        changed = next((x.name for t in self.traces[:1] for x in t.watches if not x.holds()), None)
        if len(self.traces) == MOST_TRACES:
            cause = f"{changed} keeps changing" if changed else "its arguments keep changing"
            self._warn_once(
                "traces",
                f"{self.name} has been traced more than {MOST_TRACES} times, as {cause}, and that"
                " is slow. Pad inputs to a few shapes, and pass what changes as a tensor argument",
            )
        trace = Trace((self.fn, args, kwargs), self.name)
        if not trace.trouble or trace.trouble.lasts:
            self.traces = [trace, *self.traces[: MOST_TRACES - 1]]
        if trace.trouble:
            self._failures.append(trace.trouble)
            if len(self._failures) >= MOST_FAILURES:
                self._pause = 2 ** len(self._failures)
            raise Uncompilable(trace.trouble.reason, trace.trouble.warns)
        self._failures.clear()
        if (result := self._run(self.traces, recording, args, kwargs)) is STALE:
            raise Uncompilable("depends on something that changed while it was traced")
        return result

    def _warn_once(self, kind: str, message: str) -> None:
        if kind not in self._warned:
            self._warned.add(kind)
            warn(message)


def _refuse_untraceable(arguments: list[Any]) -> None:
    """These belong to one call and say nothing of the next, so they get no warning."""
    for x in arguments:
        if isinstance(x, Iterator):
            raise Uncompilable("is given an iterator, which a trace would use up", warns=False)
        is_data = isinstance(x, Tensor) and not isinstance(x, Parameter)
        if is_data and state_of(x).hooks:
            raise Uncompilable("is given a tensor with a hook", warns=False)
