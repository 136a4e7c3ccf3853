"""What the traced function gets for its arguments, and the checks that later ones are alike."""

import itertools
from collections import OrderedDict, defaultdict
from collections.abc import Sequence
from types import MethodType
from typing import Any

import numpy as np

from minigrad.autograd.tape import Attached
from minigrad.engine import state
from minigrad.engine.dtypes import own_array
from minigrad.engine.tensor import Tensor, wrap
from minigrad.inspecting import fields_of
from minigrad.jit.capture.launcher import Launcher, Uncompilable
from minigrad.jit.capture.stand_ins import StandIn
from minigrad.jit.capture.surroundings.reach import Surroundings
from minigrad.jit.capture.surroundings.watches import check_same, items_of
from minigrad.jit.capture.tensors import Tensors

COMPARED_BY_VALUE = (bytes, slice, range, frozenset, np.generic, np.dtype, MethodType)
MOST_PAIRS = 4  # arguments, beyond which it is quicker to count their ids than to compare them


class Arguments:
    """`shared` has the ids of those that the function also reaches some other way."""

    def __init__(
        self, tensors: Tensors, around: Surroundings, code: Launcher, shared: set[int]
    ) -> None:
        self.tensors, self.around, self.code, self._shared = tensors, around, code, shared
        self._replaced: dict[int, tuple[str, Any]] = {}  # with its variable, and what replaces it
        self._containers: list[tuple[Any, list[Any]]] = []

    def all(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], names: Sequence[str]
    ) -> tuple[list[Any], dict[str, Any]]:
        code, names = self.code, [*names, *["x"] * len(args)]
        code.check(f"len(args) == {len(args)}")
        code.check(f"list(kwargs) == {code.bound(list(kwargs))}" if kwargs else "not kwargs")
        positional = [self.one(x, f"args[{k}]", names[k]) for k, x in enumerate(args)]
        named = {key: self.one(x, f"kwargs[{code.bound(key)}]", key) for key, x in kwargs.items()}
        self._given = list(self._containers)  # any that come later are a module's own
        return positional, named

    def one(self, x: Any, fetch: str, name: str) -> Any:
        """What takes the place of the argument x, which the code `fetch` gives."""
        code, local = self.code, self.code.space.new("argument")
        if id(x) in self._replaced:  # as in f(x, x)
            code.check(f"{fetch} is {self._replaced[id(x)][0]}")
            return self._replaced[id(x)][1]
        if id(x) in self._shared:  # nothing else can take its place
            code.check(f"{fetch} is {code.bound(x)}")
            self.around.open(name, x)
            return x
        code.check(f"type({local} := {fetch}) is {code.bound(type(x))}")
        new: Any
        if isinstance(x, dict | list | tuple):
            new = self._container(x, local, name)
        elif type(x) in (Tensor, Attached):  # not a Parameter, which is known by its identity
            new = self._input(_private_copy(x), local, name, is_array=False)
        elif isinstance(x, np.ndarray | np.floating) and x.dtype.kind in "biuf":
            if type(x) not in (np.ndarray, np.memmap) and x.ndim:
                raise Uncompilable(f"is given {name}, a {type(x).__name__}")
            tensor = self._input(wrap(own_array(x)), local, name, is_array=True)
            new = StandIn(tensor, stays_an_array=True, is_scalar=isinstance(x, np.floating))
        else:
            return self._setting(x, local, name)
        if not isinstance(x, tuple | np.floating):  # for which `is` means little
            self._replaced[id(x)] = local, new
        return new

    def _container(self, x: Any, local: str, name: str) -> Any:
        """One of the same class, which holds what replaces its items."""
        code, kind = self.code, type(x)
        if fields_of(x):
            raise Uncompilable(f"is given {name}, a {kind.__name__} with attributes of its own")
        if kind.__dictoffset__:
            code.check(f"not {local}.__dict__")
        base: Any = next(k for k in (OrderedDict, dict, list, tuple) if isinstance(x, k))
        keys = list(base.keys(x)) if isinstance(x, dict) else range(base.__len__(x))
        listed = f"[*{local}] == {code.bound(keys)}"
        code.check(listed if isinstance(x, dict) else f"len({local}) == {len(x)}")
        items = []
        for k in keys:
            fetch = code.call(base.__getitem__, local, code.bound(k))  # a subclass may change []
            fetch = f"{local}[{code.bound(k)}]" if kind is base else fetch
            items.append(self.one(base.__getitem__(x, k), fetch, f"{name} {k}"))
        if base is tuple:
            return tuple.__new__(kind, items)
        new = (defaultdict if isinstance(x, defaultdict) else base).__new__(kind)
        for k, item in zip(keys, items, strict=True):
            base.append(new, item) if base is list else base.__setitem__(new, k, item)
        if isinstance(x, defaultdict):
            new.default_factory = self.one(x.default_factory, f"{local}.default_factory", name)
        self._containers.append((new, items_of(new)))
        return new

    def _input(self, tensor: Tensor, local: str, name: str, is_array: bool) -> Tensor:
        found = self.tensors.admit(tensor)
        found.argument, found.is_array, found.var.name = local, is_array, name
        return tensor

    def _setting(self, x: Any, local: str, name: str) -> Any:
        if isinstance(x, COMPARED_BY_VALUE):
            self.code.check(f"{local} == {self.code.bound(x)}")
        else:
            check_same(self.code, local, x)
        self.around.open(name, x)
        return x

    def check_identities(self) -> None:
        """The trace took the arguments to be distinct, from each other and from all else."""
        code, own = self.code, [local for local, _ in self._replaced.values()]
        if len(own) > MOST_PAIRS:
            code.check(f"len({{{', '.join(f'id({x})' for x in own)}}}) == {len(own)}")
        for a, b in itertools.combinations(own, 2) if len(own) <= MOST_PAIRS else ():
            code.check(f"{a} is not {b}")
        others = code.bound(self._others())
        for local in own:
            code.check(f"id({local}) not in {others}")

    def also_reached(self) -> set[int]:
        return self._replaced.keys() & self._others().keys()

    def _others(self) -> dict[int, Any]:
        """By their ids, which stay theirs because this keeps them alive."""
        tensors = {key: x.tensor for key, x in self.tensors.inputs.items() if not x.argument}
        return self.around.seen | tensors

    def refuse_edits(self) -> None:
        if any(list(map(id, items_of(x))) != list(map(id, then)) for x, then in self._given):
            raise RuntimeError(
                "a compiled function cannot change a list or a dict that it is given."
                " Return the new values, or update the tensors in place"
            )


def _private_copy(x: Tensor) -> Tensor:
    """A tensor like x, whose uses can be told from those of x where it is also held elsewhere."""
    twin = wrap(state.array_of(x))
    state.restore(twin, state.state_of(x)._replace(view=None))
    if x.is_leaf and x.requires_grad:
        state.set_node(twin)
    return twin
