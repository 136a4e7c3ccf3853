"""Trying edits of the student's code, until one makes every gradient right."""

import ast
import itertools
import time
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, NamedTuple

from minigrad.check.edits import SIZES, Edit, Editor
from minigrad.check.source import Event, Function, Student, size_of
from minigrad.check.tolerance import quietly

MOST_EDITS = 20_000
PATIENCE = 20  # times the lines, or the largest value, of the formula; more is taken never to end


class Fix(NamedTuple):
    function: Function
    number: int
    line: str  # as mended
    advice: str


class Endless(BaseException):
    """It is no Exception, so that the student's own `except Exception` lets it pass."""


def find_fix(
    student: Student, suspect: Event | None, is_right: Callable[[], bool], seconds: float
) -> Fix | None:
    """`is_right` runs the student's code as it then stands."""
    deadline = time.perf_counter() + seconds
    with quietly(), student.guarding_data():
        for function, edit in itertools.islice(_in_order(student, suspect), MOST_EDITS):
            if _works(student, function, edit, is_right):
                return _described(function, edit)
            if time.perf_counter() > deadline:
                break
    return None


def _in_order(student: Student, suspect: Event | None) -> Iterator[tuple[Function, Edit]]:
    """The smallest edits first, and among those the nearest to the suspect."""
    events = {event.statement: event for event in student.events}  # the last run of each
    order = list(events)
    start = order.index(suspect.statement) if suspect else len(order)
    order = [order[k] for k in sorted(range(len(order)), key=lambda k: abs(k - start))]
    edits: dict[ast.stmt, list[Edit]] = {}
    for size, statement in itertools.product(range(SIZES), order):
        if statement not in edits:
            editor = Editor(
                events[statement]
            )  # the edit that leaves the least code is the plainest
            edits[statement] = sorted(dict.fromkeys(editor.edits()), key=editor.growth)
        yield from ((events[statement].function, x) for x in edits[statement] if x.size == size)


def _works(student: Student, function: Function, edit: Edit, is_right: Callable[[], bool]) -> bool:
    steps, most = itertools.count(1), PATIENCE * student.steps + 1000

    def count(frame: FrameType, event: str, _: Any) -> None:
        # A number that is squared in each round would soon make one line take for ever.
        step = next(steps)
        sizes = map(size_of, frame.f_locals.values()) if step % 8 == 0 else ()
        if step > most or max(sizes, default=0) > PATIENCE * student.largest + 1000:
            raise Endless

    try:
        with function.edited(edit.old, _node(edit)):
            return student.traced(is_right, count)
    except (Exception, Endless, SystemExit):
        return False


def _node(edit: Edit) -> ast.AST:
    if isinstance(edit.old, ast.stmt):
        return ast.parse(edit.new).body[0]
    statement: Any = ast.parse(f"_[{edit.new}]").body[0]  # where a slice is allowed too
    return statement.value.slice


def _described(function: Function, edit: Edit) -> Fix:
    old, (home, key) = edit.old, function.homes[edit.old]
    whole = next(x for x in reversed(function.statements) if old in set(ast.walk(x)))
    before = function.lines[old.lineno - 1].encode()[: old.col_offset].decode()
    after = function.lines[old.end_lineno - 1].encode()[old.end_col_offset :].decode()
    new = edit.new
    if isinstance(old, ast.expr):  # it needs brackets if Python would write it with them there
        home[key] = node = _node(edit)
        is_bracketed = f"({ast.unparse(node)})" in ast.unparse(whole)
        home[key] = old
        has_brackets = before.rstrip().endswith("(") and after.lstrip().startswith(")")
        new = f"({new})" if is_bracketed and not has_brackets else new
    line = (before + new + after).strip()
    shown = _smallest_telling(function, whole, old)
    if new == "pass":
        return Fix(function, old.lineno, line, f"`{function.text(old)}` should be left out")
    if shown is not old and shown.lineno == shown.end_lineno:
        start = len(before.encode()) - shown.col_offset
        text = function.text(shown).encode()
        end = start + old.end_col_offset - old.col_offset
        new = text[:start].decode() + new + text[end:].decode()
    else:
        shown = old
    return Fix(function, old.lineno, line, f"`{function.text(shown)}` should be `{new}`")


def _smallest_telling(function: Function, statement: ast.stmt, old: Any) -> Any:
    """A lone name or number says too little, so show the expression round it: `1 - Z1**2`."""
    around = [x for x in ast.walk(statement) if isinstance(x, ast.expr) and old in set(ast.walk(x))]
    short = [x for x in around if len(function.text(x)) <= 16]
    telling = [x for x in around if not isinstance(x, ast.Name | ast.Constant)]
    return (short[:1] if short and short[0] in telling else telling[-1:] or [old])[0]
