"""Writing a program out as a Python function of arrays."""

import builtins
import collections
import keyword
import re
import textwrap
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

from minigrad.jit.program import Line, Var
from minigrad.jit.spelling import expression, statement, takes_literals
from minigrad.ops import shapes
from minigrad.ops.random import Stream

WIDTH, COMMENT_AT = 100, 56
REARRANGING = (shapes.permute, shapes.reshape)


class Namespace:
    """The names that generated code uses, and the objects behind its global ones."""

    def __init__(self) -> None:
        self.objects: dict[str, Any] = {"np": np}
        self._bound: dict[int, str] = {}
        self._taken = {"np", "__debug__", "__builtins__", *keyword.kwlist}
        self._uses: collections.Counter[str] = collections.Counter()

    def new(self, hint: str, numbered: bool = False) -> str:
        """An unused identifier like `hint`, which may be any text."""
        letters = unicodedata.normalize("NFKC", hint)  # as Python will read it
        stem = "".join(c if f"_{c}".isidentifier() else " " for c in letters[:60])
        stem = re.sub(" +", "_", stem.strip())
        stem = stem if stem.isidentifier() else f"v{stem}"
        name = "" if numbered else stem
        while not name or name in self._taken:
            self._uses[stem] += 1
            name = f"{stem}{self._uses[stem]}" if numbered else f"{stem}_{self._uses[stem] + 1}"
        self._taken.add(name)
        return name

    def bound(self, thing: Any, hint: str) -> str:
        if id(thing) not in self._bound:
            name = self._bound[id(thing)] = self.new(hint + "_" * hasattr(builtins, hint))
            self.objects[name] = thing
        return self._bound[id(thing)]

    def define(self, name: str, source: str) -> Any:
        exec(compile(source, f"<compiled {name}>", "exec"), self.objects)
        return self.objects[name]


class Source:
    """`text` is the code, and `function` is that code, ready to call."""

    def __init__(
        self, name: str, inputs: Sequence[Var], lines: Sequence[Line], results: Sequence[Var]
    ) -> None:
        self._space = Namespace()
        self._names: dict[Var, str] = {}
        self._makers = {out: line for line in lines for out in line.outputs}
        uses = collections.Counter([*results, *(x for line in lines for x in line.inputs)])
        self._last_read = {x: line for line in lines for x in line.inputs}
        for x in results:
            self._last_read.pop(x, None)
        name = self._space.new(name)
        body = _listed(f"def {name}(", [self._name(x) for x in inputs], "):")
        for line in lines:  # new_w = d_w * minus_lr, and then new_w += w
            if line.overwrites and line.outputs[0].follows:
                line.overwrites.follows = line.outputs[0].follows
        for k, line in enumerate(lines):
            if k == 0 or line.phase != lines[k - 1].phase:
                body += [""] * (k > 0) + [f"    # {line.phase}"]
            out = line.outputs[0]
            in_passing = uses[out] == 1 and any(
                out in after.inputs for after in lines[k + 1 : k + 2]
            )
            if line.op in REARRANGING and in_passing and not (out.name or line.releases):
                operands = [self._name(x) for x in line.inputs]  # x.T needs no line of its own
                self._names[out] = expression(line, operands, "", self._space.bound)
            else:
                body += self._written(line)
        body += _listed("    return [", [self._name(x) for x in results], "]")
        notes = [
            f"# {key} is {_described(thing)}"
            for key, thing in self._space.objects.items()
            if key != "np" and not callable(thing)
        ]
        self.text = "\n".join([*notes, *body, ""])
        self.function = np.errstate(all="ignore")(self._space.define(name, self.text))

    def _written(self, line: Line) -> list[str]:
        inputs = [self._operand(line, x) for x in line.inputs]
        out = line.outputs[0]
        old = line.overwrites  # its name passes on only if that still tells the truth
        if old and (old.name, old.gradient_of) == (out.name, out.gradient_of):
            self._names[out] = self._names[old]
        if line.phase == "update" and line.op.saves:  # w, w_state = sgd(w, d_w, w_state, settings)
            for new, x in zip(line.outputs, line.inputs[::2], strict=True):
                if self._last_read.get(x) is line and self._names[x].isidentifier():
                    self._names[new] = self._names[x]
                else:
                    new.follows = x
        results = [self._name(x) for x in line.outputs]
        results += [self._space.new("unused")] * (line.op.saves and len(results) == 1)
        text = statement(line, ", ".join(results), inputs, self._space.bound)
        code, *rest = textwrap.indent(text, "    ").splitlines()
        remarks = [str(out.value.shape)]
        if out.gradient_of:
            through = f", through {_word(out.through)}" if out.through else ""
            remarks.append(f"∂L/∂{self._label(out.gradient_of)}{through}")
        written = [f"{code:<{COMMENT_AT - 2}}  # {' '.join(remarks)}"]
        written = [code] if line.phase == "update" else written
        names = (self._names[x] for x in line.releases)
        released = [name for name in names if name.isidentifier() and name not in results]
        return written + rest + [f"    del {', '.join(released)}"] * bool(released)

    def _operand(self, line: Line, x: Var) -> str:
        if (
            x.constant
            and x.value.ndim == 0
            and x.value.dtype.char in "fdl"
            and takes_literals(line)
        ):
            beside = [y.value.dtype for y in line.inputs if not y.constant]
            if np.isfinite(x.value) and x.value.dtype in beside:
                return str(x.value)
        return self._name(x)

    def _name(self, x: Var) -> str:
        if x not in self._names:
            if x.follows:
                name = self._space.new(f"new {self._label(x.follows)}")
            elif x.name:
                name = self._space.new(x.name)
            elif x.gradient_of:
                name = self._space.new(f"d {self._label(x.gradient_of)}")
            elif x.state_of:
                name = self._space.new(f"{self._label(x.state_of)} state")
            else:
                line = self._makers.get(x)
                hint = "c" if not line else line.op.name if x is line.outputs[0] else "saved"
                name = self._space.new(hint, numbered=True)
            self._names[x] = name
            if x.constant:
                self._space.objects[name] = x.value
        return self._names[x]

    def _label(self, x: Var) -> str:
        """How to speak of x, which may be written only as an expression, or not at all."""
        return _word(self._names.get(x) or x.name or "value").strip("_")


def _described(thing: Any) -> str:
    if not isinstance(thing, np.ndarray | np.generic):
        return "the random stream" if isinstance(thing, Stream) else " ".join(repr(thing).split())
    if thing.ndim == 0:
        return str(thing)
    uniform = thing.size and (thing == thing.flat[0]).all()
    return f"an array of shape {thing.shape}" + (f", all {thing.flat[0]!s}" if uniform else "")


def _word(text: str) -> str:
    return re.sub(r"\W+", "_", text)


def _listed(opening: str, items: Sequence[str], closing: str) -> list[str]:
    rows = [opening]
    for k, item in enumerate(items):
        if k and len(rows[-1]) + len(item) > WIDTH - 3:
            rows[-1:] = [rows[-1].rstrip(), " " * len(opening)]
        rows[-1] += item + ", " * (k < len(items) - 1)
    return [*rows[:-1], rows[-1] + closing]
