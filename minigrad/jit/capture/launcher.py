"""The code around a program. It checks that the trace still holds, hands the program its arrays,
and only when that has succeeded, stores the results."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from minigrad.jit.namespace import Namespace
from minigrad.jit.program import Var
from minigrad.ops.random import Stream

STALE = object()  # what a launch returns if the trace is for another kind of call
Launch = Callable[[bool, tuple[Any, ...], dict[str, Any]], Any]


class Uncompilable(BaseException):
    """No trace would be right, so the plain function must run. The reason follows its name.

    It is no Exception, so that the function's own `except Exception` lets it pass.
    """

    def __init__(self, reason: str, warns: bool = True, lasts: bool = True) -> None:
        self.reason, self.warns = reason, warns
        self.lasts = lasts  # whether it will hold for later calls that look the same


class Launcher:
    """The parts of that code, to which each kind of input adds its own. They run in this order."""

    def __init__(self) -> None:
        self.space = Namespace()
        self._checks: list[str] = []
        self._exits: list[str] = []
        self.inputs: dict[Var, str] = {}  # with the code that fetches each
        self.results: dict[Var, str] = {}  # with the variable that each is put in
        self.new_tensors: list[str] = []
        self.stores: list[str] = []
        self.late_stores: list[str] = []  # a new .grad or attribute, after any store to the old one
        self.returned = "None"

    def bound(self, thing: Any) -> str:
        """The name by which the code can reach this object."""
        return self.space.bound(thing, "given")

    def call(self, function: Callable[..., Any], *arguments: str) -> str:
        return f"{self.bound(function)}({', '.join(arguments)})"

    def check(self, condition: str) -> None:
        self._checks.append(condition)

    def uncompiled_if(self, condition: str, reason: str, warns: bool = False) -> None:
        trouble = self.call(Uncompilable, self.bound(reason), str(warns))
        self._exits.append(f"if {condition}: raise {trouble}")

    def result(self, var: Var) -> str:
        if not var.varies:
            return self.bound(var.constant)
        if var not in self.results:
            self.results[var] = self.space.new("result")
        return self.results[var]

    def build(
        self, program: Callable[..., Any], inputs: Sequence[Var], streams: Iterable[Stream]
    ) -> Launch:
        arrays = [self.inputs[var] for var in inputs]
        run = [f"[{', '.join(self.results.values())}] = {self.call(program, *arrays)}"]
        for stream in streams:  # a call that fails has drawn nothing
            state, old = f"{self.bound(stream)}.rng.bit_generator.state", self.space.new("state")
            run = [f"{old} = {state}", *_if_interrupted(run, [f"{state} = {old}"])]
        stores = self.stores + self.late_stores
        stores = _if_interrupted(stores, stores) if stores else []  # Ctrl-C cannot leave half
        return self._defined([*self._exits, *run, *self.new_tensors, *stores], self.returned)

    def build_refusal(self, trouble: Uncompilable) -> Launch:
        """For a call that cannot be compiled: it recognises others like it."""
        self._exits.clear()
        self.uncompiled_if("True", trouble.reason, trouble.warns)
        return self._defined(self._exits, "None")

    def _defined(self, body: list[str], returned: str) -> Launch:
        stale = f"return {self.bound(STALE)}"
        lines = [
            "def launch(recording, args, kwargs):",
            "try:",
            f"    if not ({' and '.join(self._checks)}): {stale}",
            f"except (LookupError, AttributeError, ValueError): {stale}",  # something is gone
            *body,
            f"return {returned}",
        ]
        return self.space.define("launch", "\n    ".join(lines))


def _if_interrupted(lines: list[str], then: list[str]) -> list[str]:
    attempt, recovery = ([f"    {line}" for line in block] for block in (lines, [*then, "raise"]))
    return ["try:", *attempt, "except BaseException:", *recovery]
