"""Which code has no state of its own, and which objects we can see into."""

import collections
import datetime
import decimal
import functools
import operator
import os
import re
import sys
import types
from typing import Any

import numpy as np

from minigrad.inspecting import fields_of

STANDARD_LIBRARY = os.path.dirname(os.__file__)
# Like minigrad and NumPy, these compute from their arguments alone. All other code is watched.
STATELESS = {
    "abc", "bisect", "builtins", "cmath", "collections", "collections_abc",
    "contextlib", "copy", "copyreg", "dataclasses", "enum", "fractions", "functools", "heapq",
    "inspect", "itertools", "json", "math", "numbers", "operator", "re", "reprlib", "statistics",
    "string", "textwrap", "types", "typing", "warnings",
}  # fmt: skip
STATEFUL_FUNCTIONS = (open, input, globals, eval, exec, breakpoint, np.load, np.loadtxt)
IMMUTABLE = (
    type(None), int, float, complex, str, bytes, range, slice, type(...), type(NotImplemented),
    np.number, np.bool_, np.dtype, np.ufunc, re.Pattern, decimal.Decimal, datetime.date,
    datetime.timedelta, types.CodeType, types.GenericAlias, types.UnionType,
    types.MemberDescriptorType, types.GetSetDescriptorType, types.MethodDescriptorType,
    types.WrapperDescriptorType, types.ClassMethodDescriptorType,
    type(collections.namedtuple("Pair", "a").a),  # type: ignore[attr-defined]
)  # fmt: skip
CONTAINERS = (list, dict, set, collections.deque, tuple, frozenset, types.MappingProxyType)
# They only hold other objects, for good.
WRAPPERS: Any = (
    types.MethodType, types.MethodWrapperType, functools.partial, property, staticmethod,
    classmethod, operator.itemgetter, operator.attrgetter, operator.methodcaller,
    type({}.keys()), type({}.values()), type({}.items()),
)  # fmt: skip
CACHED_FUNCTION = type(functools.cache(len))
TRANSPARENT = (*IMMUTABLE, *CONTAINERS, np.ndarray, bytearray, types.SimpleNamespace)
MADE_AT_RUN_TIME, FROZEN = 1 << 9, 1 << 8  # among a type's __flags__


def is_a(x: object, kinds: Any) -> bool:
    """isinstance, for an object that may claim to be something else."""
    return issubclass(type(x), kinds)


def is_pythons_own(package: str) -> bool:
    """The user may have a module called `statistics` or `random` too."""
    file = fields_of(sys.modules.get(package)).get("__file__") or STANDARD_LIBRARY
    return (
        package in sys.stdlib_module_names
        and file.startswith((STANDARD_LIBRARY, sys.base_exec_prefix))
        and "-packages" not in file
    )


def is_stateless(module: object) -> bool:
    package = str(module).partition(".")[0]
    if package in ("minigrad", "numpy"):
        return not str(module).startswith("numpy.random")
    return package.lstrip("_") in STATELESS and is_pythons_own(package)


def is_written_in_c(kind: type) -> bool:
    has_own_layout = isinstance(vars(kind).get("__new__"), types.BuiltinFunctionType)
    return kind.__flags__ & (MADE_AT_RUN_TIME | FROZEN) != MADE_AT_RUN_TIME or has_own_layout


def hides_state(x: object) -> bool:
    """Whether x has state that is in no attribute, as an iterator, a file or a generator has."""
    if is_a(x, type):  # such as datetime, whose `now` is the clock
        bases: Any = x.__mro__  # type: ignore[attr-defined]
        return any(is_written_in_c(k) and not is_stateless(k.__module__) for k in bases)
    if is_a(x, (types.ModuleType, types.FunctionType, CACHED_FUNCTION, *WRAPPERS)):
        return any(x is function for function in STATEFUL_FUNCTIONS)
    if is_a(x, np.ndarray):
        return x.dtype.hasobject  # type: ignore[attr-defined]
    if is_a(x, TRANSPARENT) or not any(map(is_written_in_c, type(x).__mro__[:-1])):
        return False
    if not callable(x) or any(x is function for function in STATEFUL_FUNCTIONS):
        return True
    is_a_method = not is_a(getattr(x, "__self__", None), (type(None), types.ModuleType))
    return not (is_a_method or is_stateless(getattr(x, "__module__", None)))


def can_read_any_attribute(x: object) -> bool:
    getters = operator.attrgetter, operator.methodcaller
    functions = getattr, hasattr, setattr, delattr, vars, dir, *getters
    x = x.func if type(x) is functools.partial else x
    return is_a(x, getters) or any(x is function for function in functions)
