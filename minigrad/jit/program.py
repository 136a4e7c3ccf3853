"""A traced function: a list of lines, each of which applies one op to some variables."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from minigrad.ops import arithmetic
from minigrad.ops.op import Array, Op

MOST_COMPARED = 1024  # entries; larger constants are not searched for twins


@dataclass(eq=False)
class Var:
    """One value. Unless it is a constant, only its shape and dtype hold from call to call."""

    value: Any
    constant: bool = False
    name: str | None = None
    gradient_of: Var | None = None
    state_of: Var | None = None  # for an optimizer's state, the parameter
    follows: Var | None = None  # for an updated parameter, its old value
    through: str = ""  # for a gradient, the op whose rule gave it


@dataclass(eq=False)
class Line:
    op: Op
    inputs: list[Var]
    params: dict[str, Any]
    outputs: list[Var]
    phase: str
    overwrites: Var | None = None  # the input whose memory the result takes
    releases: list[Var] = field(default_factory=list)


class Program:
    """As lines are added, it folds constants and shares repeated work."""

    def __init__(self) -> None:
        self.lines: list[Line] = []
        self.phase = "forward"
        self._seen: dict[Any, list[Var]] = {}

    def constant(self, value: Array) -> Var:
        var = Var(value, constant=True)
        if value.size > MOST_COMPARED:
            return var
        return self._seen.setdefault((value.dtype, value.shape, value.tobytes()), [var])[0]

    def add(self, op: Op, inputs: list[Var], params: dict[str, Any], *values: Any) -> list[Var]:
        """The variables for `values`, which the op has just computed."""
        if "stream" not in params and all(x.constant for x in inputs):
            return [self.constant(value) for value in values]
        if same := _times_one(op, inputs, values[0]):
            return [same]
        key = (op, *inputs, repr(params), len(values))
        if op.pure and key in self._seen:
            return self._seen[key]
        outputs = self._seen[key] = [Var(value) for value in values]
        self.lines.append(Line(op, inputs, params, outputs, self.phase))
        return outputs


def _times_one(op: Op, inputs: list[Var], value: Array) -> Var | None:
    """x, if this is 1 · x. Every backward pass starts with such a product."""
    for one, x in (inputs, inputs[::-1]) if op is arithmetic.mul else ():
        if one.constant and x.value.shape == value.shape and np.all(one.value == 1):
            return x
    return None
