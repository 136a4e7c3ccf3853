"""The working as slides, one for each step, which every format then prints in its own way."""

import ast
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from minigrad.engine.backward import broadcast_axes
from minigrad.notation.formulas import MOST_LISTED, Chained, Numbers, Partial, call, joined, symbol
from minigrad.teach import rules
from minigrad.teach.excerpt import Excerpt
from minigrad.teach.quantities import Quantity
from minigrad.teach.working import ARRIVAL, Share, Working

Equation: TypeAlias = tuple[ast.expr, ...]  # expressions that are all equal
Line: TypeAlias = Equation | str


class Slide(NamedTuple):
    """`box` is the value that the step works out, or works out a gradient for."""

    lines: Sequence[Line]
    title: Line = ""
    box: Quantity | None = None
    edges: Sequence[tuple[Quantity, int]] = ()  # each is a value, and which of its inputs
    completes: bool = True
    anomaly: str = ""
    inner: Sequence["Slide"] = ()  # if the step is a whole layer, the slides of its ops


def forward_slides(working: Working, excerpt: Excerpt) -> Iterator[Slide]:
    given = [box for box in excerpt.boxes if not box.op and box is not excerpt.gap]
    remarks = working.graph.remarks(x.term() for x in given)
    yield Slide([*((x.term(), Numbers(x.array)) for x in given), *remarks])
    for value in (
        [*excerpt.early, None, *excerpt.late] if excerpt.gap else excerpt.early + excerpt.late
    ):
        if value is None:
            yield Slide([excerpt.omission()], box=excerpt.gap)
        else:
            edges = [(value, i) for i in range(len(value.inputs))]
            lines = [(value.term(), value.definition(), Numbers(value.array))]
            yield Slide(lines, "", value, edges, anomaly=_anomaly(working, value, None))


def backward_slides(working: Working, excerpt: Excerpt) -> Iterator[Slide]:
    loss = working.graph.loss
    seed = (_gradient(working, loss), Numbers(working.grads[loss]))
    yield Slide([seed], box=loss, anomaly=_anomaly(working, loss, ARRIVAL))
    waiting = {value: len(shares) for value, shares in working.arrived.items()}
    boxes = set(excerpt.boxes)
    for value in reversed(working.graph.values):
        if value in excerpt.hidden[-1:]:
            yield Slide([excerpt.omission()], box=excerpt.gap)
        for share in working.sent[value]:
            x = share.receiver
            if shown := _is_shown(share, excerpt):
                yield _passing(working, share)
            waiting[x] -= 1
            if not waiting[x] and x in boxes and not (shown and _is_direct(working, x)):
                yield _gathering(working, x, excerpt)


def _is_shown(share: Share, excerpt: Excerpt) -> bool:
    return share.value in excerpt.shown and share.position < MOST_LISTED


def _is_direct(working: Working, x: Quantity) -> bool:
    """Whether x's gradient is just its one share."""
    return len(working.arrived[x]) == 1 and x not in working.hooked


@np.errstate(all="ignore")
def _passing(working: Working, share: Share) -> Slide:
    value, i, x = share.value, share.position, share.receiver
    assert value.op and value.node
    g, upstream = working.grads[value], _gradient(working, value)
    notes = [value.op.note, rules.caveat(value, i)]
    if formula := rules.slope(value, i):
        local = value.op.backward(i, np.ones_like(g), value.array, value.node.inputs, value.params)
        local = local.flat[0] if local.size and (local == local.flat[0]).all() else local
        forms = [_chained(upstream, formula), _chained(Numbers(g, True), Numbers(local, True))]
    else:
        forms = [rules.pulled_back(value, i, term) for term in (upstream, Numbers(g, True))]
        if sum(isinstance(part, Numbers) for part in ast.walk(forms[1])) > 1:
            forms.pop()
    if share.array.shape != x.array.shape:
        axes = broadcast_axes(x.array.shape, share.array.shape)
        forms = [rules.summed(form, share.array.shape, x.array.shape) for form in forms]
        which = f"axis {axes[0]}" if len(axes) == 1 else f"axes {axes}"
        notes.append(
            f"{x.name} was broadcast from shape {x.array.shape} to {share.array.shape},"
            f" so its gradient is summed over {which}."
        )
    direct = _is_direct(working, x)
    role = f"input {i + 1}" if value.inputs.count(x) > 1 else ""  # as in x·x
    gradient = _gradient(working, x, None if direct else value, role)
    equation = (gradient, *forms, Numbers(share.received))
    title = (value.term(), value.definition())
    anomaly = _anomaly(working, value, i) or (_anomaly(working, x, ARRIVAL) if direct else "")
    return Slide([equation, *filter(None, notes)], title, x, [(value, i)], direct, anomaly)


@np.errstate(all="ignore")
def _gathering(working: Working, x: Quantity, excerpt: Excerpt) -> Slide:
    shares, total = working.arrived[x], Numbers(working.grads[x])
    shown = [share for share in shares if _is_shown(share, excerpt)]
    edges = [(share.value, share.position) for share in shown]
    anomaly = _anomaly(working, x, ARRIVAL)
    if _is_direct(working, x):
        title = "From the ops that are left out:"
        return Slide([(_gradient(working, x), total)], title, x, anomaly=anomaly)
    terms: list[ast.expr] = [Numbers(share.received, True) for share in shown]
    title = f"{x.name} is used {len(shares):,} times, so its paths add"
    if others := [share.received for share in shares if not _is_shown(share, excerpt)]:
        terms.append(Numbers(sum(others)))
        title += f" (the last term is the {len(others):,} that are left out)"
    added = joined(terms, ast.Add())
    if x in working.hooked:
        title = f"{x.name} has a hook, which may change its gradient"
        added = call("hook", added)
    equation = (_gradient(working, x), *([added] if len(terms) <= 50 else []), total)
    return Slide([equation], f"{title}:", x, edges, anomaly=anomaly)


def _gradient(
    working: Working, x: Quantity, via: Quantity | None = None, role: str = ""
) -> ast.expr:
    return Partial(
        symbol(working.graph.loss.name), x.term(), via.term() if via else None, role=role
    )


def _chained(upstream: ast.expr, local: ast.expr) -> ast.expr:
    return ast.BinOp(upstream, Chained(), local)


def _anomaly(working: Working, value: Quantity, position: int | None) -> str:
    found = working.anomaly
    return found.message if found and found[:2] == (value, position) else ""
