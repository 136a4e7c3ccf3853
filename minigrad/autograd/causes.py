"""Spotting the step that makes a NaN or an infinity, and saying why and what to do."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from minigrad.autograd.function import Custom
from minigrad.engine.graph import Node
from minigrad.notation.figures import figure
from minigrad.notation.phrases import Made, Phrases, made
from minigrad.notation.printing import text
from minigrad.ops.op import Array, Elementwise, Shape

ON_LOGITS = "use binary_cross_entropy_with_logits"
# For an op whose result can round to the edge of its range: those edges, and the cure.
SATURATING = {
    "sigmoid": ((0, 1), ON_LOGITS),
    "softmax": ((0, 1), "use log_softmax, or cross_entropy on the logits"),
    "exp": ((0,), "work with the logarithm instead, through logsumexp or log_softmax"),
    "tanh": ((-1, 1), "clamp it to just inside −1 and 1"),
}
GUARD = "guard the input and not only the result, as in f(where(ok, x, 1))"
NORM = "add a small epsilon under the root, or use norm or std, whose slope at 0 is 0"
LOOK_BACK = 3  # steps, for the one that rounded


def forward_fault(step: Made, phrases: Phrases, recorded: bool = True) -> str | None:
    """What is wrong with this step's result, if it is the first to go wrong."""
    assert step.op
    inputs, out = _inputs(step), step.out
    if out.dtype.kind != "f" or np.isfinite(out).all():
        return None
    place = _first(_new_faults(out, inputs, isinstance(step.op, Elementwise)))
    if place is None:
        return _inherited(step, phrases) if recorded and np.isnan(out).any() else None
    cause, cure = _rounding(step, place, phrases) or _forward_cause(step, place, phrases)
    return f"{cause}, so {text(phrases.expression(step))} is {_entry(out, place)}; {cure}"


def backward_fault(
    node: Node, i: int, g: Array, share: Array, phrases: Phrases, users: Sequence[Node]
) -> str | None:
    """What is wrong with input i's share of the gradient. `users` passed g to this node."""
    assert node.op
    if np.isfinite(share).all():
        return None
    each = isinstance(node.op, Elementwise)
    place = _first(_new_faults(share, [g, *_inputs(node)], each))
    if place is None:
        return None
    step, x = text(phrases.expression(node)), _operand(node, i, phrases)
    outcome = f"the gradient that {step} passes to {x} is {_entry(share, place)}"
    if isinstance(node.op, Custom):
        return f"{outcome}; mend {node.op.name}.backward"
    if not each:
        return f"{outcome}; {_general_cure(node, [g, *_inputs(node)])}"
    at = _inputs_at(node, place, phrases)
    slope = node.op.backward(i, np.ones_like(g), node.out, node.inputs, node.params)
    if np.isfinite(slope := _at(slope, share.shape, place)):
        arrived = figure(_at(g, share.shape, place))
        return f"{arrived} × {figure(slope)} overflows, so {outcome}; scale the loss or the weights"
    cause = f"the slope of {node.op.name} is {figure(slope)} where {at}"
    if _at(g, share.shape, place) == 0 and any(u.op and u.op.name == "where" for u in users):
        return (
            f"{cause}. That entry is in the unused branch of a where, which passes it the gradient"
            f" 0, but 0 × {figure(slope)} is NaN, so {outcome}; {GUARD}"
        )
    cure = NORM if node.op.name in ("sqrt", "power", "pow") else "keep the input away from there"
    return f"{cause}, so {outcome}; {cure}"


def _inputs(step: Made) -> Sequence[Array]:
    """Without the work that a fused op saved, or the result that a Function was handed."""
    return step.inputs[: len(step.sources) - isinstance(step.op, Custom)]


def _new_faults(out: Array, inputs: Sequence[Array], elementwise: bool) -> Array:
    """Where out is NaN though no input was, or infinite though every input was finite."""

    def in_some_input(test: Any) -> Array:
        found = (test(x) if elementwise else test(x).any() for x in inputs)
        return functools.reduce(np.logical_or, found, np.False_)

    infinite = np.isinf(out) & ~in_some_input(np.isinf)
    return (np.isnan(out) | infinite) & ~in_some_input(np.isnan)


def _forward_cause(step: Made, place: Shape, phrases: Phrases) -> tuple[str, str]:
    assert step.op
    op = step.op.name
    if isinstance(step.op, Custom):
        return "its own code failed on these inputs", f"mend {op}.forward"
    if not isinstance(step.op, Elementwise):
        inputs = _inputs(step)
        if op.endswith(("softmax", "cross_entropy")) and (inputs[0] == -np.inf).any():
            return "every logit of a row is −inf", "leave at least one class of each row unmasked"
        if any(x.size == 0 for x in inputs):
            return "there are no entries", "skip empty batches and selections"
        return f"{op} met a value that it cannot take", _general_cure(step, inputs)
    at = _inputs_at(step, place, phrases)
    values = [_at(x, step.out.shape, place) for x in _inputs(step)]
    first, last = values[0], values[-1]
    if not np.isfinite(values).all():
        return at, "mask with masked_fill or where, as the last step before the softmax"
    if op in ("log", "log2", "log1p", "xlogy", "sqrt") and last < -(op == "log1p"):
        return f"{at}, outside the domain of {op}", (
            f"clamp it. Even in the unused branch of a where, a NaN can reach the gradient: {GUARD}"
        )
    if op in ("log", "log2", "log1p", "xlogy"):
        return (
            at,
            f"take the loss on logits, write 0 log 0 with xlogy, or clamp it. For a where, {GUARD}",
        )
    if op in ("div", "remainder", "floor_divide") and last == 0:
        divisor = _operand(step, 1, phrases)
        return f"the divisor {divisor} is 0", f"add a small epsilon to it. For a where, {GUARD}"
    if op in ("pow", "power") and (first == 0 or np.isnan(step.out[place])):
        return f"{at}, where that power is not defined", "keep the base positive"
    overflow = f"{op} overflows {step.out.dtype} where {at}"
    if op in ("exp", "expm1"):
        return (
            overflow,
            "use sigmoid, softmax, softplus or logsumexp, or subtract the maximum first",
        )
    return overflow, "scale the inputs down, or lower the learning rate if training has diverged"


def _general_cure(step: Made, inputs: Sequence[Array]) -> str:
    if step.op and step.op.name in ("logabsdet", "inv", "solve", "cholesky"):
        return "the matrix is singular, so add a small multiple of the identity"
    if any(np.isinf(x).any() for x in inputs):
        return "an input is infinite, so mask only as the last step before the softmax"
    return "scale the inputs down, or lower the learning rate if training has diverged"


def _rounding(step: Made, place: Shape, phrases: Phrases) -> tuple[str, str] | None:
    """If a log or a division met a 0 that is only rounding, the step that rounded."""
    assert step.op
    if step.op.name not in ("log", "log2", "log1p", "xlogy", "div"):
        return None
    shape = step.out.shape
    if _at(step.inputs[-1], shape, place) != -(step.op.name == "log1p"):
        return None
    for source, earlier in _behind(step.sources[-1], step.inputs[-1], LOOK_BACK):
        assert earlier.op
        edges, cure = SATURATING.get(earlier.op.name, ((), ""))
        if (value := _at(earlier.out, shape, place)) in edges:
            at = _inputs_at(earlier, place, phrases, shape).replace(" is ", " = ")
            return (
                f"{text(phrases.operand(source, earlier.out))} rounded to {value:.1f} at {at}",
                cure,
            )
    return None


def _behind(node: Node | None, value: Array, depth: int) -> Iterator[tuple[Node | None, Made]]:
    """The last few steps that made this value, for as long as their entries line up with it."""
    step = made(node, value)
    if step and step.op and depth:
        if isinstance(step.op, Elementwise) or step.op.name in SATURATING:
            yield node, step
        if isinstance(step.op, Elementwise):
            for pair in zip(step.sources, step.inputs, strict=True):
                yield from _behind(*pair, depth - 1)


def _inherited(step: Made, phrases: Phrases) -> str | None:
    for i, x in enumerate(_inputs(step)):
        if (place := _first(np.isnan(x))) is not None:
            return (
                f"{_operand(step, i, phrases)} was already {_entry(x, place)};"
                " clean the data first, or look at the code that made it"
            )
    return None


def _inputs_at(step: Made, place: Shape, phrases: Phrases, shape: Shape | None = None) -> str:
    """For example "a is 0 and b is 2"."""
    shape = step.out.shape if shape is None else shape
    pairs = [
        (_operand(step, i, phrases), figure(_at(x, shape, place), 6))
        for i, x in enumerate(_inputs(step))
    ]
    said = [f"{name} is {value}" for name, value in pairs if name != value]
    return " and ".join(said) or f"the input is {pairs[-1][1]}"


def _operand(step: Made, i: int, phrases: Phrases) -> str:
    return text(phrases.operand(step.sources[i], step.inputs[i], 2))


def _at(x: Array, shape: Shape, place: Shape) -> float:
    return float(np.broadcast_to(x, shape)[place])


def _first(wrong: Array) -> Shape | None:
    return tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape))) if wrong.any() else None


def _entry(x: Array, place: Shape) -> str:
    return figure(x[place]) + (f" at entry {list(place)}" if place else "")
