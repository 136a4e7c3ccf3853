"""Making a program cheaper without changing what it computes, whatever back end runs it."""

from typing import Any

import numpy as np

from minigrad.jit.program import Line, Program, Var
from minigrad.ops import arithmetic
from minigrad.ops.families import INVERTING, RANDOM
from minigrad.ops.op import Array, Op

MOST_COMPARED = 1024  # entries; larger constants are not searched for twins


class Simplifier:
    """Takes lines one by one, and keeps those that are neither constant nor done before.

    It runs during the trace, because only a value known to be constant may be read in Python.
    """

    def __init__(self) -> None:
        self.lines: list[Line] = []
        self._seen: dict[Any, list[Var]] = {}

    def constant(self, value: Array) -> Var:
        var = Var(value.shape, value.dtype, value)
        if value.size > MOST_COMPARED:
            return var
        return self._seen.setdefault((value.dtype, value.shape, value.tobytes()), [var])[0]

    def add(self, line: Line, values: tuple[Any, ...]) -> list[Var]:
        """The variables that stand for the line's outputs, which have just been `values`."""
        if line.op not in RANDOM and not any(x.varies for x in line.inputs):
            return [self.constant(value) for value in values]
        if same := _times_one(line.op, line.inputs, line.outputs[0]):
            return [same]
        key = (line.op, *line.inputs, repr(line.params), len(values))
        if not (line.op.pure and key in self._seen):
            self._seen[key] = line.outputs
            self.lines.append(line)
        return self._seen[key]


def _times_one(op: Op, inputs: list[Var], out: Var) -> Var | None:
    """x, if this is 1 · x. Every backward pass starts with such a product."""
    for one, x in (inputs, inputs[::-1]) if op is arithmetic.mul else ():
        if not one.varies and x.shape == out.shape and np.all(one.constant == 1):
            return x
    return None


def _may_raise(line: Line) -> bool:
    """A singular matrix or an index out of range is an error, even if the result goes unused."""
    has_indices = any(
        x.varies and x.dtype is not None and x.dtype.kind == "i" for x in line.inputs[1:]
    )
    return line.phase != "backward" and (line.op in INVERTING or has_indices)


def without_dead_work(program: Program) -> Program:
    needed, kept = set(program.results), []
    for line in reversed(program.lines):
        if not line.op.pure or _may_raise(line) or not needed.isdisjoint(line.outputs):
            needed.update(line.inputs)
            kept.append(line)
    return program._replace(inputs=[x for x in program.inputs if x in needed], lines=kept[::-1])
