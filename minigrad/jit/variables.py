"""The global and enclosing variables that a function reads. If one is rebound, we trace again."""

import dis
import functools
import inspect
from collections.abc import Iterator
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from minigrad.nn.modules.module import Module


class Variable(NamedTuple):
    name: str
    home: dict[str, Any] | CellType
    value: Any

    def is_rebound(self) -> bool:
        return _content(self.home, self.name) is not self.value


def variables_of(function: Any) -> list[Variable]:
    """Those of this function, and of the user's functions and models that it names."""
    found: dict[tuple[int, str], Variable] = {}
    things, seen = [function], set()
    for thing in things:  # the list grows as we walk it
        if id(thing) in seen:
            continue
        seen.add(id(thing))
        if isinstance(thing, Module):
            things += [type(module).forward for module in thing.modules()]
        elif inspect.ismethod(thing):
            things += [thing.__func__, thing.__self__]
        elif isinstance(thing, functools.partial):
            things.append(thing.func)
        elif callable(thing) and hasattr(thing, "__wrapped__"):
            things.append(thing.__wrapped__)
        elif isinstance(thing, FunctionType) and not _in_a_library(thing):
            homes: list[tuple[str, Any]] = [
                (n, thing.__globals__) for n in _globals(thing.__code__)
            ]
            homes += zip(thing.__code__.co_freevars, thing.__closure__ or (), strict=True)
            for name, home in homes:
                value = _content(home, name)
                if value is not _UNSET and not isinstance(value, ModuleType | type):
                    found[id(home), name] = Variable(name, home, value)
                    things.append(value)
    return list(found.values())


_UNSET = object()


def _content(home: dict[str, Any] | CellType, name: str) -> Any:
    try:
        return home[name] if isinstance(home, dict) else home.cell_contents
    except (KeyError, ValueError):
        return _UNSET


def _in_a_library(function: FunctionType) -> bool:
    module = function.__globals__.get("__name__", "")
    return module.startswith("minigrad.") or "site-packages" in function.__code__.co_filename


def _globals(code: CodeType) -> Iterator[str]:
    yield from (step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _globals(inner)
