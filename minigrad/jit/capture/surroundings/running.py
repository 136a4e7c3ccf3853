"""Seeing each line of the user's code just before it runs, as a debugger does."""

import sys
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

import numpy as np

from minigrad.engine.tensor import Tensor
from minigrad.inspecting import collector_paused
from minigrad.jit.capture.launcher import Uncompilable
from minigrad.jit.capture.stand_ins import StandIn
from minigrad.jit.capture.surroundings.bytecode import ANY, LENGTH, Use, uses_by_line
from minigrad.jit.capture.surroundings.kinds import (
    can_read_any_attribute,
    is_a,
    is_pythons_own,
    is_stateless,
)
from minigrad.jit.capture.surroundings.reach import Surroundings
from minigrad.jit.capture.surroundings.watches import UNSET, Item, Slot
from minigrad.nn.modules import hooks
from minigrad.nn.modules.module import Module
from minigrad.optim.optimizer import Optimizer

# What these do is no part of a result. They run during the trace alone, as a print does.
MUTED = {"importlib", "_frozen_importlib", "logging", "warnings", "_py_warnings", "linecache"}


class Running:
    def __init__(self, around: Surroundings) -> None:
        self._around = around
        self._ran: set[CodeType] = set()  # with the code of the functions that it defines
        self._prying: set[CodeType] = set()  # which computes names of attributes, as for getattr
        self._muted_by: FrameType | None = None
        self._imports: set[str] = set()
        self._trouble: BaseException | None = None

    def call(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        debugger, ours = sys.gettrace(), self._on_call
        with collector_paused():
            try:
                sys.settrace(ours)
                returned = function(*args, **kwargs)
                if sys.gettrace() is not ours:  # which is also what an error in our own code does
                    self._trouble = self._trouble or Uncompilable("starts a debugger")
            finally:
                sys.settrace(debugger)
                if self._trouble:  # the function may have caught it
                    raise self._trouble
        return returned

    def _on_call(self, frame: FrameType, event: str, _: object) -> Any:
        if self._muted_by:
            return None
        module = str(frame.f_globals.get("__name__"))
        package = module.split(".")[0]
        if (package in MUTED and is_pythons_own(package)) or _is_printing(frame):
            self._muted_by = frame
            return self._until_unmuted
        if module == hooks.__name__:  # most hooks print or keep what they see, on every call
            self._trouble = Uncompilable("uses a module that has a forward hook")
            raise self._trouble
        is_for_the_user = frame.f_back and frame.f_back.f_code in self._ran
        if is_stateless(module):
            if is_for_the_user:
                self._safely(self._hand_over, frame)
        elif is_for_the_user or not is_pythons_own(package):
            self._safely(self._enter, frame)
            return self._on_line
        return None  # what minigrad asks of Python is no concern of the trace

    def _until_unmuted(self, frame: FrameType, event: str, _: object) -> Any:
        if event == "return":
            self._muted_by = None
            self._safely(self._see_imports, frame)
        return self._until_unmuted

    def _on_line(self, frame: FrameType, event: str, returned: object) -> Any:
        if event == "line":
            self._safely(self._line, frame)
        elif event == "return" and frame.f_back and frame.f_back.f_code in self._prying:
            self._safely(lambda _: self._around.expose(frame.f_code.co_name, returned), frame)
        return self._on_line

    def _safely(self, step: Callable[[FrameType], None], frame: FrameType) -> None:
        try:
            step(frame)
        except Uncompilable as trouble:
            self._trouble = trouble
            raise

    def _enter(self, frame: FrameType) -> None:
        code, around = frame.f_code, self._around
        functions = around.functions.get(code, ())
        if set(code.co_freevars) - {"__class__"} and not functions and code not in self._ran:
            raise Uncompilable(f"calls {code.co_name}, whose enclosing variables are out of sight")
        self._ran |= {code, *(x for x in code.co_consts if isinstance(x, CodeType))}
        if any(ANY in use.attributes for uses in _uses(code).values() for use in uses):
            self._prying.add(code)
        for function in functions:
            for key in ("__code__", "__defaults__", "__kwdefaults__"):
                if getattr(function, key) is not None:
                    name = f"{code.co_name}.{key}"
                    around.open(name, around.watch(Slot, name, function, key))

    def _hand_over(self, frame: FrameType) -> None:
        """The user has called a library, whose code we do not follow."""
        for x in list(frame.f_locals.values()):
            if id(x) in self._around.seen and not is_a(x, (Tensor, Module, Optimizer, type)):
                self._around.expose(self._around.seen[id(x)][0], x)

    def _line(self, frame: FrameType) -> None:
        code = frame.f_code
        uses = _uses(code).get(frame.f_lineno, ())
        values = [self._follow(use, frame) for use in uses]
        if any(map(can_read_any_attribute, values)):
            self._prying.add(code)
        for use, x in zip(uses, values, strict=True) if code in self._prying else ():
            self._around.expose(".".join([use.variable or "", *use.attributes]), x)
        for x in (x for x in values if type(x) is StandIn):
            # isinstance takes a stand-in for an array, but these can tell that it is none.
            asking = [type, hasattr, getattr] + ([isinstance, np.isscalar] if x.is_scalar else [])
            if any(value is function for value in values for function in asking):
                raise Uncompilable("asks for the type of an array argument")

    def _follow(self, use: Use, frame: FrameType) -> Any:
        around, name = self._around, use.variable or ""
        if not use.is_read or use.is_by_name:
            around.assigned.add([name, *use.attributes][-1])
        if "__dict__" in use.attributes or "__setattr__" in use.attributes:
            around.assigned.add(ANY)
        if use.scope == "import":
            self._imports |= {name, str(frame.f_globals.get("__package__"))}
            return self._see_imports(frame)
        value = self._variable(use, frame) if use.variable else UNSET
        for key in use.attributes:
            if type(value) is StandIn:
                if use.is_by_name and key != LENGTH and not hasattr(np.ndarray, key):
                    raise Uncompilable("asks for the type of an array argument")
                return None
            if key == "name" and is_a(value, Tensor) and not around.is_old(value):
                raise Uncompilable("reads the name of a tensor that it is given")
            if value is UNSET:
                around.use_of_anything(key)
            else:
                value, name = around.attribute(name, value, key), f"{name}.{key}"
        if use.is_read and around.is_old(value):
            around.open(name, value)
        return value

    def _variable(self, use: Use, frame: FrameType) -> Any:
        code, name, around = frame.f_code, str(use.variable), self._around
        if use.scope == "global":
            if (value := around.watch(Item, name, frame.f_globals, name)) is UNSET:
                around.see(name, value := frame.f_builtins.get(name, UNSET))
            return value
        for function in around.functions.get(code, ()) if name in code.co_freevars else ():
            cells: Any = function.__closure__
            around.watch(Slot, name, cells[code.co_freevars.index(name)], "cell_contents")
        return frame.f_locals.get(name, UNSET)

    def _see_imports(self, frame: FrameType) -> None:
        """The modules that `from config import k` may mean, relative or not."""
        endings = tuple(f".{name}" for name in self._imports)
        for name, module in list(sys.modules.items()) if endings else ():
            if f".{name}".endswith(endings):
                self._around.see(name, module)


def _uses(code: CodeType) -> dict[int, list[Use]]:
    return uses_by_line(code, code.co_filename)


def _is_printing(frame: FrameType) -> bool:
    """In a notebook, stdout is written in Python."""
    if frame.f_code.co_name not in ("write", "flush"):
        return False
    return any(frame.f_locals.get("self") is stream for stream in (sys.stdout, sys.stderr))
