"""mg.compile, and its cache of traces."""

import functools
import inspect
from collections.abc import Callable, Iterator
from types import MethodType
from typing import Any

from minigrad.autograd import trees
from minigrad.engine.errors import describe, warn
from minigrad.engine.mode import mode, within_transform
from minigrad.engine.state import state_of
from minigrad.engine.tensor import Tensor
from minigrad.jit.capture.launcher import EAGER, STALE, Launch
from minigrad.jit.capture.rehearsal import rehearse
from minigrad.jit.capture.variables import Surroundings
from minigrad.jit.numpy_backend.source import Source
from minigrad.jit.passes import without_dead_work
from minigrad.jit.program import Program
from minigrad.nn.modules.module import Parameter

MOST_TRACES = 16


def compile(fn: Callable[..., Any]) -> "Compiled":
    """`fn`, traced on its first call and then run as plain NumPy. `.source` shows that code.

    It may be a whole training step. New shapes, dtypes, modes or non-tensor arguments trace again.
    """
    if not callable(fn):
        raise TypeError(f"compile needs a function, not {describe(fn)}")
    return Compiled(fn)


class Compiled:
    def __init__(self, fn: Callable[..., Any]) -> None:
        functools.update_wrapper(self, fn, updated=())
        self._fn, self._name = fn, getattr(fn, "__name__", type(fn).__name__)
        self._traces: list[tuple[Launch, str]] = []  # the last one used comes first
        self._has_warned = False

    @property
    def source(self) -> str:
        """The code that the last call ran."""
        if not self._traces:
            raise RuntimeError(f"{self._name} has no source until it has been called and traced")
        return self._traces[0][1]

    def __getattr__(self, name: str) -> Any:
        """A compiled model still has its `eval`, its `parameters` and the rest."""
        if self._owner(name) is self and name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._fn, name)

    def __setattr__(self, name: str, value: Any) -> None:
        """So that `model.h = None` resets the model, and not just its wrapper."""
        owner = self._owner(name)
        (object.__setattr__ if owner is self else setattr)(owner, name, value)

    def __delattr__(self, name: str) -> None:
        owner = self._owner(name)
        (object.__delattr__ if owner is self else delattr)(owner, name)

    def _owner(self, name: str) -> Any:
        """A model, or any such object, keeps its attributes. The wrapper keeps a function's."""
        if name in ("_fn", "_name", "_traces", "_has_warned") or name.startswith("__"):
            return self
        has_state = hasattr(self._fn, "__dict__") and not inspect.isroutine(self._fn)
        return self._fn if has_state else self

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_traces": []}  # they would lead a copy to the original's tensors

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        current = mode.get()
        if current.watcher or within_transform.get():  # whoever is watching needs to see each op
            return self._fn(*args, **kwargs)
        recording, traces = current.recording, self._traces
        for trace in traces:
            if (result := trace[0](recording, args, kwargs)) is not STALE:
                if trace is not traces[0]:
                    self._traces = [trace, *(other for other in traces if other is not trace)]
                break
        else:
            result = self._first_call(recording, args, kwargs)
        return self._fn(*args, **kwargs) if result is EAGER else result

    def _first_call(self, recording: bool, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if any(map(_cannot_be_traced, trees.leaves((args, kwargs)))):
            return EAGER
        trace = _trace(self._fn, self._name, args, kwargs)
        if len(self._traces) == MOST_TRACES and not self._has_warned:
            self._has_warned = True
            warn(
                f"{self._name} has been traced more than {MOST_TRACES} times, and tracing is slow."
                " Pad inputs to a few shapes, and pass numbers that change as tensor arguments"
            )
        self._traces = [trace, *self._traces[: MOST_TRACES - 1]]
        result = trace[0](recording, args, kwargs)
        return EAGER if result is STALE else result


def _cannot_be_traced(x: Any) -> bool:
    """An argument with a graph or a hook, or one that a rehearsal would use up."""
    if isinstance(x, Iterator):
        return True
    if not isinstance(x, Tensor) or isinstance(x, Parameter):
        return False
    return not x.is_leaf or bool(state_of(x).hooks)


def _trace(
    fn: Callable[..., Any], name: str, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Launch, str]:
    around = Surroundings([fn, *trees.leaves((args, kwargs))])
    tracer, code = rehearse((fn, args, kwargs), name, around)
    for variable in around.variables.values():
        if variable.is_rebound() or isinstance(variable.value, Iterator):
            warn(f"{name} changes {variable.name}, which happens only when it is traced")
        else:
            variable.write(code)
    inputs = sorted(code.inputs, key=lambda var: var.dtype is None)  # arrays first
    program = without_dead_work(Program(name, inputs, tracer.simplifier.lines, list(code.results)))
    source = Source(program)
    return code.build(source.function, program.inputs, tracer.streams), source.text
