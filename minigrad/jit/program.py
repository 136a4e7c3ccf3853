"""A traced function: a list of lines, each of which applies one op to some variables.

It holds no tensors and nothing of NumPy's code, so another back end could read it as it is.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from minigrad.ops.op import Array, Op, Shape


@dataclass(eq=False)
class Var:
    """One value. An optimizer's settings and states are no arrays, and so have no dtype."""

    shape: Shape = ()
    dtype: Any = None
    constant: Array = None  # its value, if that is the same on every call
    # The rest only helps to name it.
    name: str | None = None
    gradient_of: Var | None = None
    through: str = ""  # for a gradient, the op whose rule gave it
    state_of: Var | None = None  # for an optimizer's state, the parameter
    follows: Var | None = None  # for an updated parameter, its old value

    @classmethod
    def like(cls, value: Any) -> Var:
        return cls(getattr(value, "shape", ()), getattr(value, "dtype", None))

    @property
    def varies(self) -> bool:
        return self.constant is None

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(eq=False)
class Line:
    op: Op
    inputs: list[Var]
    params: dict[str, Any]
    outputs: list[Var]
    phase: str  # such as "forward" or "backward"


class Program(NamedTuple):
    name: str
    inputs: list[Var]
    lines: list[Line]
    results: list[Var]
