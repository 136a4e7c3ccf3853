"""Stopping algebra that runs away. How long SymPy will take cannot be told beforehand."""

import inspect
import sys
import time
from collections.abc import Callable
from types import FrameType
from typing import TypeVar

from minigrad.inspecting import collector_paused

T = TypeVar("T")


class _TimeIsUp(BaseException):
    """Not an Exception, which SymPy might catch and carry on."""


def before(deadline: float, work: Callable[[], T]) -> T:
    """work(), or NotImplementedError. Unlike an alarm signal, a trace works in any thread."""
    debugger = sys.gettrace()

    def on_each_call(frame: FrameType, *_: object) -> None:
        # A generator may be closing. Python would ignore an error there, and stop calling us.
        if time.monotonic() > deadline and not frame.f_code.co_flags & inspect.CO_GENERATOR:
            raise _TimeIsUp

    with collector_paused():  # an error in a `__del__` would be ignored too
        sys.settrace(on_each_call)
        try:
            return work()
        except _TimeIsUp:
            raise NotImplementedError(
                "derive ran out of time while simplifying. Name more of the values on the"
                " way, or derive the gradient of a later value"
            ) from None
        finally:
            sys.settrace(debugger)
