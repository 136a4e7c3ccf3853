"""Stopping algebra that runs away. How long SymPy will take cannot be told beforehand."""

import sys
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


class _TimeIsUp(BaseException):
    """Not an Exception, which SymPy might catch and carry on."""


def before(deadline: float, work: Callable[[], T]) -> T:
    """work(), or NotImplementedError. Unlike an alarm signal, a trace works in any thread."""
    debugger = sys.gettrace()

    def on_each_call(*_: object) -> None:
        if time.monotonic() > deadline:
            raise _TimeIsUp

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
