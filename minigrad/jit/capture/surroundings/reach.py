"""Following names to the objects that were there before the call, and watching what is used.

An object is *seen* when the code has reached it. It is *opened* when the code may use it in a way
that names no attribute: then the contents of a list or an array are watched too.
"""

import gc
import operator
import sys
from collections import defaultdict
from types import CodeType, FunctionType, MemberDescriptorType, ModuleType
from typing import Any

import numpy as np

from minigrad.engine.state import state_of
from minigrad.engine.tensor import Tensor
from minigrad.inspecting import fields_of
from minigrad.jit.capture.launcher import Uncompilable
from minigrad.jit.capture.surroundings import kinds, watches
from minigrad.jit.capture.surroundings.bytecode import ANY, LENGTH
from minigrad.jit.capture.surroundings.kinds import is_a, is_stateless
from minigrad.jit.capture.surroundings.modules import Attributes
from minigrad.jit.capture.surroundings.watches import UNSET, Watch
from minigrad.jit.capture.tensors import Tensors
from minigrad.nn.modules.module import Module
from minigrad.ops.random import Stream
from minigrad.optim.optimizer import Optimizer

MOST_WATCHED, MOST_BYTES = 10_000, 2**25  # beyond these, checking would cost more than it saves
CALLED_BY_US = ("forward", "backward", "setup_context")
MEASURES = {key: operator.attrgetter(key) for key in ("shape", "ndim", "dtype", "size", "name")}
Carried = dict[int, tuple[Module, list[str]]]


class Surroundings:
    def __init__(self, tensors: Tensors, carried: Carried) -> None:
        self._tensors, self._carried = tensors, carried
        self.seen: dict[int, tuple[str, Any]] = {}  # with the name that led to each
        self.watches: dict[tuple[int, type, Any], Watch] = {}
        self.modules: dict[int, Attributes] = {}
        self.functions: dict[CodeType, list[FunctionType]] = defaultdict(list)
        self._inside: dict[int, list[tuple[str, Any]]] = {}  # of each that has been opened
        self._exposed: dict[int, Any] = {}
        self.assigned: set[str] = set()  # the names that the code has set
        self._of_anything: set[str] = set()  # attributes, of values that we could not follow

    def is_anothers_doing(self, watch: Watch) -> bool:
        """Whether no line that ran could have set this variable, so another thread has."""
        is_named = isinstance(watch, watches.Item | watches.Slot)
        could_be_ours = {watch.name.rpartition(".")[2], ANY} & self.assigned
        return is_named and not could_be_ours and id(watch.owner) not in self._exposed

    def let_go(self) -> None:
        """Of the values that the call itself made."""
        self._exposed = {key: x for key, x in self._exposed.items() if key in self.seen}

    def is_old(self, x: Any) -> bool:
        return id(x) in self.seen or is_a(x, (type, ModuleType))

    def watch(self, kind: type[Watch], name: str, owner: Any, key: Any = None) -> Any:
        """Watch a variable or an attribute, and return what it holds now."""
        if (id(owner), kind, key) not in self.watches:
            new = self.watches[id(owner), kind, key] = kind(name, owner, key)
            self.see(name, new.before)
        return self.watches[id(owner), kind, key].now()

    def see(self, name: str, x: Any) -> None:
        if x is UNSET or id(x) in self.seen or (is_a(x, kinds.IMMUTABLE) and not fields_of(x)):
            return
        if x is sys.stdout or x is sys.stderr:  # printing is no part of a result
            return
        if kinds.hides_state(x):
            raise Uncompilable(_trouble_with(name, x))
        if len(self.seen) > MOST_WATCHED:
            raise Uncompilable(f"uses over {MOST_WATCHED:,} Python objects, such as {name}")
        self.seen[id(x)] = name, x
        self._see_class(x if is_a(x, type) else type(x))
        if _has_fields(x) and not is_a(x, (type, Tensor, FunctionType, ModuleType)):
            self._measure(name, x, type)
        if is_a(x, Tensor):
            self._tensors.admit(x)  # so that its shape is checked, even if it goes through no op
            self.open(name, state_of(x).hooks)
        elif is_a(x, Module):
            self._see_module(name, x)
        elif is_a(x, Optimizer):
            self.open(name, tuple(p for group in x._groups for p in group["params"]))
        for key in list(self._of_anything):
            self._use(name, x, key)

    def _see_class(self, kind: type) -> None:
        """Python and minigrad call these methods with no line of the user's naming them."""
        for base in (base for base in kind.__mro__ if not is_stateless(base.__module__)):
            self._measure(base.__name__, base, _attribute_count)  # one may be added later
            for key, x in vars(base).items():
                is_method = is_a(x, (FunctionType, staticmethod, classmethod))
                if key in CALLED_BY_US or (key.startswith("__") and is_method):
                    self.open(key, self.watch(watches.Item, f"{base.__name__}.{key}", base, key))

    def _see_module(self, name: str, module: Module) -> None:
        carried = self._carried.get(id(module), (module, ()))[1]
        new = Attributes(name or type(module).__name__, module, carried)
        self.watches[id(module), Attributes, None] = self.modules[id(module)] = new
        is_ours = is_stateless(type(module).__module__)  # so we do not see what its code reads
        for key, x in new.before.items():
            is_a_setting = is_ours and isinstance(x, list | tuple) and key in _settings_of(module)
            if key not in carried and (is_a_setting or callable(x) or is_a(x, Tensor)):
                self.open(key, x)

    def open(self, name: str, x: Any) -> None:
        self.see(name, x)
        if id(x) in self._inside or id(x) not in self.seen:
            return
        self._inside[id(x)] = self._within(name, x)
        if is_a(x, FunctionType):
            self.functions[x.__code__].append(x)  # running.py follows its names if it is called
        for label, inner in self._inside[id(x)]:
            self.open(label, inner)

    def _within(self, name: str, x: Any) -> list[tuple[str, Any]]:
        if is_a(x, (np.ndarray, bytearray)):
            array = x if is_a(x, np.ndarray) else np.frombuffer(x, np.uint8)
            if array.nbytes > MOST_BYTES:
                raise Uncompilable(f"uses {name}, an array too large to check; make it a tensor")
            self.watches[id(x), watches.Entries, None] = watches.Entries(name, array)
            return [(name, inner) for inner in fields_of(x).values()]  # such as a mask
        if is_a(x, kinds.CONTAINERS):
            if len(items := watches.items_of(x)) > MOST_WATCHED:
                raise Uncompilable(f"uses {name}, which has too many items to check on each call")
            if not is_a(x, (tuple, frozenset)):
                self.watches[id(x), watches.Contents, None] = watches.Contents(name, x)
            return _labelled(name, x, items)
        if is_a(x, kinds.WRAPPERS):
            held = [y for y in gc.get_referents(x) if y is not type(x) and y is not fields_of(x)]
            return [(name, y) for y in held]
        if is_a(x, kinds.CACHED_FUNCTION):  # what it has returned before, it returns with no call
            caches = [y for y in gc.get_referents(x) if type(y) is dict and y is not fields_of(x)]
            held = [*gc.get_referents(x), *(y for cache in caches for y in cache.values())]
            return [
                (name, y) for y in held if not is_a(y, (type, dict)) and not kinds.hides_state(y)
            ]
        if is_a(x, FunctionType) and is_stateless(x.__globals__.get("__name__")):
            # Ours, such as mg.grad(f) or no_grad(f). It may hold one of the user's.
            held = [watches.Slot("", cell, "cell_contents").before for cell in x.__closure__ or ()]
            return [(name, y) for y in held if callable(y)]
        if (inner := _forwarded_to(x)) is not x:
            return [(name, inner)]
        is_a_c_method = callable(x) and kinds.is_written_in_c(type(x)) and not is_a(x, type)
        return [(name, getattr(x, "__self__", None))] if is_a_c_method else []

    def attribute(self, name: str, owner: Any, key: str) -> Any:
        """Watch owner.key, and return it; or UNSET, if only running some code would give it."""
        owner, path = _forwarded_to(owner), f"{name}.{key}".lstrip(".")
        is_old, is_class = self.is_old(owner), is_a(owner, type)
        if is_old and self._needs_only_a_measure(name, owner, key):
            return None  # nothing more can be reached through it
        found = self._on_classes(owner if is_class else type(owner), key)
        if type(found) is MemberDescriptorType and not is_class and not callable(owner):
            found = self.watch(watches.Slot, path, owner, key) if is_old else UNSET
            return found if is_old else watches.Slot(path, owner, key).before
        if not is_class and (own := self._on_instance(path, owner, key)) is not UNSET:
            return own
        if found is not UNSET and not hasattr(type(found), "__get__"):
            return found
        if is_old:  # a method or a property, or nothing: who knows what its code will look at
            self.open(name, owner)
            self.open(path, fields_of(owner) if key == "__dict__" else UNSET)
        return UNSET

    def _needs_only_a_measure(self, name: str, x: Any, key: str) -> bool:
        """If the attribute needs less than all of x to be watched, watch that."""
        if key == "append" and type(x) is list:
            self._measure(name, x, len, watches.Log)
        elif key == LENGTH and is_a(x, (*kinds.CONTAINERS, np.ndarray)):
            self._measure(name, x, len)
        elif (key in MEASURES and is_a(x, np.ndarray)) or (key == "name" and is_a(x, Tensor)):
            self._measure(name, x, MEASURES[key])
        else:
            return False
        return True

    def _measure(self, name: str, x: Any, how: Any, kind: type[Watch] = watches.Measure) -> None:
        self.watches.setdefault((id(x), kind, how), kind(name, x, how))

    def _on_classes(self, kind: type, key: str) -> Any:
        """Every base class is watched, as super() may skip the first that has it."""
        found = UNSET
        for base in reversed(kind.__mro__):
            x = vars(base).get(key, UNSET)
            if key != LENGTH and not is_stateless(base.__module__):
                x = self.watch(watches.Item, f"{base.__name__}.{key}", base, key)
                self.open(key, x)
            found = found if x is UNSET else x
        return found

    def _on_instance(self, path: str, owner: Any, key: str) -> Any:
        x = fields_of(owner).get(key, UNSET)
        if module := self.modules.get(id(owner)):  # all of whose attributes are watched already
            self.see(key, UNSET if key in module.key else module.before.get(key, UNSET))
        elif is_a(owner, ModuleType) and is_stateless(fields_of(owner).get("__name__")):
            x = getattr(owner, key, UNSET) if key == "random" else x  # NumPy imports it only now
            self.see(path, x)
        elif self.is_old(owner) and hasattr(type(owner), "__dictoffset__") and _has_fields(owner):
            self.watch(watches.Item, path, owner, key)
        return x

    def use_of_anything(self, key: str) -> None:
        if key not in self._of_anything:
            self._of_anything.add(key)
            for name, x in list(self.seen.values()):
                self._use(name, x, key)

    def _use(self, name: str, x: Any, key: str) -> None:
        if not is_a(x, (FunctionType, *kinds.WRAPPERS)) and _may_have(x, key):
            found = self.attribute(name, x, key)
            self.open(f"{name}.{key}".lstrip("."), found if self.is_old(found) else UNSET)

    def expose(self, name: str, x: Any) -> None:
        """Watch all of its attributes, and theirs: code that we cannot follow may read any."""
        if id(x) in self._exposed or is_a(x, (Stream, FunctionType, *kinds.IMMUTABLE)):
            return
        self._exposed[id(x)] = x
        if not self.is_old(x):  # the call has made it, but it may hold what was there before
            items = watches.items_of(x) if is_a(x, kinds.CONTAINERS) else []
            inner = [(name, y) for y in (*items, *fields_of(x).values())]
        else:
            self.open(name, x)
            inner = self._inside.get(id(x), [])
            inner = inner + [
                (f"{name}.{k}", self.attribute(name, x, k)) for k in self._keys(name, x)
            ]
        for label, y in inner:
            if not is_a(y, ModuleType) or not is_a(x, ModuleType):  # not all that a module imports
                self.expose(label.lstrip("."), y)

    def _keys(self, name: str, x: Any) -> list[str]:
        """The names of its attributes, which are watched too."""
        if _forwarded_to(x) is not x or is_stateless(fields_of(x).get("__name__")):
            return []
        own = {} if is_a(x, type) else fields_of(x)
        if _has_fields(x) and not is_a(x, (type, Module)):
            self.watches[id(x), watches.Measure, list] = watches.Measure(name, own, list)
        bases = (x if is_a(x, type) else type(x)).__mro__
        keys = [*own, *(key for k in bases if not is_stateless(k.__module__) for key in vars(k))]
        ours = ("_groups", "_state") if is_a(x, Optimizer) else ()  # optimizers.py checks these
        return [key for key in keys if not key.startswith(("__", "_abc_")) and key not in ours]


def _trouble_with(name: str, x: Any) -> str:
    if hasattr(type(x), "__next__"):
        return f"changes {name}, which happens only when its Python runs"
    home = f"{getattr(x, '__module__', '')} {type(getattr(x, '__self__', x)).__module__}"
    if "random" in home + name:
        return f"draws from {name}, and only minigrad's random numbers can be drawn again"
    return f"uses {name}, which may give something else on each call"


def _forwarded_to(x: Any) -> Any:
    """The function or model within mg.compile(...), or else x itself."""
    is_compiled = type(x).__module__ == "minigrad.jit.compiled"
    return _forwarded_to(x.__wrapped__) if is_compiled else x


def _attribute_count(kind: type) -> int:
    return len(vars(kind))


def _has_fields(x: Any) -> bool:
    return type(x).__dictoffset__ != 0


def _may_have(x: Any, key: str) -> bool:
    """Whether x.key could be anything but a method that minigrad or Python gave it."""
    return is_a(x, (type, ModuleType)) or _has_fields(x) or not is_stateless(type(x).__module__)


def _settings_of(module: Module) -> tuple[str, ...]:
    code = getattr(type(module).__init__, "__code__", None)
    return code.co_varnames if code else ()


def _labelled(name: str, container: Any, items: list[Any]) -> list[tuple[str, Any]]:
    keys = items[: len(items) // 2] * 2 if hasattr(type(container), "keys") else range(len(items))
    return [
        (f"{name}[{k if is_a(k, (int, str)) else ''}]", x) for k, x in zip(keys, items, strict=True)
    ]
