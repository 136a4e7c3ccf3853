"""Steps as plain text and as LaTeX."""

import ast
from collections.abc import Iterable, Iterator, Sequence

from minigrad.notation.figures import columns, visible
from minigrad.notation.latex import escaped, latex
from minigrad.notation.printing import text
from minigrad.notation.terminal import printable
from minigrad.teach.slides import Equation, Line, Slide

WIDTH = 96
LATEX_WIDTH = 60  # of the same equation as text; a longer one gets a row for each part


def sides(equation: Equation) -> list[ast.expr]:
    """Its parts, without any that only repeats the one before."""
    texts = ["", *map(text, equation)]
    return [part for k, part in enumerate(equation) if texts[k] != texts[k + 1]]


def line_as_text(line: Line, indent: int = 0) -> str:
    margin = " " * indent
    if isinstance(line, str):
        return margin + visible(line)
    parts = list(map(text, sides(line)))
    if columns(whole := margin + " = ".join(parts)) <= WIDTH or len(parts) < 3:
        return whole
    return margin + parts[0] + " = " + f"\n{margin}{' ' * columns(parts[0])} = ".join(parts[1:])


def slides_as_text(steps: Iterable[Slide]) -> Iterator[str]:
    title: str | None = None
    said: list[Line] = []
    for step in steps:
        last, title = title, line_as_text(step.title, 2) if step.title else None
        if title and title != last:
            yield title
            said = []
        indent = 4 if title else 2
        yield from (line_as_text(line, indent) for line in step.lines if line not in said)
        said += [line for line in step.lines if isinstance(line, str)]
        if step.anomaly:
            yield line_as_text(f"!! Anomaly: {step.anomaly}", indent)


def aligned(equations: Sequence[Equation]) -> str:
    """The rows of an amsmath alignment."""
    rows = []
    for equation in equations:
        first, *rest = map(latex, sides(equation))
        short = sum(len(text(part)) for part in equation) <= LATEX_WIDTH
        rows.append(first + " &= " + (" = " if short else " \\\\\n  &= ").join(rest or [first]))
    return " \\\\\n".join(rows)


def lines_as_latex(lines: Iterable[Line]) -> str:
    """Paragraphs, and one alignment for each run of equations."""
    blocks: list[str | list[Equation]] = []
    for line in lines:
        if not isinstance(line, str) and blocks and isinstance(blocks[-1], list):
            blocks[-1].append(line)
        else:
            blocks.append(line if isinstance(line, str) else [line])
    return "".join(
        escaped(block, maths=False) + "\n"
        if isinstance(block, str)
        else f"\\begin{{align*}}\n{aligned(block)}\n\\end{{align*}}\n"
        for block in blocks
    )


def slides_as_latex(steps: Iterable[Slide]) -> str:
    blocks: list[str] = []
    lines: list[Line] = []
    last = ""
    for step in steps:
        written = line_as_text(step.title)
        if written and written != last:
            title = step.title
            if not isinstance(title, str):
                heading = f"Through ${' = '.join(map(latex, title))}$:"
            else:
                heading = escaped(title, maths=False)
            blocks += [lines_as_latex(lines), f"\n\\noindent {heading}\n"]
            lines = []
        last = written
        lines += [line for line in step.lines if line not in lines]
        lines += [f"Anomaly: {step.anomaly}"] if step.anomaly else []
    return "".join(blocks) + lines_as_latex(lines)


class Written:
    """Some lines, which show themselves as text, and as LaTeX in a notebook."""

    _lines: Sequence[Line]

    def __repr__(self) -> str:
        return printable("\n".join(map(line_as_text, self._lines)))

    def to_latex(self) -> str:
        """LaTeX for the body of a document that loads amsmath."""
        return lines_as_latex(self._lines)

    def _repr_latex_(self) -> str:
        rows = [
            f"&{escaped(line)}" if isinstance(line, str) else aligned([line])
            for line in self._lines
        ]
        return "$$\\begin{aligned}\n" + " \\\\\n".join(rows) + "\n\\end{aligned}$$"
