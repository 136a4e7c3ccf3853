"""The student's own functions as syntax trees: running them line by line, and with an edit in."""

import ast
import contextlib
import copy
import gc
import linecache
import sys
import sysconfig
from collections.abc import Callable, Iterator
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from minigrad.autograd import trees
from minigrad.engine.errors import is_ours
from minigrad.inspecting import collector_paused

LIBRARIES = (sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), "<frozen")
MOST_EVENTS, MOST_ENTRIES = 20_000, 20_000_000  # that are remembered of one run


class Function:
    """One function with source. Those that are defined within it are part of its tree."""

    def __init__(self, function: FunctionType, lines: list[str], node: Any) -> None:
        self.function, self.code, self.lines = function, function.__code__, lines
        is_lambda = isinstance(node, ast.Lambda)
        body = [ast.copy_location(ast.Return(node.body), node.body)] if is_lambda else node.body
        # An edited function must have the same enclosing variables, so it mentions them all.
        free = ", ".join([*self.code.co_freevars, "_"])
        self.tree = ast.parse(f"def outer({free}):\n def edited():\n  if 0: {free[:-1]}0")
        outer: Any = self.tree.body[0]
        inner = outer.body[0]
        inner.args, inner.body = node.args, [*body, *inner.body]
        self.homes: dict[ast.AST, tuple[Any, Any]] = {}  # where each node hangs
        for parent in ast.walk(inner):
            for field, held in ast.iter_fields(parent):
                pairs = enumerate(held) if isinstance(held, list) else [(field, held)]
                home = held if isinstance(held, list) else vars(parent)
                self.homes |= {x: (home, key) for key, x in pairs if isinstance(x, ast.AST)}
        nested = (x for statement in body for x in ast.walk(statement))
        self.statements = [x for x in nested if isinstance(x, ast.stmt)]

    @contextlib.contextmanager
    def edited(self, old: ast.AST, new: ast.AST) -> Iterator[None]:
        """Within it, the function runs with the one node in the other's place."""
        home, key = self.homes[old]
        try:
            home[key] = new
            code = compile(self.tree, self.code.co_filename, "exec")
            for _ in ("outer", "edited"):
                code = [x for x in code.co_consts if isinstance(x, CodeType)][-1]
            self.function.__code__ = code
            yield
        finally:
            home[key], self.function.__code__ = old, self.code

    def text(self, node: Any) -> str:
        if node.lineno != node.end_lineno:
            return ast.unparse(node)
        return self.lines[node.lineno - 1].encode()[node.col_offset : node.end_col_offset].decode()


class Event(NamedTuple):
    """One run of one statement, with copies of the numbers that it set."""

    function: Function
    statement: ast.stmt
    frame: int
    variables: dict[str, Any]  # as they were before it
    results: dict[str, Any]
    caller: "Event | None"  # the statement that called its function


class Student:
    """One watched run of the formula."""

    def __init__(self, run: Callable[[], object]) -> None:
        self.events: list[Event] = []
        self.steps = self.largest = self._entries = 0
        self._files: set[str] = set()
        codes: dict[CodeType, None] = {}
        self.traced(run, lambda frame, event, _: codes.setdefault(frame.f_code))
        functions = [x for x in gc.get_referrers(*codes) if isinstance(x, FunctionType)]
        owners = {x.__code__: x for x in functions if x.__code__ in codes}
        self.functions = [found for x in codes if x in owners and (found := _parsed(owners[x]))]
        self._statements: dict[tuple[str, int], tuple[Function, ast.stmt]] = {}
        for function in self.functions:
            for statement in function.statements:
                self._statements[function.code.co_filename, statement.lineno] = function, statement
        self._open: dict[FrameType | None, Event] = {}
        self.traced(run, self._note)

    def traced(self, run: Callable[[], Any], look: Callable[[FrameType, str, Any], Any]) -> Any:
        """Run it, and call `look` at each line of the student's code and at each return."""

        def on_line(frame: FrameType, event: str, value: Any) -> Any:
            look(frame, event, value)
            return on_line

        def on_call(frame: FrameType, event: str, _: Any) -> Any:
            file = frame.f_code.co_filename
            if file not in self._files:
                # The formula itself may be installed; a library that it calls is not its own.
                is_first = not self._files and "-packages" in file
                if is_ours(frame) or (file.startswith(LIBRARIES) and not is_first):
                    return None
                self._files.add(file)
            return on_line

        debugger = sys.gettrace()
        with collector_paused():
            try:
                sys.settrace(on_call)
                return run()
            finally:
                sys.settrace(debugger)

    def _note(self, frame: FrameType, event: str, returned: Any) -> None:
        self.steps += 1
        self.largest = max([self.largest, *map(size_of, frame.f_locals.values())])
        found = self._statements.get((frame.f_code.co_filename, frame.f_lineno))
        last = self._open.get(frame)
        is_same = last and frame.f_lineno in range(
            last.statement.lineno, _header_end(last.statement) + 1
        )
        if last and (event == "return" or not is_same):
            self._close(self._open.pop(frame), frame, returned if event == "return" else None)
        has_room = len(self.events) < MOST_EVENTS and self._entries < MOST_ENTRIES
        is_a_part = frame.f_code.co_name in ("<listcomp>", "<genexpr>", "<dictcomp>")
        if found and event == "line" and frame not in self._open and has_room and not is_a_part:
            caller = self._open.get(frame.f_back)
            self._open[frame] = Event(*found, id(frame), dict(frame.f_locals), {}, caller)

    def _close(self, event: Event, frame: FrameType, returned: Any) -> None:
        statement, values = event.statement, {}
        for target in targets_of(statement):
            for node in dict.fromkeys([target, root_of(target)]):  # dW[i], and all of dW
                values[ast.unparse(node)] = evaluate(node, frame.f_globals, frame.f_locals)
        if isinstance(statement, ast.Return):
            values = {f"the result{path}": x for path, x in trees.paths(returned)}
        for name, x in values.items():
            if isinstance(x, float) or (isinstance(x, np.ndarray) and x.dtype.kind == "f"):
                event.results[name] = np.array(x)
                self._entries += np.size(x)
        self.events.append(event)

    @contextlib.contextmanager
    def guarding_data(self) -> Iterator[None]:
        """An edit could change what the student's code only reads: a global, or `self.X`."""
        given = (x for event in self.events for x in event.variables.values())
        outer = [x for x in given if hasattr(x, "__dict__")]  # an array argument is only a copy
        for found in self.functions:
            function = found.function
            outer += [function.__globals__.get(name) for name in found.code.co_names]
            with contextlib.suppress(ValueError):  # a variable that is not yet set
                outer += [cell.cell_contents for cell in function.__closure__ or ()]
        held = _all_within(outer)
        arrays = [x for x in held if isinstance(x, np.ndarray) and x.flags.writeable]
        containers = [(x, x.copy()) for x in held if type(x) in (dict, list)]
        try:
            for array in arrays:
                array.flags.writeable = False
            yield
        finally:
            for array in sorted(arrays, key=lambda x: x.base is not None):  # a view after its base
                array.flags.writeable = True
            for now, then in containers:
                items = (list(x.values() if type(x) is dict else x) for x in (now, then))
                if len({tuple(map(id, x)) for x in items}) > 1:
                    now.clear()
                    (now.update if type(now) is dict else now.extend)(then)


def _all_within(roots: list[Any]) -> list[Any]:
    """These, their items and their attributes, to any depth, but not into modules or code."""
    found = {id(x): x for x in roots}
    for x in (waiting := list(found.values())):
        if isinstance(x, dict | list | tuple):
            inner = list(x.values() if isinstance(x, dict) else x)
        else:
            is_data = hasattr(x, "__dict__") and not isinstance(x, ModuleType | type | FunctionType)
            inner = [vars(x)] if is_data else []
        new = {id(y): y for y in inner if id(y) not in found and len(found) < MOST_EVENTS}
        found |= new
        waiting += new.values()
    return waiting


def size_of(x: Any) -> int:
    """An array's entries, a list's items, or a whole number's bits."""
    if type(x) is int:
        return x.bit_length()
    return x.size if isinstance(x, np.ndarray) else len(x) if isinstance(x, list | tuple) else 0


def targets_of(statement: ast.stmt) -> list[ast.expr]:
    if isinstance(statement, ast.Assign):
        return [x for target in statement.targets for x in getattr(target, "elts", [target])]
    return [statement.target] if isinstance(statement, ast.AugAssign | ast.AnnAssign) else []


def root_of(target: ast.expr) -> ast.expr:
    """The array that `dW[i, j]` is a part of. `grads["W"]` is an array in its own right."""
    is_a_key = isinstance(getattr(getattr(target, "slice", None), "value", None), str)
    return root_of(target.value) if isinstance(target, ast.Subscript) and not is_a_key else target


def evaluate(node: ast.expr, outer: dict[str, Any], variables: Any) -> Any:
    """Its value with these variables, or None."""
    try:
        return eval(ast.unparse(node), outer, variables)
    except Exception:
        return None


def _header_end(statement: Any) -> int:
    body = getattr(statement, "body", None)
    return max(body[0].lineno - 1, statement.lineno) if body else statement.end_lineno


def _parsed(function: FunctionType) -> Function | None:
    code = function.__code__
    lines = linecache.getlines(code.co_filename, function.__globals__)
    try:
        tree = ast.parse("".join(lines))
    except (SyntaxError, ValueError):
        return None
    spans = [(p[0], p[2]) for p in code.co_positions() if p[0] and p[2] != p[3]]
    node: Any
    for node in reversed(list(ast.walk(tree))):  # the innermost first
        if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
            first = node.decorator_list[0].lineno if node.decorator_list else node.lineno
            if code.co_firstlineno == first:
                return Function(function, lines, copy.deepcopy(node))
        elif isinstance(node, ast.Lambda) and node.lineno == code.co_firstlineno:
            x: Any = node.body  # several may share a line
            start, end = (x.lineno, x.col_offset), (x.end_lineno, x.end_col_offset)
            if code.co_name == "<lambda>" and spans and all(start <= at <= end for at in spans):
                return Function(function, lines, copy.deepcopy(node))
    return None
