"""How a line of a program is written in NumPy. Any op not named here is a call to its forward."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from minigrad.jit.program import Line
from minigrad.ops import (
    indexing,
    kernels,
    logic,
    piecewise,
    products,
    reductions,
    shapes,
)
from minigrad.ops.families import NEVER_A_VIEW

OPERATORS: dict[Any, tuple[str, np.ufunc]] = {
    operator.add: ("+", np.add),
    operator.sub: ("-", np.subtract),
    operator.mul: ("*", np.multiply),
    operator.truediv: ("/", np.divide),
    operator.neg: ("-", np.negative),
    operator.invert: ("~", np.invert),
    operator.and_: ("&", np.bitwise_and),
    operator.or_: ("|", np.bitwise_or),
    operator.eq: ("==", np.equal),
    operator.ne: ("!=", np.not_equal),
    operator.lt: ("<", np.less),
    operator.le: ("<=", np.less_equal),
    operator.gt: (">", np.greater),
    operator.ge: (">=", np.greater_equal),
}


def ufunc_of(line: Line) -> np.ufunc | None:
    forward: Any = line.op.forward
    return forward if isinstance(forward, np.ufunc) else OPERATORS.get(forward, ("", None))[1]


def makes_new_array(line: Line) -> bool:
    return bool(ufunc_of(line)) or line.op in NEVER_A_VIEW


def can_overwrite(line: Line) -> bool:
    return bool(ufunc_of(line)) or line.op is piecewise.relu


def takes_literals(line: Line) -> bool:
    """Whether a Python number would take the dtype of the array beside it."""
    return line.op.forward in OPERATORS or line.op is logic.where


def statement(
    line: Line, result: str, inputs: Sequence[str], bound: Callable[[Any, str], str]
) -> str:
    """`bound(thing, hint)` gives the name by which the code can reach a Python object."""
    if line.op is products.linear:
        return "{0} = {1}.dot({2}.T)\n{0} += {3}".format(result, *inputs)
    out = inputs[line.inputs.index(line.overwrites)] if line.overwrites else ""
    if out == result and line.op.forward in OPERATORS and len(inputs) == 2:
        sign = OPERATORS[line.op.forward][0]
        if sign in "+-*/" and (inputs[0] == result or sign in "+*"):
            return f"{result} {sign}= {inputs[inputs[0] == result]}"
    return f"{result} = {expression(line, inputs, out, bound)}"


def expression(line: Line, inputs: Sequence[str], out: str, bound: Callable[..., str]) -> str:
    op, params, x = line.op, line.params, inputs[0] if inputs else ""
    into = [f"out={out}"] if out else []
    if op.forward in OPERATORS and not out:
        sign = OPERATORS[op.forward][0]
        return f" {sign} ".join(inputs) if len(inputs) == 2 else sign + x
    if ufunc := ufunc_of(line):
        name = ufunc.__name__
        name = f"np.{name}" if vars(np).get(name) is ufunc else bound(ufunc, name)
        return f"{name}({', '.join([*inputs, *into])})"
    if op is products.matmul and all(var.value.ndim == 2 for var in line.inputs):
        return f"{x}.dot({inputs[1]})"  # quicker than @ on small matrices
    if op is products.matmul or op.forward is operator.matmul:
        return " @ ".join(inputs)
    first: Any = line.inputs[0].value if inputs else None
    if op is piecewise.relu and 0 < first.size <= kernels.SMALL:
        zeros = bound(kernels.zeros(first.shape, first.dtype), "zeros")
        return f"np.maximum({', '.join([x, zeros, *into])})"
    if (
        op is reductions.sum
        and params == {"axis": (0,), "keepdims": False}
        and _small_matrix(first)
    ):
        return f"{bound(kernels.ones(len(first), first.dtype.char), 'ones')}.dot({x})"
    if op is shapes.reshape:
        return f"{x}.reshape({params['shape']})"
    if op is shapes.permute:
        return f"{x}.T" if params["axes"] == (1, 0) else f"{x}.transpose({params['axes']})"
    if op is indexing.index and params["key"]:
        arrays = iter(inputs[1:])
        parts = [next(arrays) if p is indexing.ARRAY else _part(p) for p in params["key"]]
        return f"{x}[{', '.join(parts)}]"
    name = "total" if op is reductions.sum else op.name
    function = "np.where" if op is logic.where else bound(op.forward, name)
    settings = [
        f"{key}={v!r}" if _plain(v) else f"{key}={bound(v, key)}" for key, v in params.items()
    ]
    return f"{function}({', '.join([*inputs, *settings, *into])})"


def _small_matrix(x: Any) -> bool:
    return x.ndim == 2 and x.dtype.char in "fd" and len(x) <= kernels.SMALL


def _part(part: Any) -> str:
    if isinstance(part, slice):
        ends = (part.start, part.stop, part.step)
        return ":".join("" if end is None else str(end) for end in ends).removesuffix(":")
    return "..." if part is ... else repr(part)


def _plain(value: Any) -> bool:
    """Whether its repr is code for it."""
    if type(value) is tuple:
        return all(map(_plain, value))
    return type(value) in (int, bool, type(None)) or (type(value) is float and np.isfinite(value))
