"""One thing that a trace depends on: what it was, how to check that, and how to put it back."""

import operator
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any

import numpy as np

from minigrad.jit.capture.launcher import Launcher

UNSET: Any = object()


def same(a: Any, b: Any) -> bool:
    """One object, or equal numbers or strings of one type. −0.0 is not 0.0."""
    return a is b or (type(a) is type(b) and type(a) in (int, float, str) and repr(a) == repr(b))


def check_same(code: Launcher, fetch: str, value: Any) -> None:
    known = code.bound(value)
    by_value = f" or {code.call(same, fetch, known)}" if type(value) in (int, float, str) else ""
    code.check(f"({fetch} is {known}{by_value})")


class Watch:
    def __init__(self, name: str, owner: Any, key: Any = None) -> None:
        self.name, self.owner, self.key = name, owner, key
        self.before = self.now()

    def now(self) -> Any:
        raise NotImplementedError

    def holds(self) -> bool:
        return same(self.now(), self.before)

    def restore(self) -> None:
        """Called only if it no longer holds."""

    def write(self, code: Launcher) -> None:
        code.check(code.call(self.holds))


class Item(Watch):
    """A global, or an attribute that is kept in the `__dict__` of an object or of a class."""

    def home(self) -> Any:
        return self.owner if type(self.owner) is dict else vars(self.owner)

    def now(self) -> Any:
        return self.home().get(self.key, UNSET)

    def restore(self) -> None:
        on_class = isinstance(self.owner, type)
        put, remove = (setattr, delattr) if on_class else (operator.setitem, operator.delitem)
        home: Any = self.owner if on_class else self.home()
        remove(home, self.key) if self.before is UNSET else put(home, self.key, self.before)

    def write(self, code: Launcher) -> None:
        is_fixed = type(self.owner) is dict or isinstance(self.owner, type)
        home = code.bound(self.home()) if is_fixed else f"{code.bound(self.owner)}.__dict__"
        if self.before is UNSET:
            code.check(f"{code.bound(self.key)} not in {home}")
        else:
            check_same(code, f"{home}[{code.bound(self.key)}]", self.before)


class Slot(Watch):
    """An attribute that is kept elsewhere: in `__slots__`, or as an enclosing variable."""

    def now(self) -> Any:
        try:
            return object.__getattribute__(self.owner, self.key)
        except (AttributeError, ValueError):
            return UNSET

    def restore(self) -> None:
        if self.before is UNSET:
            object.__delattr__(self.owner, self.key)
        else:
            object.__setattr__(self.owner, self.key, self.before)

    def write(self, code: Launcher) -> None:
        if self.before is UNSET:
            super().write(code)
        else:
            check_same(code, f"{code.bound(self.owner)}.{self.key}", self.before)


class Measure(Watch):
    """A length, a shape or a class, of something whose contents are not used. `key` measures it."""

    key: Callable[[Any], Any]

    def now(self) -> Any:
        return self.key(self.owner)

    def holds(self) -> bool:
        return bool(self.now() == self.before)

    def write(self, code: Launcher) -> None:
        code.check(f"{code.call(self.key, code.bound(self.owner))} == {code.bound(self.before)}")


class Contents(Watch):
    """All that is in a list, a dict, a set or a deque."""

    def now(self) -> list[Any]:
        return items_of(self.owner)

    def holds(self) -> bool:
        now, before = self.now(), self.before
        quick = map(operator.is_, now, before)
        return len(now) == len(before) and (all(quick) or all(map(same, now, before)))

    def restore(self) -> None:
        kind, half = _plain_kind(self.owner), len(self.before) // 2
        kind.clear(self.owner)
        if isinstance(self.owner, dict):
            for key, value in zip(self.before[:half], self.before[half:], strict=True):
                kind.__setitem__(self.owner, key, value)
        else:
            (kind.update if kind is set else kind.extend)(self.owner, self.before)


class Entries(Watch):
    """The numbers in an array. `before` is a bytearray, whose == is quick and makes no copy."""

    def __init__(self, name: str, owner: Any) -> None:
        self.layout = owner.shape, owner.dtype
        super().__init__(name, owner)

    def now(self) -> bytearray:
        return bytearray(np.asarray(self.owner).tobytes())

    def holds(self) -> bool:
        x = self.owner
        raw = x.data if x.flags.c_contiguous and x.dtype.kind in "biuf" else x.tobytes()
        return (x.shape, x.dtype) == self.layout and self.before == raw

    def restore(self) -> None:
        self.owner[...] = np.frombuffer(self.before, self.owner.dtype).reshape(self.owner.shape)


class Log(Measure):
    """A list that the function appends to and never reads. Like a print, that is not replayed."""

    def restore(self) -> None:
        del self.owner[self.before :]

    def write(self, code: Launcher) -> None:
        pass


def _plain_kind(container: Any) -> Any:
    """Its built-in class, whose methods no subclass has changed."""
    return next(k for k in type(container).__mro__ if k.__module__ in ("builtins", "collections"))


def items_of(container: Any) -> list[Any]:
    """A mapping's keys and then its values, or any other container's items."""
    kind = type(container)
    kind = kind if kind in (list, dict, MappingProxyType) else _plain_kind(container)
    if issubclass(kind, Mapping):
        return [*kind.keys(container), *kind.values(container)]
    return list(kind.__iter__(container))
