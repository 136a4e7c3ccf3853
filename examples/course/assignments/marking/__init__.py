"""The marker that the assignments share.

Each assignment has a module here, whose `STEPS` are functions of the student's work. A step's
docstring is its title. It raises `Wrong` with feedback, or passes, and may then return a remark.
Marking stops at the first step that does not pass, since the later ones build on it.
"""

import contextlib
import copy
import importlib
import io
import linecache
import re
import sys
import textwrap
import traceback
import warnings
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

import minigrad as mg

ASSIGNMENTS = ("engine", "classifier", "batch_norm", "rnn")
# The checker quotes an op's derivative in brackets. Here, finding that is the exercise.
DERIVATIVE = re.compile(r" \((?!line )\S.*?\)(?=,? at | twice)")


class Wrong(Exception):
    """Feedback for the student, with the line of theirs that it is about, if that is known."""

    def __init__(self, message, line=None):
        super().__init__(message)
        self.line = line


class Mark(NamedTuple):
    title: str
    status: str  # "right", "wrong", "crashed", "to do" or "waiting"
    feedback: str = ""


def mark(assignment, names):
    """A Mark for each step. `names` holds the variables of the student's file."""
    work, marks = SimpleNamespace(**names), []
    for step in importlib.import_module(f"marking.{assignment}").STEPS:
        is_reached = not marks or marks[-1].status == "right"
        marks.append(Mark(step.__doc__, *(attempt(step, work) if is_reached else ["waiting"])))
    return marks


def show(marks):
    lines = []
    for number, (title, status, feedback) in enumerate(marks, 1):
        lines.append(f"{number:>2}. {status:<8} {title}")
        for line in feedback.splitlines():
            indent = " " * (15 + len(line) - len(line.lstrip()))
            lines += textwrap.wrap(
                line.strip(), 100, initial_indent=indent, subsequent_indent=indent
            )
    passed = sum(mark.status == "right" for mark in marks)
    next_up = f"Work on 'Step {passed + 1}' in your file, then run it again."
    lines.append(f"\n{passed} of {len(marks)} right. ")
    lines[-1] += next_up if passed < len(marks) else "Well done: that is the whole assignment."
    encoding = sys.stdout.encoding or "utf-8"  # the student's own lines may hold any character
    print("\n".join(lines).encode(encoding, "backslashreplace").decode(encoding))


def attempt(step, work):
    """The step's status and feedback."""
    file = work.__file__
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            return "right", step(work) or ""
        except (Exception, KeyboardInterrupt) as error:
            status, lines = describe(error, file)
            lines += getattr(error, "__notes__", []) if status != "to do" else []
    warned = {f"Line {w.lineno} warned: {w.message}": None for w in caught if w.filename == file}
    return status, "\n".join([*lines, *warned])


def describe(error, file):
    frames = [x for x in traceback.extract_tb(error.__traceback__) if x.filename == file]
    if isinstance(error, Wrong):
        where = ["It goes wrong on this line, or on the way to it:", quote(file, error.line or 0)]
        return "wrong", [str(error), *(where if error.line else [])]
    if isinstance(error, NotImplementedError) and frames:
        name, line = frames[-1].name, frames[-1].lineno
        return "to do", [f"Write `{name}`, in place of line {line}. Its docstring says how."]
    if isinstance(error, NotImplementedError):
        return "to do", [str(error)]
    what = f"{type(error).__name__}: {error}"
    if isinstance(error, KeyboardInterrupt):
        what = "You stopped it. Is there a loop that never ends?"
    if not frames:
        return "crashed", [what, "Do your names, arguments and results fit the docstrings?"]
    places = dict.fromkeys(frame.lineno for frame in frames)  # once each, however it recursed
    return "crashed", [*(quote(file, line) for line in places), what]


def quote(file, line):
    return f"  {Path(file).name}, line {line}:  {linecache.getline(file, line).strip()}"


# ---- What the steps are made of


def require(condition, feedback):
    if not condition:
        raise Wrong(feedback)


@contextlib.contextmanager
def hint(text):
    """Add this to the feedback, if anything within goes wrong."""
    try:
        yield
    except Exception as error:
        error.add_note(text)
        raise


def draw(**shapes):
    """Random arrays, the same on every run."""
    rng = np.random.default_rng(0)
    return {name: rng.normal(size=shape) for name, shape in shapes.items()}


def call(function, *args):
    """The student's function, on copies that it may write to."""
    result = function(*copy.deepcopy(args))
    require(result is not None, f"`{function.__name__}` returned None. Is a `return` missing?")
    return result


def pair(function, *args):
    """The same, for a function that returns two things."""
    result = call(function, *args)
    is_a_pair = isinstance(result, tuple | list) and len(result) == 2
    require(is_a_pair, f"`{function.__name__}` must return two things, as its docstring shows.")
    return result


def entries(grads, *names):
    """These gradients, from the dict that a backward returned."""
    require(isinstance(grads, dict), f'Return the gradients in a dict, as {{"{names[0]}": ...}}.')
    if missing := [name for name in names if grads.get(name) is None]:
        raise NotImplementedError(f"Add {missing} to your dict, which has {list(grads)} so far.")
    return tuple(grads[name] for name in names)


def agree(yours, true):
    return np.shape(yours) == np.shape(true) and np.allclose(yours, true, rtol=1e-8, atol=1e-10)


def check_value(name, yours, true):
    """Hold a value of the student's to minigrad's."""
    true = true.numpy() if isinstance(true, mg.Tensor) else np.asarray(true)
    is_numeric = isinstance(yours, np.ndarray | np.number | float | int)
    require(is_numeric, f"{name} should be a NumPy array or a number, not {type(yours).__name__}.")
    yours = np.asarray(yours)
    require(yours.shape == true.shape, f"{name} has shape {yours.shape}, not {true.shape}.")
    if not agree(yours, true):
        worst = np.unravel_index(np.argmax(abs(yours - true)), true.shape)
        place = str(list(map(int, worst))) if worst else ""
        raise Wrong(f"{name}{place} is {yours[worst]:.9g}, and should be {true[worst]:.9g}.")


def check_gradient(function, loss, by_hand, arrays, *names):
    """Hold `by_hand`'s gradients for these names to those of `loss`. Both take all the arrays.

    `by_hand` calls the student's `function`.
    """
    args = list(arrays.values())
    grads = call(by_hand, *args)  # first plainly, so that a crash shows the student's line
    for name, grad in zip(names, grads, strict=True):
        is_numeric = isinstance(grad, np.ndarray | np.number | float | int)
        require(is_numeric, f"Your gradient for {name} is a {type(grad).__name__}, not an array.")
    argnums = tuple(map(list(arrays).index, names))
    with contextlib.redirect_stdout(io.StringIO()):  # or a print of theirs would repeat many times
        # With edits, the checker would go on to mend the line, and that is the student's job.
        report = mg.check_gradient(loss, by_hand, *args, argnums=argnums, edits=False)
    accept(report, report.line if report.file == function.__code__.co_filename else None)


def accept(report, line=None):
    """Pass on a report's finding, unless it is a match."""
    if not report:
        name = f"[{report.mistake}] " if report.mistake not in (None, "unknown") else ""
        raise Wrong(name + DERIVATIVE.sub("", f"{report.message}"), line)


def check_descent(loss, weights, after, lr):
    """Hold one step of gradient descent, from `weights` to the arrays `after`, to the gradient."""
    for w, new in zip(weights, after, strict=True):
        require(np.shape(new) == w.shape, f"{w.name} went from shape {w.shape} to {np.shape(new)}.")
        require(not agree(new, w.numpy()), f"{w.name} did not change in a step of training.")
    with hint("Here 'your gradient' is what one step of training implies: (before - after) / lr."):
        implied = {w: (w.numpy() - new) / lr for w, new in zip(weights, after, strict=True)}
        accept(mg.check_steps(loss, implied))


def leaves(arrays):
    return [mg.tensor(x, requires_grad=True, name=name) for name, x in arrays.items()]
