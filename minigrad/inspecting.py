"""Looking at users' code and objects, without running anything else."""

import contextlib
import gc
from collections.abc import Iterator
from typing import Any


def fields_of(x: object) -> dict[str, Any]:
    """vars(x), or nothing. No `__getattr__` of the user's is run."""
    try:
        return object.__getattribute__(x, "__dict__")
    except AttributeError:
        return {}


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """For tracing: Python's garbage collector can call any object's `__del__` at any moment,
    and a trace would take that for part of the code that it follows."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_collecting:
            gc.enable()
