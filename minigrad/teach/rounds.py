"""Naming the rounds of a loop h₁, h₂, h₃, with inputs x₁, x₂, x₃.

A variable holds only the last round's value. But a loop leaves the same ops in the same order
again and again, so the earlier values are found at equal distances behind that one.
"""

import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from minigrad.ops.arithmetic import add, sub
from minigrad.ops.families import ACTIVATION
from minigrad.ops.indexing import index
from minigrad.teach.quantities import SUBSCRIPTS, Quantity

LONGEST_ROUND = 64  # in steps
Column = list[Quantity]  # one value from each round


def round_of(value: Quantity) -> str:
    return value.name[len(value.name.rstrip("₀₁₂₃₄₅₆₇₈₉")) :]


def unused(letter: str, taken: Collection[str], subscript: str) -> str:
    """With as many primes as it needs to differ from the names that are taken."""
    names = (letter + "′" * primes + subscript for primes in itertools.count())
    return next(name for name in names if name not in taken)


def name_rounds(steps: list[Quantity], further: dict[Quantity, Column], taken: set[str]) -> None:
    """`further` has a key for each whole layer, and gives its results other than the first."""
    uses = Counter(x for step in steps for x in set(step.inputs))
    weights = {x for x, count in uses.items() if count > 1 and x.node and not x.op}
    for run, period in _repeats(steps, weights):
        columns = [run[k::period] for k in range(period)]
        is_nonlinear = {x for x in run if x in further or x.op in ACTIVATION}
        shares_weights = any(x in weights for step in run for x in step.inputs)
        least = 2 if shares_weights and is_nonlinear else 3 if period > 1 else 5
        if len(run) >= least * period and _feeds_back(run, period):
            loop = _Loop(len(columns[0]), taken, steps[-1])
            for column in columns:
                if shares_weights or not column[-1].label:  # or it is just a deep model
                    loop.name(column)
            if shares_weights:
                results = ([further.get(x, []) for x in column] for column in columns)
                seconds = [list(xs) for each in results for xs in zip(*each, strict=False)]
                loop.name_the_rest(columns, seconds, is_nonlinear)


def _repeats(steps: list[Quantity], weights: set[Quantity]) -> Iterator[tuple[Column, int]]:
    """Each stretch in which the steps repeat, and after how many. The longest have first claim."""
    kinds: dict[object, int] = {}
    looks = [
        (x.op and x.op.name, x.array.shape, *(w if w in weights else None for w in x.inputs))
        for x in steps
    ]
    codes, found = np.array([kinds.setdefault(look, len(kinds)) for look in looks]), []
    for period in range(1, min(LONGEST_ROUND, len(steps) // 2) + 1):
        same = codes[period:] == codes[:-period]
        ends = np.flatnonzero(np.diff(same, prepend=False, append=False)).reshape(-1, 2)
        found += [(a, b + period, period) for a, b in ends[ends[:, 1] - ends[:, 0] >= period]]
    free, chosen = np.ones(len(steps), bool), []
    for start, stop, period in sorted(found, key=lambda run: run[0] - run[1]):
        if free[start:stop].all():
            free[start:stop] = False
            chosen.append((start, stop, period))
    return ((steps[start:stop], period) for start, stop, period in sorted(chosen))


def _feeds_back(run: Column, period: int) -> bool:
    """Whether each round works on the result of the last, and does not just add to a total."""
    before = set(run[:-period])
    return any(x.op not in (add, sub) and not before.isdisjoint(x.inputs) for x in run[-period:])


class _Loop:
    def __init__(self, rounds: int, taken: set[str], loss: Quantity) -> None:
        self.rounds, self.taken, self.loss = rounds, taken, loss

    def name(self, column: Sequence[Quantity], letter: str = "") -> None:
        """After the variable that holds the last of them, or else after this letter."""
        *earlier, last = column
        if last.named and last.name.isidentifier() and not (last.node and last.node.name):
            letter = last.name
        elif not _is_free(last):
            return
        if letter and all(map(_is_free, earlier)):
            letter = unused(letter, self.taken, "₁")[:-1]
            for k, x in enumerate(column, self.rounds - len(column) + 1):
                self._rename(x, letter + str(k).translate(SUBSCRIPTS))

    def name_the_rest(
        self, columns: list[Column], seconds: list[Column], is_nonlinear: set[Quantity]
    ) -> None:
        """The state that is handed on, its start, and the inputs."""
        column_of = {x: column for column in columns + seconds for x in column}
        inputs = [c for c in columns if c[0].op is index and c[0].inputs[0] is c[1].inputs[0]]
        for column in columns:
            for first, *rest in zip(*(x.inputs for x in column), strict=True):
                if first in column_of or first is rest[0]:
                    continue
                if not (state := column_of.get(rest[0])):
                    inputs.append([first, *rest])
                elif not first.op or rest[0] in is_nonlinear or state in seconds:
                    self.name(state, "c" if state in seconds else "h")
                    if round_of(rest[0]) == "₁" and _is_free(first):
                        self._rename(first, unused(rest[0].name[:-1], self.taken, "₀"))
        for k, column in enumerate(inputs):
            self.name(column, _letter(column[0]) or ("" if k else "x"))

    def _rename(self, x: Quantity, name: str) -> None:
        if x is not self.loss:
            x.about = x.name if x.named and not x.node and "[" in x.name else x.about
            x.about = "" if "no name" in x.about else x.about
            x.name, x.named = name, True
            self.taken.add(name)


def _is_free(x: Quantity) -> bool:
    """Whether it has no name, or only its place in a list."""
    return "[" in x.name and not (x.node and x.node.name) if x.named else not x.inline


def _letter(x: Quantity) -> str:
    """y, for a row of Y or of ys."""
    whole = x.inputs[0].name if x.op is index else x.about.removeprefix("taken from ") or x.name
    return whole[0].lower() if re.fullmatch(r"([A-Z]|[a-z]s)(\[.*)?", whole) else ""
