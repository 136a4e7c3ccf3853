"""Whether ops are recorded, and who is watching. Each thread and asyncio task has its own."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Generator
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TypeVar, overload

from minigrad.engine.interrupts import SureExit

if TYPE_CHECKING:
    from minigrad.engine.tracing import Tracing
    from minigrad.engine.watching import Watcher

Function = TypeVar("Function", bound=Callable[..., Any])


class Mode:
    __slots__ = ("outer", "recording", "recording_unwatched", "tracer", "watcher")

    def __init__(
        self, recording: bool, watcher: Watcher | None, tracer: Tracing | None, outer: Any
    ) -> None:
        self.recording = recording  # false under no_grad
        self.watcher, self.tracer = watcher, tracer
        self.recording_unwatched = recording and not watcher
        self.outer = outer  # the mode to go back to


mode = ContextVar("mode", default=Mode(True, None, None, None))  # noqa: B039 (never changed)
# Inside a function that mg.grad or the like is differentiating: "arrays" or "tensors", as given.
within_transform = ContextVar("within_transform", default="")


class Block:
    """A `with` block, or a decorator, that changes the mode."""

    def within(self, outer: Mode) -> Mode:
        raise NotImplementedError

    def __enter__(self) -> None:
        mode.set(self.within(mode.get()))

    def _leave(self, *exception: object) -> None:
        mode.set(mode.get().outer)

    __exit__ = SureExit(mode, _leave)

    def __call__(self, function: Function) -> Function:
        def call(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        async def wait(*args: Any, **kwargs: Any) -> Any:
            with self:
                return await function(*args, **kwargs)

        def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            # The mode holds while the generator runs, and not while its caller does.
            steps = function(*args, **kwargs)
            resume, message = steps.send, None
            while True:
                try:
                    with self:
                        item = resume(message)
                except StopIteration as stop:
                    return stop.value
                try:
                    resume, message = steps.send, (yield item)
                except BaseException as error:
                    resume, message = steps.throw, error

        if inspect.isasyncgenfunction(function):
            raise TypeError("an async generator cannot be decorated; use a `with` block inside it")
        wrapper: Any = generate if inspect.isgeneratorfunction(function) else call
        wrapper = wait if inspect.iscoroutinefunction(function) else wrapper
        return functools.update_wrapper(wrapper, function)  # type: ignore[return-value]


class GradMode(Block):
    """Within it, recording is on or off."""

    def __init__(self, recording: bool) -> None:
        self.recording = recording

    def within(self, outer: Mode) -> Mode:
        return Mode(self.recording, outer.watcher, outer.tracer, outer)


_ON, _OFF = GradMode(True), GradMode(False)


@overload
def no_grad() -> GradMode: ...
@overload
def no_grad(function: Function, /) -> Function: ...
def no_grad(function: Any = None, /) -> Any:
    """Record nothing within this `with` block or decorated function."""
    return _OFF if function is None else _OFF(function)


@overload
def enable_grad() -> GradMode: ...
@overload
def enable_grad(function: Function, /) -> Function: ...
def enable_grad(function: Any = None, /) -> Any:
    """Record within this `with` block or decorated function, even inside `no_grad`."""
    return _ON if function is None else _ON(function)


def is_grad_enabled() -> bool:
    """Whether ops are being recorded."""
    return mode.get().recording
