"""Warnings that point at the user's own line. It is down here so that an op can give one."""

import sys
import warnings
from types import FrameType


def is_ours(frame: FrameType) -> bool:
    if frame.f_code.co_filename.startswith("<compiled "):  # written by mg.compile
        return True
    module = frame.f_globals.get("__name__", "")
    # NumPy's frames stand between ours, wherever errstate decorates a function.
    return module.startswith(("minigrad.", "numpy.")) and module != "minigrad.__main__"


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """A warning at the user's line, however deep within minigrad we are."""
    frame, level = sys._getframe(), 1
    while frame.f_back and is_ours(frame):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
