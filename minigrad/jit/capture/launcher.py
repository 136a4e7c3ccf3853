"""The code around a program. It checks that the trace still holds, hands the program its arrays,
and only when that has succeeded, stores the results."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from minigrad.jit.namespace import Namespace
from minigrad.jit.program import Var
from minigrad.ops.random import Stream

STALE, EAGER = object(), object()  # the trace is for another call; no trace would be right
Launch = Callable[[bool, tuple[Any, ...], dict[str, Any]], Any]


class Launcher:
    """The parts of that code, to which each kind of input adds its own. They run in this order."""

    def __init__(self) -> None:
        self.space = Namespace()
        self._checks: list[str] = []
        self.uncompiled_if: list[str] = []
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

    def result(self, var: Var) -> str:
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
            undo = ["except BaseException:", f"    {state} = {old}", "    raise"]
            run = [f"{old} = {state}", "try:", *(f"    {line}" for line in run), *undo]
        lines = [
            "def launch(recording, args, kwargs):",
            f"if not ({' and '.join(self._checks)}): return {self.bound(STALE)}",
            *(f"if {test}: return {self.bound(EAGER)}" for test in self.uncompiled_if),
            *run,
            *self.new_tensors,
            *self.stores,
            *self.late_stores,
            f"return {self.returned}",
        ]
        return self.space.define("launch", "\n    ".join(lines))
