"""Making a program cheaper without changing what it computes."""

from collections.abc import Collection

from minigrad.jit.program import Line, Var
from minigrad.jit.spelling import can_overwrite, makes_new_array

WORTH_RELEASING = 32_768  # bytes


def without_dead_work(lines: list[Line], results: Collection[Var]) -> list[Line]:
    needed, kept = set(results), []
    for line in reversed(lines):
        if not line.op.pure or not needed.isdisjoint(line.outputs):
            needed.update(line.inputs)
            kept.append(line)
    return kept[::-1]


def reuse_memory(lines: list[Line], results: Collection[Var]) -> None:
    """Let a line overwrite a temporary that nothing will read again, and release large ones."""
    last_read = {x: k for k, line in enumerate(lines) for x in line.inputs}
    last_read |= dict.fromkeys(results, len(lines))
    # Memory is in use for as long as any view of it is, and any other op may return a view.
    in_use = dict(last_read)
    for line in reversed(lines):
        if not makes_new_array(line):
            until = max(in_use.get(out, 0) for out in line.outputs)
            in_use |= {x: max(in_use[x], until) for x in line.inputs}
    made = {out: line for line in lines for out in line.outputs}
    for k, line in enumerate(lines):
        out = line.outputs[0].value
        for x in line.inputs if can_overwrite(line) and out.ndim else ():
            ours = x in made and makes_new_array(made[x])
            if ours and in_use[x] == k and (x.value.shape, x.value.dtype) == (out.shape, out.dtype):
                line.overwrites = x
                break
        line.releases = [
            x
            for x in dict.fromkeys(line.inputs)
            if x in made and last_read[x] == k and getattr(x.value, "nbytes", 0) > WORTH_RELEASING
        ]
