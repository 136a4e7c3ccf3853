"""Finding a sigmoid, a softmax or a norm that was written out, so that its short rule applies.

There are too many ways to spell each of them. So we run the user's steps on random numbers, and
see whether they compute one of these.
"""

import dataclasses
import itertools
from collections.abc import Container, Iterator
from typing import Any

import numpy as np

from minigrad.ops import arithmetic, reductions
from minigrad.ops.families import REDUCTION
from minigrad.ops.op import Array, Op, Params, Rule
from minigrad.ops.sigmoids import sigmoid, softplus, tanh
from minigrad.ops.softmax import logsumexp, softmax
from minigrad.teach.quantities import Quantity

MOST_STEPS = 14  # in one idiom
FAR = 100  # from 0, where a clamp shows, but exp does not yet overflow


def _standardise(x: Array, eps: Array, axis: Any, ddof: int) -> Array:
    centred = x - x.mean(axis, keepdims=True)
    return centred / np.sqrt(x.var(axis, keepdims=True, ddof=ddof) + eps)


def _written(formula: str) -> Rule:
    return Rule(formula, NotImplemented)  # these ops are only ever read, and never recorded


standardise = Op(
    "standardise",
    "(x - mean(x)) / spread(x, eps)",
    _standardise,
    x=_written("(g - mean(g) - out * sum(g * out) / (n - ddof)) / spread(x, eps)"),
    eps=None,
)
variance = Op(
    "var",
    "sum((x - mean(x))**2) / (n - ddof)",
    np.var,
    REDUCTION,
    x=_written("2 * g * (x - mean(x)) / (n - ddof)"),
)
deviation = Op(
    "std",
    f"sqrt({variance.formula})",
    np.std,
    REDUCTION,
    x=_written("g * (x - mean(x)) / ((n - ddof) * out)"),
)
unit = Op(
    "unit",
    "x / norm(x)",
    lambda x, axis: x / reductions.norm(x, p=2, axis=axis, keepdims=True),
    x=_written("(g - out * sum(g * out)) / norm(x)"),
)


@np.errstate(all="ignore")
def as_idiom(value: Quantity, activations: Container[Quantity]) -> tuple[Quantity, list[Quantity]]:
    """The value as one step, if it is an idiom; and the values which that step passes over."""
    for x, steps in reversed(list(_regions(value))):
        constants = [c for step in steps for c in step.inputs if not c.node]
        if x.array.size < value.array.size or not x.array.size:
            continue
        if any(y in activations and not _agree(y.array, value.array, 1e-6) for y in steps[:-1]):
            continue  # 1 − q is to stay 1 − q, and not become σ(−z)
        near = np.random.default_rng(0).normal(size=x.array.shape)
        far = near + FAR * np.sign(near)
        try:
            trials = [(trial, _replayed(steps, x, trial)) for trial in (near, far, -far)]
        except (ValueError, TypeError):
            continue
        for op, others, params in _candidates(x, value, constants):
            if any(_has_a_name(c, x) and c not in others for c in constants):
                continue  # a temperature that happens to be 1 must stay in the formula
            arrays = [c.array for c in others]
            alike = all(_agree(op(a, *arrays, **params), found, 1e-9) for a, found in trials)
            if alike and _agree(op(x.array, *arrays, **params), value.array, 1e-3):
                step = dataclasses.replace(value, op=op, inputs=[x, *others], params=params)
                return step, steps[:-1]
    return value, []


def named_spread(value: Quantity, idiom: Quantity) -> Quantity | None:
    """The σ of a value that was written as (x − μ)/σ, if it or its variance has a name."""
    if value.op is not arithmetic.div:
        return None
    x, (above, below) = idiom.inputs[0].array, value.inputs
    inside = [y for step in below.inputs for y in (step, *step.inputs)]  # as in sqrt(var + eps)
    if not any(y.named and y.node and y.array.shape == below.array.shape for y in (below, *inside)):
        return None
    centred = x - x.mean(idiom.params["axis"], keepdims=True)
    return below if _agree(above.array, centred, 1e-3) else None


def _regions(value: Quantity) -> Iterator[tuple[Quantity, list[Quantity]]]:
    """Each earlier value of which this one is a function, with the two or more steps between."""
    steps, ends = list[Quantity](), {value}
    while len(steps) < MOST_STEPS and ends:
        newest = max(ends, key=lambda x: x.node.born if x.node else 0)
        if not newest.op or not newest.node:
            return
        steps.insert(0, newest)
        ends = (ends - {newest}) | {x for x in newest.inputs if x.node}
        if len(ends) == 1 and len(steps) > 1:
            yield next(iter(ends)), list(steps)


def _replayed(steps: list[Quantity], x: Quantity, array: Array) -> Array:
    arrays = {x: array}
    for step in steps:
        assert step.op
        arrays[step] = step.op(*(arrays.get(c, c.array) for c in step.inputs), **step.params)
    return arrays[steps[-1]]


def _candidates(
    x: Quantity, value: Quantity, constants: list[Quantity]
) -> Iterator[tuple[Op, list[Quantity], Params]]:
    shape = x.array.shape
    long = [k for k, n in enumerate(shape) if n > 1]
    every = [axes for n in (1, 2, 3) for axes in itertools.combinations(long, n)]
    if value.array.shape != shape:
        for axes, keepdims in itertools.product(every, (False, True)):
            yield reductions.norm, [], {"p": 2, "axis": axes, "keepdims": keepdims}
            for op, ddof in itertools.product((variance, deviation), (0, 1)):
                yield op, [], {"axis": axes, "keepdims": keepdims, "ddof": ddof}
            if len(axes) == 1:
                yield logsumexp, [], {"axis": axes[0], "keepdims": keepdims}
        return
    yield from ((op, [], {}) for op in (sigmoid, tanh, softplus))
    yield from ((softmax, [], {"axis": axis}) for axis in long)
    yield from ((unit, [], {"axis": axes}) for axes in every)
    epsilons = [Quantity(np.float64(0)), *(c for c in constants if c.array.ndim == 0)]
    for axes, eps, ddof in itertools.product(every, epsilons, (0, 1)):
        yield standardise, [eps], {"axis": axes, "ddof": ddof}


def _has_a_name(constant: Quantity, x: Quantity) -> bool:
    """A shift that was worked out from x itself, such as its maximum, has none that counts."""
    return any(c.named and c.array is not x.array for c in constant.mentions())


def _agree(a: Array, b: Array, tolerance: float) -> bool:
    return np.shape(a) == np.shape(b) and np.allclose(a, b, tolerance, tolerance / 100)
