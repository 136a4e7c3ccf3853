"""Tensor's core: applying an op, and asking for gradients. Its other methods are in methods/."""

from __future__ import annotations

import threading
from collections.abc import Collection, Sequence
from typing import Any, TypeAlias

from numpy.typing import ArrayLike, DTypeLike

from minigrad.engine import stale
from minigrad.engine.backward import Observer, backpropagate
from minigrad.engine.dtypes import get_default_dtype, own_array, promoted
from minigrad.engine.errors import describe, failed
from minigrad.engine.graph import Node, free, newest_first
from minigrad.engine.mode import enable_grad, mode
from minigrad.engine.origins import remember, sources_of
from minigrad.ops.op import Array, Op, Value
from minigrad.surface.methods import Methods

_new = object.__new__
_accumulating = threading.Lock()


class Tensor(Methods):
    """An n-dimensional array that remembers how it was computed.

    Its array is never written to. An update points the Tensor at a new array, and any graph that
    used the old one keeps it. `Tensor(data)` makes floats; `mg.tensor(data)` keeps integers too.
    """

    __slots__ = ()  # the fields are listed in methods/fields.py

    def __init__(
        self,
        data: TensorLike,
        *,
        dtype: DTypeLike | None = None,
        requires_grad: bool = False,
        name: str | None = None,
    ) -> None:
        self._data = own_array(data, dtype)
        if dtype is None and self._data.dtype.kind != "f":
            self._data = self._data.astype(get_default_dtype())
        self._node = self._grad = self._view = None
        self._requires_grad = False
        if watcher := mode.get()[1]:
            watcher.made(self)
        self.requires_grad, self.name = requires_grad, name

    @staticmethod
    def _wrap(data: Array, node: Node | None = None) -> Tensor:
        """A Tensor round an array that is already ours."""
        tensor = _new(Tensor)
        tensor._data, tensor._node, tensor._requires_grad = data, node, node is not None
        tensor._grad = tensor._view = None
        return tensor

    def _apply(self, op: Op, operands: Sequence[Any], params: dict[str, Any]) -> Tensor:
        """Run an op's forward, and record it if a gradient may have to pass back through it."""
        recording, watcher, _ = mode.get()
        if watcher:
            return watcher.apply(self, op, operands, params)
        dtype = self._data.dtype  # self is one of the operands
        inputs, parents, alike = [], [], dtype.kind == "f"
        needs_grad = known_constant = False
        for x in operands:
            parent = None
            if alike and (type(x) is float or type(x) is int):
                x = dtype.type(x)
            elif isinstance(x, Tensor):
                if x._requires_grad:
                    parent, needs_grad = x._node, True
                elif x._node:
                    known_constant = True
                x = x._data
                alike = alike and (x.dtype is dtype or op.only_first_numeric)
            else:
                alike = False
            inputs.append(x)
            parents.append(parent)
        if not alike:  # anything but tensors of one float dtype and Python numbers
            inputs, known_constant = promoted(op, operands), True
        try:
            out = op.forward(*inputs, **params) if params else op.forward(*inputs)
        except (ValueError, IndexError, TypeError) as error:
            raise failed(op, operands, error) from None
        if op.saves:
            out, work = out
            inputs.append(work)
        result = _new(Tensor)
        result._data, result._requires_grad = out, False
        result._node = result._grad = result._view = None
        if recording and op.differentiable:
            if needs_grad:
                result._node = node = Node(result, op, inputs, parents, params)
                result._requires_grad = True
                if known_constant:
                    node.sources = sources_of(operands)
            else:
                remember(result, op, operands, inputs, params)
        return result

    def backward(
        self,
        gradient: TensorLike | None = None,
        retain_graph: bool | None = None,
        create_graph: bool = False,
        inputs: Tensor | Sequence[Tensor] | None = None,
    ) -> None:
        """Add ∂self/∂t to `t.grad`, for each tensor t behind this one (or each of `inputs`).

        gradient:     ∂L/∂self, needed unless this tensor is a single number.
        retain_graph: keep the graph for another backward pass.
        create_graph: record this pass, so that the gradients can be differentiated in turn.
        """
        recording, watcher, _ = mode.get()
        if create_graph and not recording:
            return enable_grad(self.backward)(gradient, retain_graph, create_graph, inputs)
        wanted = None if inputs is None else set(nodes_of(inputs, "input"))
        nodes, grads = differentiate([self], [gradient], wanted, create_graph)
        alive = [
            (tensor, grad)
            for node, grad in grads.items()
            if (tensor := node.tensor()) is not None
            and tensor._node is node
            and tensor._requires_grad
        ]
        for tensor, _ in alive if watcher else ():
            watcher.touch_grad(tensor, reading=True)
        if any([tensor._grad is not None for tensor, _ in alive]):  # noqa: C419 (a list is quicker)
            stale.before_adding([tensor for tensor, _ in alive if tensor.is_leaf])
        with _accumulating:  # only now, when nothing more can fail, does any tensor change
            for tensor, grad in alive:
                tensor._accumulate(grad)
        if not (create_graph if retain_graph is None else retain_graph):
            free(nodes, wanted)


TensorLike: TypeAlias = Tensor | ArrayLike


def differentiate(
    outputs: Sequence[Tensor],
    gradients: Sequence[TensorLike | None],
    wanted: Collection[Node] | None = None,
    on_tensors: bool = False,
    observer: Observer | None = None,
) -> tuple[list[Node], dict[Node, Tensor]]:
    """Run a backward pass that changes nothing. Returns the nodes visited, and the gradients.

    The rules run on Tensors if `on_tensors`, and are then recorded if grad mode is on.
    """
    watcher = mode.get()[1]
    run = watcher.differentiate if watcher else run_backward
    return run(outputs, gradients, wanted, on_tensors, observer)


def run_backward(
    outputs: Sequence[Tensor],
    gradients: Sequence[TensorLike | None],
    wanted: Collection[Node] | None,
    on_tensors: bool,
    observer: Observer | None,
) -> tuple[list[Node], dict[Node, Tensor]]:
    seeds: dict[Node, Value] = {}
    for i, node in enumerate(nodes_of(outputs)):
        seed = _seed(outputs[i], gradients[i])
        seed = Tensor._convert(seed) if on_tensors else getattr(seed, "_data", seed)
        seeds[node] = seeds[node] + seed if node in seeds else seed
    nodes = newest_first(seeds, wanted)
    grads = backpropagate(nodes, seeds, wanted, Tensor._wrap if on_tensors else None, observer)
    for node, grad in grads.items():  # two nodes may share a gradient, and each needs its own
        grads[node] = grad.clone() if on_tensors else Tensor._wrap(grad)
    return nodes, grads


def nodes_of(tensors: Tensor | Sequence[Tensor], role: str = "output") -> list[Node]:
    """The graph's node for each tensor, all of which must require grad."""
    nodes = []
    for tensor in [tensors] if isinstance(tensors, Tensor) else tensors:
        if not isinstance(tensor, Tensor):
            raise TypeError(f"an {role} to differentiate must be a Tensor, not {describe(tensor)}")
        if tensor._node is None or not tensor._requires_grad:
            raise RuntimeError(
                f"the {role}, {describe(tensor)}, does not require grad. Set requires_grad=True on"
                " the leaves before computing with them, outside no_grad and without detach()"
            )
        nodes.append(tensor._node)
    if not nodes:
        raise ValueError(f"there is no {role} to differentiate: the list is empty")
    return nodes


def _seed(output: Tensor, gradient: TensorLike | None) -> Value:
    """∂L/∂output, where the pass starts. By default L is the output itself."""
    if gradient is None:
        if output._data.size != 1:
            raise RuntimeError(
                f"backward needs a scalar, but got {describe(output)}."
                " Reduce it with sum() or mean(), or pass a gradient of that shape"
            )
        one = output._data.dtype.type(1)
        return one.reshape(output.shape) if output._data.ndim else one
    return output._as_gradient(gradient)
