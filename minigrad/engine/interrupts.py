"""Ctrl-C can strike between any two steps of Python. Here nothing is left half done."""

import functools
import weakref
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any


def finish(job: Callable[[], object]) -> None:
    """Do a job that can be done twice without harm. If it is interrupted, do it again."""
    try:
        job()
    except BaseException:
        job()
        raise


class SureExit:
    """An `__exit__` that puts a variable back as it was, even if Ctrl-C stops it from running.

    No `try` can do that, as the interrupt may come before the method's first line. But `with`
    fetches `__exit__` before it enters, and drops it when the block is over, however it ends. So
    the dropping is our second chance.
    """

    def __init__(self, variable: ContextVar[Any], exit: Callable[..., None]) -> None:
        self.variable, self.exit = variable, exit

    def __get__(self, block: object, owner: type | None = None) -> Callable[..., None]:
        if block is None:
            return self.exit
        before = [self.variable.get()]

        def exit(*exception: object) -> None:
            self.exit(block)
            before.clear()  # no second chance is needed

        # The callback is made of built-in functions alone, so it cannot itself be interrupted.
        fetched: Any = functools.partial(exit)
        put_back = functools.partial(next, map(self.variable.set, before))
        fetched.when_dropped = weakref.ref(fetched, put_back)
        return fetched
