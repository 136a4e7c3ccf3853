"""Which ops a layer's call made. No gradient needs this; it lets an explanation go by layers.

A call is noted on the node of its result, with the time at which it began. Its ops are the nodes
behind that result which were born since then, so those of another thread are never among them.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from minigrad.engine.graph import Node, ancestors, now
from minigrad.engine.mode import Function, mode
from minigrad.engine.tensor import Tensor


class Sources(list[Node | None]):
    """A node's `sources`, and the calls that returned it. So backward frees both together."""

    __slots__ = ("calls",)
    calls: list[tuple[Any, ...]]


class Call(NamedTuple):
    """A call of a module, or of a function that is marked as a `layer`."""

    start: int
    kind: Any  # the module's class, or the function
    module: Callable[[], Any] | None = None  # a weak reference
    textbook: Callable[[Any], Any] | None = None
    args: Any = ()  # each array among them is an Argument
    kwargs: Any = None
    others: tuple[int, ...] = ()  # when the function's further results were born

    def nodes(self, result: Node) -> list[Node]:
        """Those that it made on the way to this result."""
        behind = ancestors([result], lambda node: node.born > self.start)
        return [node for node in behind if node.op and node.born > self.start]


class Argument:
    """An array as a layer saw it. Like a node, it does not keep the Tensor alive."""

    __slots__ = ("array", "node")

    def __init__(self, node: Node | None, array: Any) -> None:
        self.node, self.array = node, array


def calls_of(node: Node) -> list[Call]:
    """The calls that made and returned this node, from the innermost out."""
    return [Call(*fields) for fields in getattr(node.sources, "calls", ())]


def note(result: Any, call: tuple[Any, ...]) -> None:
    """`call` has the fields of a Call, which itself takes too long to make."""
    if isinstance(result, Tensor):
        node = result._node
        if node and node.born > call[0] and node.op:
            if type(sources := node.sources) is Sources:
                sources.calls.append(call)
            else:
                node.sources = sources = Sources(sources)
                sources.calls = [call]
    elif type(result) is tuple:
        for part in result:
            note(part, call)


def layer(textbook: Callable[[Any], Any]) -> Callable[[Function], Function]:
    """Mark a function as one step of an explanation. textbook.py says what it is given."""

    def decorate(function: Any) -> Any:
        @functools.wraps(function)
        def noted(*args: Any, **kwargs: Any) -> Any:
            current = mode.get()
            if current.tracer or not current.recording:
                return function(*args, **kwargs)
            seen = list(map(_kept, args))  # first, as the function may update one in place
            named = kwargs and {name: _kept(x) for name, x in kwargs.items()}
            start, result = now(), function(*args, **kwargs)
            first, others = result, ()
            if type(result) is tuple:
                first, others = result[0], tuple(x._node.born for x in result[1:] if x._node)
            note(first, (start, function, None, textbook, seen, named, others))
            return result

        return noted

    return decorate


def _kept(x: Any) -> Any:
    if isinstance(x, Tensor):
        return Argument(x._node, x._data)
    return Argument(None, x.copy()) if isinstance(x, np.ndarray) else x
