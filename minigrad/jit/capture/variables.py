"""The Python values that a function can reach by name. If one is replaced, we trace again."""

import dis
import functools
import inspect
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from types import CellType, CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from minigrad.jit.capture.launcher import Launcher
from minigrad.nn.modules.module import Module

MOST_ITEMS = 256  # a longer list or dict holds data
LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib"))
UNSET = object()


class Variable(NamedTuple):
    """A global, an enclosing variable, an attribute, or an item."""

    name: str
    home: dict[Any, Any] | list[Any] | CellType
    key: Any
    value: Any

    def is_rebound(self) -> bool:
        return _content(self.home, self.key) is not self.value

    def write(self, code: Launcher) -> None:
        home = code.bound(self.home)
        if isinstance(self.home, list):
            code.check(f"len({home}) > {self.key}")
            fetch = f"[{self.key}]"
        elif isinstance(self.home, dict):
            fetch = f".get({code.bound(self.key)})"
        else:
            fetch = ".cell_contents"
        code.check(f"{home}{fetch} is {code.bound(self.value)}")


class Surroundings:
    """A search from some functions and arguments, along the names that the user's code mentions."""

    def __init__(self, roots: Sequence[Any]) -> None:
        self.variables: dict[tuple[int, Any], Variable] = {}
        self.things = {id(root): ("", root) for root in roots}
        self._attributes = {"forward", "backward", "__call__"}
        self._read: set[FunctionType] = set()
        known = None
        while known != (known := (len(self.things), len(self._attributes))):
            for name, thing in list(self.things.values()):
                for found in self._next_to(name, thing):
                    self.things.setdefault(id(found[1]), found)

    def _next_to(self, name: str, thing: Any) -> Iterator[tuple[str, Any]]:
        if isinstance(thing, Module):  # which itself counts the edits to its attributes
            held = vars(thing).items()
            yield from ((k, x) for k, x in held if k in self._attributes or isinstance(x, Module))
            yield name, type(thing)
        elif inspect.ismethod(thing):
            yield from ((name, thing.__func__), (name, thing.__self__))
        elif isinstance(thing, functools.partial):
            yield from ((name, x) for x in (thing.func, *thing.args, *thing.keywords.values()))
        elif isinstance(thing, property):
            yield name, thing.fget
        elif isinstance(thing, tuple | list | dict) and len(thing) <= MOST_ITEMS:
            for key in thing if isinstance(thing, dict) else range(len(thing)):
                place = f"{name}[{key}]"
                is_fixed = isinstance(thing, tuple)
                yield (place, thing[key]) if is_fixed else self._note(place, thing, key)
        elif isinstance(thing, type):
            for kind in filter(_is_the_users, thing.__mro__):
                yield from ((k, x) for k, x in vars(kind).items() if k in self._attributes)
        elif isinstance(thing, FunctionType) and not _in_a_library(thing):
            yield from self._named_in(thing)
        elif callable(thing) and hasattr(thing, "__wrapped__"):
            yield name, thing.__wrapped__
        elif _is_the_users(type(thing)) or _is_a_record(thing):
            fields = getattr(thing, "__dict__", {})
            yield from (self._note(key, fields, key) for key in fields if key in self._attributes)
            yield name, type(thing)

    def _named_in(self, function: FunctionType) -> Iterator[tuple[str, Any]]:
        if function in self._read:
            return
        self._read.add(function)
        for step in _instructions(function.__code__):
            if step.opname == "LOAD_GLOBAL":
                yield self._note(step.argval, function.__globals__, step.argval)
            elif step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
                self._attributes.add(step.argval)
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            yield self._note(name, cell, None)
        yield from (("", default) for default in function.__defaults__ or ())

    def _note(self, name: str, home: Any, key: Any) -> tuple[str, Any]:
        value = _content(home, key)
        if value is not UNSET and not isinstance(value, ModuleType):
            self.variables[id(home), key] = Variable(name, home, key, value)
        return name, value


def _content(home: Any, key: Any) -> Any:
    try:
        return home.cell_contents if isinstance(home, CellType) else home[key]
    except (LookupError, ValueError):
        return UNSET


def _is_library(module: str, file: str) -> bool:
    return module.startswith("minigrad.") or module == "builtins" or file.startswith(LIBRARIES)


def _in_a_library(function: FunctionType) -> bool:
    return _is_library(function.__globals__.get("__name__", ""), function.__code__.co_filename)


def _is_the_users(kind: type) -> bool:
    file = getattr(sys.modules.get(kind.__module__), "__file__", None) or ""
    return kind.__module__ == "__main__" or not _is_library(kind.__module__, file)


def _is_a_record(thing: Any) -> bool:
    return isinstance(thing, SimpleNamespace) or type(thing).__name__ == "Namespace"  # argparse's


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _instructions(inner)
