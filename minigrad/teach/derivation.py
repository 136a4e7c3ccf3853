"""`mg.derive`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from minigrad.engine.tensor import Tensor
from minigrad.lazy import require
from minigrad.notation.phrases import Phrases
from minigrad.notation.scope import callers_scope
from minigrad.notation.terminal import Printable
from minigrad.teach.quantities import Graph
from minigrad.teach.slides import Line
from minigrad.teach.working import Working
from minigrad.teach.writing import Written


class SymbolicFactor(NamedTuple):
    """∂of/∂by as a SymPy expression, with the other named values held still."""

    of: str
    by: str
    expression: Any


class Derivation(Written):
    """`factors` runs from the loss back to w. `result` is their `product`, simplified.

    A scalar is a plain SymPy Symbol, and an entry of an array is an Indexed, such as x[i].
    `indices` are those of the entry of w that the result is for.
    """

    def __init__(
        self,
        factors: list[SymbolicFactor],
        product: Any,
        result: Any,
        indices: tuple[Any, ...],
        lines: Sequence[Line],
    ) -> None:
        self.factors, self.product, self.result, self.indices = factors, product, result, indices
        self._lines = lines


def derive(loss: Tensor, w: Tensor, *, limit: int = 100) -> Derivation:
    """Derive ∂loss/∂w with SymPy, in the names of your values, and check it against autodiff.

    It covers scalars, elementwise ops, sums, products of vectors and matrices, and softmax, over
    at most `limit` ops. Beyond that it raises NotImplementedError, with the reason.
    """
    require("sympy", "derive", "derive")
    from minigrad.teach.symbolic.derivative import Derivative

    graph = Graph(loss, Phrases(callers_scope()), "derive")
    found = Derivative(Working(graph), graph.find(w, "derive"), limit)
    factors = [
        SymbolicFactor(Printable(of), Printable(by), slope) for of, by, slope in found.factors
    ]
    return Derivation(factors, found.product, found.result, found.indices, found.lines)
