"""What the traced function gets for its arguments, and the checks that later ones are alike."""

import dataclasses
from collections.abc import Sequence
from types import MethodType
from typing import Any

import numpy as np

from minigrad.engine import state
from minigrad.engine.dtypes import own_array
from minigrad.engine.tensor import Tensor, wrap
from minigrad.jit.capture.launcher import Launcher
from minigrad.jit.capture.stand_ins import StandIn
from minigrad.jit.capture.tensors import Tensors
from minigrad.nn.modules.module import Parameter

COMPARED_BY_VALUE = (int, str, bytes, slice, range, frozenset, np.generic, np.dtype, MethodType)


class Arguments:
    def __init__(self, tensors: Tensors, code: Launcher) -> None:
        self.tensors, self.code = tensors, code

    def all(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], names: Sequence[str]
    ) -> tuple[list[Any], dict[str, Any]]:
        code, names = self.code, [*names, *["x"] * len(args)]
        code.check(f"len(args) == {len(args)}")
        code.check(f"list(kwargs) == {code.bound(list(kwargs))}" if kwargs else "not kwargs")
        positional = [self.one(x, f"args[{k}]", names[k]) for k, x in enumerate(args)]
        return positional, {
            k: self.one(x, f"kwargs[{code.bound(k)}]", k) for k, x in kwargs.items()
        }

    def one(self, x: Any, fetch: str, name: str) -> Any:
        """What takes the place of the argument x, which the code `fetch` gives."""
        code, local = self.code, self.code.space.new("argument")
        code.check(f"type({local} := {fetch}) is {code.bound(type(x))}")
        if isinstance(x, dict):
            code.check(f"list({local}) == {code.bound(list(x))}")
            return {k: self.one(x[k], f"{local}[{code.bound(k)}]", f"{name} {k}") for k in x}
        if isinstance(x, list | tuple):
            code.check(f"len({local}) == {len(x)}")
            items = [self.one(y, f"{local}[{k}]", f"{name} {k}") for k, y in enumerate(x)]
            return getattr(x, "_make", type(x))(items)
        if isinstance(x, Tensor) and not isinstance(x, Parameter):
            return self._input(_twin(x), local, name, is_array=False)
        if isinstance(x, np.ndarray | np.floating) and x.dtype.kind in "biuf":
            return StandIn(self._input(wrap(own_array(x)), local, name, is_array=True), True)
        self._expect_setting(x, local)
        return x

    def _input(self, tensor: Tensor, local: str, name: str, is_array: bool) -> Tensor:
        found = self.tensors.admit(tensor)
        found.argument, found.is_array, found.var.name = local, is_array, name
        return tensor

    def _expect_setting(self, x: Any, local: str) -> None:
        if x.__hash__ is None and not isinstance(x, slice) and not dataclasses.is_dataclass(x):
            raise TypeError(
                f"a compiled function cannot tell when a {type(x).__name__} has changed. Pass"
                " tensors, arrays, numbers, strings, or lists, tuples and dicts of them"
            )
        same = f"{local} is {self.code.bound(x)}"
        if type(x) is float:
            same += f" or repr({local}) == '{x}'"  # −0.0 is not 0.0
        elif isinstance(x, COMPARED_BY_VALUE):
            same += f" or {local} == {self.code.bound(x)}"
        self.code.check(f"({same})")


def _twin(x: Tensor) -> Tensor:
    """A tensor like x, whose uses can be told from those of x where it is also held elsewhere."""
    twin = wrap(state.array_of(x))
    state.restore(twin, state.state_of(x)._replace(view=None))
    if x.is_leaf and x.requires_grad:
        state.set_node(twin)
    return twin
