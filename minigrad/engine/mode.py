"""Whether ops are recorded, and who is watching. Each thread and asyncio task has its own."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Generator
from contextvars import ContextVar
from typing import Any, TypeVar, overload

Function = TypeVar("Function", bound=Callable[..., Any])


# Whether to record; the Watcher, if there is one; and the mode to go back to.
mode: ContextVar[tuple[bool, Any, Any]] = ContextVar("mode", default=(True, None, None))
# Whether we are inside a function that mg.grad or the like is differentiating.
within_transform = ContextVar("within_transform", default=False)


class Block:
    """A `with` block, or a decorator, that changes the mode."""

    def __enter__(self) -> None:
        raise NotImplementedError

    def __exit__(self, *exception: object) -> None:
        mode.set(mode.get()[2])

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

    def __enter__(self) -> None:
        outer = mode.get()
        mode.set((self.recording, outer[1], outer))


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
    return mode.get()[0]
