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
        self._space, self._notes = Namespace(), list[str]()
        self._names: dict[Var, str] = {}
        self._labels: dict[Var, str] = {}  # the same, but for those that took another's memory
        self._makers = {out: line for line in lines for out in line.outputs}
        uses = collections.Counter([*results, *(x for line in lines for x in line.inputs)])
        self._last_read = {x: line for line in lines for x in line.inputs if x not in results}
        name = self._space.new(name)
        body = _listed(f"def {name}(", [self._name(x) for x in inputs], "):")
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
        self.text = "\n".join([*self._notes, *body, ""])
        self.function = np.errstate(all="ignore")(self._space.define(name, self.text))

    def _written(self, line: Line) -> list[str]:
        inputs = [self._operand(line, x) for x in line.inputs]
        out = line.outputs[0]
        if line.overwrites:
            self._names[out] = self._names[line.overwrites]
        if line.phase == "update":  # w, w_state = sgd(w, d_w, w_state, settings)
            for new, old in zip(line.outputs, line.inputs[::2], strict=True):
                if self._last_read.get(old) is line and self._names[old].isidentifier():
                    self._names[new] = self._labels[new] = self._names[old]
                else:
                    new.name = f"new {self._label(old)}"
        results = [self._name(x) for x in line.outputs]
        results += [self._space.new("unused")] * (line.op.saves and len(results) == 1)
        text = statement(line, ", ".join(results), inputs, self._space.bound)
        code, *rest = textwrap.indent(text, "    ").splitlines()
        remarks = [str(out.value.shape)]
        if out.gradient_of:
            through = f", through {_word(out.through)}" if out.through else ""
            remarks.append(f"∂L/∂{self._label(out.gradient_of)}{through}")
        elif line.overwrites and out.name:
            remarks.append(f"now {self._label(out)}")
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
            name = self._names[x] = self._label(x)
            if x.constant:
                self._space.objects[name] = x.value
                what = f"an array of shape {x.value.shape}" if x.value.ndim else x.value
                self._notes.append(f"# {name} is {what}")
        return self._names[x]

    def _label(self, x: Var) -> str:
        if x not in self._labels:
            if x.name or (x.gradient_of and not x.constant):
                hint = x.name or f"d_{self._label(x.gradient_of or x)}"
                self._labels[x] = self._space.new(hint)
            elif x.state_of:
                self._labels[x] = self._space.new(f"{self._label(x.state_of)} state")
            elif (line := self._makers.get(x)) and line.overwrites and x in self._names:
                self._labels[x] = self._label(line.overwrites)
            else:
                hint = "c" if not line else line.op.name if x is line.outputs[0] else "saved"
                self._labels[x] = self._space.new(hint, numbered=True)
        return self._labels[x]


def _word(text: str) -> str:
    return re.sub(r"\W+", "_", text)


def _listed(opening: str, items: Sequence[str], closing: str) -> list[str]:
    rows = [opening]
    for k, item in enumerate(items):
        if k and len(rows[-1]) + len(item) > WIDTH - 3:
            rows[-1:] = [rows[-1].rstrip(), " " * len(opening)]
        rows[-1] += item + ", " * (k < len(items) - 1)
    return [*rows[:-1], rows[-1] + closing]
