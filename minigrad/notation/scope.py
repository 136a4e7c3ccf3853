"""Finding the user's own names for values."""

import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, TypeVar

import numpy as np

from minigrad.engine.errors import callers_frame, is_ours
from minigrad.engine.graph import Node
from minigrad.engine.tensor import Tensor
from minigrad.notation.likeness import Likeness, likeness
from minigrad.ops.op import Array

T = TypeVar("T")
MOST_ITEMS = 64  # of a list or a dict; a longer one holds data, and not named values


class Scope:
    """The variables of a frame: its locals, then its globals. A name given with `named` wins."""

    def __init__(self, frame: FrameType | None) -> None:
        self._nodes: dict[Node, str] = {}
        self._tensors: dict[int, str] = {}
        self._plain: list[tuple[str, Array]] = []
        self._labels: list[tuple[str, Array]] = []
        variables = {**frame.f_locals} if frame else {}
        for name, x in frame.f_globals.items() if frame else ():
            variables.setdefault(name, x)
        public = [
            (name, x) for name, x in variables.items() if name.isidentifier() and name[0] != "_"
        ]
        for name, x in public + [inner for pair in public for inner in _contents(*pair)]:
            if isinstance(x, Tensor):
                self._tensors.setdefault(id(x._data), name)
                if x._node:
                    self._nodes.setdefault(x._node, name)
                self._labels.append((x.name or name, x._data))
            elif isinstance(x, np.ndarray) and x.dtype.kind in "biuf":
                self._plain.append((name, x))

    def add(self, node: Node, name: str) -> None:
        self._nodes[node] = name

    def name_of(self, node: Node) -> str | None:
        return node.name or self._nodes.get(node)

    def name_of_tensor(self, node: Node | None, value: Array) -> str | None:
        """The name of a tensor that needs no gradient, and so may have no node."""
        return (node and node.name) or self._tensors.get(id(value))

    def name_of_array(self, value: Array) -> str | None:
        """An array was copied on its way in, so it is known only by its entries."""
        if value.ndim == 0:
            return None  # numbers agree by chance: the ½ of a squared error is not lr = 0.5
        dtype = value.dtype if value.dtype.kind == "f" else None
        matches = {
            id(x): name
            for name, x in reversed(self._plain)
            if np.shape(x) == value.shape and np.array_equal(np.asarray(x, dtype), value)
        }
        return next(iter(matches.values())) if len(matches) == 1 else None

    def likeness_of(self, value: Array) -> Likeness | None:
        """As Kᵀ or 1 − y. A tensor is known this way only as labels, which are copied too."""
        tensors = self._labels if value.dtype.kind in "iu" else []
        return likeness(value, tensors) or likeness(value, self._plain)


def callers_scope() -> Scope:
    return Scope(callers_frame())


def call_with_scope(f: Callable[..., T], *args: Any) -> tuple[T, Scope]:
    """f's result, and its variables as they were when it returned."""
    frames: list[FrameType] = []

    def spot(frame: FrameType, event: str, _: object) -> None:
        if event == "call" and not is_ours(frame):
            frames.append(frame)  # a frame that is kept keeps its variables
            sys.setprofile(None)

    if sys.getprofile():  # leave a running profiler be
        return f(*args), Scope(None)
    sys.setprofile(spot)
    try:
        result = f(*args)
    finally:
        sys.setprofile(None)
    return result, Scope(frames[0] if frames else None)


def _contents(name: str, x: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(x, list | tuple | dict) and len(x) <= MOST_ITEMS and name != "Out":
        for key, item in x.items() if isinstance(x, dict) else enumerate(x):
            if isinstance(item, Tensor) and isinstance(key, int | str):
                yield f"{name}[{key!r}]", item
    elif hasattr(type(x), "named_parameters"):
        yield from ((f"{name}.{key}", parameter) for key, parameter in x.named_parameters())
