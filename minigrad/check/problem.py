"""A function, a formula for its gradient, and the point at which to compare them."""

import inspect
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from minigrad.autograd import trees
from minigrad.autograd.tape import Argnums, Tape, floats_only, positions, select
from minigrad.check.replay import Replay
from minigrad.check.tolerance import Gradients, direction, scale_of
from minigrad.engine.graph import nodes_of
from minigrad.engine.mode import no_grad
from minigrad.engine.tensor import Tensor
from minigrad.notation.scope import Scope, call_with_scope
from minigrad.ops.op import Array, Shape
from minigrad.surface.creation import as_tensor


class Problem:
    """A point is a list of float64 arrays: the leaves of the arguments at `argnums`."""

    def __init__(
        self,
        f: Callable[..., Any],
        by_hand: Callable[..., Any],
        args: Sequence[Any],
        argnums: Argnums,
    ) -> None:
        argnums = operator.index(argnums) if isinstance(argnums, np.integer) else argnums
        self.f, self.formula, self.argnums = f, by_hand, argnums
        self.scope: Scope | None = None  # f's variables, to name values by
        self.places = positions(argnums, len(args))
        self.args = [trees.mapped(_in_float64, _as_array_if_numbers(x)) for x in args]
        self.labels = [
            [name + path for path, _ in trees.paths(x)]
            for name, x in zip(_argument_names(f, len(args)), self.args, strict=True)
        ]
        self.names = [label for i in self.places for label in self.labels[i]]
        self.chosen = tuple(self.args[i] for i in self.places)
        given = map(floats_only, self.names, map(np.asarray, trees.leaves(self.chosen)))
        self.point = [np.asarray(x.numpy(), np.float64) for x in given]
        if not sum(x.size for x in self.point):
            raise ValueError("there is nothing to differentiate: the argument is empty")
        self.scales = [scale_of(x) for x in self.point]
        self._given = [
            trees.refilled(x, map(_named, trees.leaves(x), labels))
            for x, labels in zip(self.args, self.labels, strict=True)
        ]

    def shapes(self) -> list[tuple[str, Shape]]:
        pairs = zip(trees.leaves(self.labels), trees.leaves(self.args), strict=True)
        return [(label, x.shape) for label, x in pairs if isinstance(x, np.ndarray)]

    def moved(self, k: int, step: float) -> Gradients:
        """The point, a step away along direction k."""
        parts = enumerate(zip(self.point, self.scales, strict=True))
        return [x + step * scale * direction(k, x.shape, j) for j, (x, scale) in parts]

    @no_grad  # we want no derivative of our own results
    def record(self, point: Gradients) -> tuple[float, Replay]:
        """f at this point, and its graph."""
        given = trees.mapped(_own, self._given)
        f, _ = select(self.f if self.scope else self._first_call, given, {}, self.places)
        tape = Tape(f, trees.refilled(self.chosen, map(_named, point, self.names)))
        return tape.scalar().item(), Replay(tape.scalar(), nodes_of(tape.variables))

    def _first_call(self, *args: Any) -> Any:
        result, self.scope = call_with_scope(self.f, *args)
        return result

    def by_hand(self, point: Gradients) -> Gradients:
        """The formula at this point. It gets copies, which it may write to."""
        formula, _ = select(self.formula, trees.mapped(_own, self.args), {}, self.places)
        try:
            result = formula(*trees.refilled(self.chosen, (x.copy() for x in point)))
        except Exception as error:
            raise ValueError(
                f"by_hand raised {type(error).__name__}: {error}. It is called with the same"
                " arguments as f, as NumPy arrays"
            ) from error
        model = self.like_arguments(self.point)
        if isinstance(model, np.ndarray) and isinstance(result, tuple):
            if len(result) != 1:
                raise ValueError(
                    f"by_hand returned {len(result)} results, but argnums={self.argnums} asks for"
                    " 1 gradient. To check several, pass argnums=(0, 1)"
                )
            (result,) = result
        elif (
            isinstance(self.argnums, Sequence) and len(model) == 1 and not isinstance(result, tuple)
        ):
            result = (result,)
        parts = trees.leaves_like(model, result, f"for argnums={self.argnums}, by_hand's result")
        return [as_gradient(part, name) for part, name in zip(parts, self.names, strict=True)]

    def like_arguments(self, values: Gradients) -> Any:
        arguments = trees.refilled(self.chosen, values)
        return arguments[0] if isinstance(self.argnums, int | np.integer) else arguments


def as_gradient(x: Any, name: str) -> Array:
    if x is None:
        raise TypeError(f"the gradient for {name} is None. Is a `return` missing?")
    return as_tensor(x)._floats().numpy()


def _argument_names(f: Callable[..., Any], count: int) -> list[str]:
    try:
        parameters = inspect.signature(f).parameters.values()
    except ValueError:  # a built-in with no signature
        parameters = {}.values()
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return [names[i] if i < len(names) else f"args[{i}]" for i in range(count)]


def _as_array_if_numbers(x: Any) -> Any:
    """A list of plain numbers is an array; any other list is a list of arguments."""
    numbers = isinstance(x, list) and all(
        isinstance(n, int | float | np.integer) for n in trees.leaves(x)
    )
    return np.array(x) if numbers and not any(isinstance(item, dict) for item in x) else x


def _in_float64(x: Any) -> Any:
    if not isinstance(x, Tensor) and (isinstance(x, np.generic) or not hasattr(x, "__array__")):
        return x
    array = as_tensor(x).numpy()
    return array.astype(np.float64) if array.dtype.kind == "f" else array


def _named(x: Any, name: str) -> Any:
    return as_tensor(np.asarray(x)).named(name) if isinstance(x, np.ndarray | np.floating) else x


def _own(x: Any) -> Any:
    if isinstance(x, Tensor):
        return Tensor._wrap(x._data).named(x.name or "")
    return x.copy() if isinstance(x, np.ndarray) else x
