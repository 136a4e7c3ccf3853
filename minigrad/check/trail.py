"""Holding the values that the student computes along the way to the true ones in the graph."""

import ast
import re
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from minigrad.check.replay import Replay
from minigrad.check.source import Event, root_of, targets_of
from minigrad.check.tolerance import Gradients, close, largest
from minigrad.check.wording import listed
from minigrad.engine.backward import unbroadcast
from minigrad.engine.graph import Node
from minigrad.ops.op import Array

LIKE_A_GRADIENT = re.compile(r"(self\.)?(d|g)|.*(grad|delta|err)", re.IGNORECASE)
MOST_ROWS = 64  # of a true array, which a loop over samples or steps may compute one by one


class Truths:
    """Every value in the graph, every gradient, and every share of one."""

    def __init__(self, replay: Replay | None, gradients: Gradients) -> None:
        self.known: dict[int, list[tuple[Array, bool]]] = defaultdict(list)  # by size
        self.has_a_graph = replay is not None
        for gradient in gradients:
            self._add(gradient, True)
        if replay:
            for gradient in replay.run(self._note, replay.nodes):
                self._add(gradient, True)
            for x in (x for node in replay.nodes if node.op for x in (node.out, *node.inputs)):
                self._add(x, False)

    def _note(self, node: Node, i: int, g: Array, share: Array) -> Array:
        self._add(share, True)
        self._add(unbroadcast(share, np.shape(node.inputs[i])), True)
        return share

    def _add(self, x: Array, is_gradient: bool) -> None:
        x = np.squeeze(np.asarray(x, float))
        rows = list(x) if x.ndim > 1 and len(x) <= MOST_ROWS else []
        for y in (x, *rows, *([x.T] if x.ndim > 1 else [])):
            self.known[y.size].append((y.ravel(), is_gradient))

    def judge(self, x: Array) -> str:
        """A true "gradient" or "value", a "multiple" of a gradient, "zero", or else ""."""
        x, found = x.ravel(), ""
        if not x.any():
            return "zero"  # a sum that has yet to be added to
        for true, is_gradient in self.known[x.size]:
            if close(x, true, 1e-6, 1e-9 * largest(true)).all():
                return "gradient" if is_gradient else "value"
            k = abs(true).argmax()
            if is_gradient and x.size > 2 and true[k] and not found:
                found = (
                    "multiple"
                    if close(x, true * x[k] / true[k], 1e-6, 1e-9 * largest(x)).all()
                    else ""
                )
        return found


class Trail(NamedTuple):
    """The first statement whose value is wrong, and the gradients before it that are right."""

    first_wrong: Event | None
    name: str
    right: dict[str, int]  # with the line of each
    suspect: Event | None  # where to look first: a multiple may be wrong, or may be scaled later

    def sentence(self, line: int) -> str:
        """About the mistake at this line, which a fix may have found elsewhere than we did."""
        right = [f"{name} (line {at})" for name, at in self.right.items() if at < line][-2:]
        parts = [f"{listed(right)} {'are' if len(right) > 1 else 'is'} right"] if right else []
        if self.first_wrong and self.first_wrong.statement.lineno == line:
            verb = "is the first that is not" if right else "is the first value that is wrong"
            parts.append(f"{self.name} (line {line}) {verb}")
        return re.sub("^the ", "The ", "; ".join(parts)) + "." if parts else ""


def follow(events: list[Event], truths: Truths, wrong: Gradients) -> Trail:
    """A value that matches nothing may be a harmless step on the way. So blame one only if a wrong
    gradient is made from it, nothing right is, and it is named like a gradient."""
    marks = [{name: truths.judge(x) for name, x in event.results.items()} for event in events]
    reads = _dependencies(events)
    is_right = [any(m in ("gradient", "value") for m in mark.values()) for mark in marks]
    ends = [
        k
        for k, event in enumerate(events)
        if any(np.array_equal(x, hand) for x in event.results.values() for hand in wrong)
    ]
    # A `return` hands back right and wrong together, so it excuses nothing.
    rights = [
        k
        for k, mark in enumerate(marks)
        if "gradient" in mark.values() and not isinstance(events[k].statement, ast.Return)
    ]
    excused = _behind(rights, reads, is_right)
    suspects = sorted(_behind(ends[:1], reads, is_right) | set(ends[:1]))
    right: dict[str, int] = {}
    suspect = None
    for k, (event, mark) in enumerate(zip(events, marks, strict=True)):
        names = [name for name in mark if LIKE_A_GRADIENT.match(name)]
        is_blamed = k in suspects and k not in excused and not any(mark.values())
        is_partial = isinstance(event.statement, ast.AugAssign) and k not in ends[:1]
        if names and k in suspects and k not in excused and "multiple" in mark.values():
            suspect = suspect or event
        if k in ends[:1] or (is_blamed and names and not is_partial and truths.has_a_graph):
            culprit = event if truths.has_a_graph else None  # else we know of no value before it
            return Trail(culprit, next(iter(names or mark)), right, suspect or event)
        right |= {name: event.statement.lineno for name in names if mark[name] == "gradient"}
    return Trail(None, "", right, suspect)


def _dependencies(events: list[Event]) -> list[set[int]]:
    """For each event, the earlier ones that set what it reads."""
    latest: dict[tuple[int, str], int] = {}
    reads = []
    for k, event in enumerate(events):
        nodes = (x for x in ast.walk(event.statement) if isinstance(x, ast.expr))
        names = {(event.frame, ast.unparse(x)) for x in nodes} if event.results else set()
        reads.append({latest[name] for name in names if name in latest})
        if k and isinstance(events[k - 1].statement, ast.Return):  # of a helper that it called
            reads[-1].add(k - 1)
        latest |= {(event.frame, ast.unparse(root_of(x))): k for x in targets_of(event.statement)}
    return reads


def _behind(starts: list[int], reads: list[set[int]], is_right: list[bool]) -> set[int]:
    """What these are made from, as far back as the values that are right."""
    found: set[int] = set()
    waiting = list(starts)
    while waiting:
        new = {k for k in reads[waiting.pop()] if not is_right[k]} - found
        found |= new
        waiting += new
    return found
