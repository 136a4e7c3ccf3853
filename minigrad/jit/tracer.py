"""Watching a function run, and writing down each op. The backward pass is the engine's own."""

import contextlib
import weakref
from collections.abc import Collection, Iterator, Sequence
from types import FrameType
from typing import Any

import numpy as np

from minigrad.autograd.stand_ins import FromArrays, asked_of_an_array
from minigrad.engine.backward import Observer
from minigrad.engine.dtypes import promoted
from minigrad.engine.errors import callers_frame, describe
from minigrad.engine.graph import Node, newest_first, now
from minigrad.engine.mode import GradMode, is_grad_enabled
from minigrad.engine.tensor import Tensor, TensorLike, nodes_of, run_backward
from minigrad.engine.watching import UNWATCHED, Watcher
from minigrad.jit.outside import Cell, HeldOptimizer, Outside
from minigrad.jit.program import Program, Var
from minigrad.notation.scope import place_of
from minigrad.ops import indexing
from minigrad.ops.op import Array, Op, Value
from minigrad.optim import updates

MINUS_LR = Op("rate_of", "-lr", updates.minus_lr)


def refusal(problem: str) -> RuntimeError:
    return RuntimeError(f"{place_of(callers_frame())}: {problem}")


class Tracer(Watcher):
    """A value is known by its array. Each array in the trace is a new object, and is kept alive."""

    def __init__(self) -> None:
        self.program, self.outside, self.start = Program(), Outside(), now()
        self.born: list[weakref.ref[Tensor]] = []
        self.frames: dict[FrameType, None] = {}
        self.wanted: set[Node] = set()  # by a backward pass that gives only some gradients
        self._forward: set[Var] = set()
        self._known: dict[int, tuple[Array, Var]] = {}
        self._converted: set[int] = set()  # numbers and arrays that became tensors only to be used

    def var(self, tensor: Tensor) -> Var:
        """A tensor whose array is unknown was there before: it is read afresh on each call."""
        if id(tensor._data) not in self._known:
            self.admit(tensor)
        return self._known[id(tensor._data)][1]

    def admit(self, tensor: Tensor, holder: Cell | None = None) -> Cell:
        data = _new_object(tensor._data)
        cell = self.outside.add(tensor, Var(data, name=tensor.name), holder)
        self._known[id(data)] = data, cell.var
        return cell

    def made(self, tensor: Tensor) -> None:
        tensor._data = _new_object(tensor._data)
        self._known[id(tensor._data)] = tensor._data, self.program.constant(tensor._data)
        self.born.append(weakref.ref(tensor))
        if asked_of_an_array():
            self._converted.add(id(tensor._data))

    def touch(self, tensor: Tensor) -> None:
        self.var(tensor)

    def touch_grad(self, tensor: Tensor, reading: bool) -> None:
        self.var(tensor)
        if (cell := self.outside.cells.get(id(tensor))) and cell.grad_use is None:
            cell.grad_use = "read" if reading else "replaced"
            if reading and tensor._grad is not None and id(tensor._grad._data) not in self._known:
                self.admit(tensor._grad, cell).var.gradient_of = cell.var

    def consult(self, owner: Any, settings: bool = True) -> None:
        self.outside.consult(owner, settings)

    def read(self, tensor: Tensor) -> None:
        if not self.var(tensor).constant:
            raise refusal(
                f"a compiled function cannot read {describe(tensor)} in Python, as item(), print,"
                " `if`, numpy() and some of NumPy's functions do: it would only ever see the first"
                " call's value. Return the tensor and read it outside, choose between values with"
                " mg.where, or use minigrad's form of the function"
            )

    def side_effect(self, what: str) -> None:
        raise refusal(f"{what} would happen only once in a compiled function. Do it outside")

    def displaced(self) -> None:
        raise refusal(
            "detect_anomaly cannot start within a compiled function. Put it round the call"
        )

    def apply(
        self, tensor: Tensor, op: Op, operands: Sequence[Any], params: dict[str, Any]
    ) -> Tensor:
        tensors = [x for x in operands if isinstance(x, Tensor)]
        self._name(tensors)
        # Beside a true tensor, what stands for an array is promoted as an array would be.
        only_arrays = all(isinstance(x, FromArrays) for x in tensors)
        as_passed = [
            x._data if isinstance(x, FromArrays) and not only_arrays else x for x in operands
        ]
        # Convert the operands here, so that the engine has nothing to convert unseen.
        given = [
            x.to(array.dtype) if isinstance(x, Tensor) else Tensor._convert(array)
            for x, array in zip(operands, promoted(op, as_passed), strict=True)
        ]
        inputs = [self.var(x) for x in given]
        if op is indexing.index and any(
            x.value.dtype == bool and not x.constant for x in inputs[1:]
        ):
            raise refusal(
                "the shape of x[mask] depends on the data, and a compiled function's shapes are"
                " fixed. Keep the shape, with mg.where(mask, x, 0) or x.masked_fill(~mask, 0)"
            )
        if "stream" in params:
            self.outside.draws_from(params["stream"])
        with UNWATCHED:
            result = (given[0] if given else tensor)._apply(op, given, params)
        self.born.append(weakref.ref(result))
        own = [x for x in tensors if id(x._data) not in self._converted]
        deciding = [tensor] if op is indexing.index and tensor._stands_for_array else own
        if own and all(isinstance(x, FromArrays) for x in deciding) and asked_of_an_array():
            result.__class__ = FromArrays
        if op.pure and any(result._data is x._data for x in given):
            return result  # such as clone, which has nothing to compute
        if not result._requires_grad:
            result._data = _new_object(result._data)
        saved = result._node.inputs[-1:] if op.saves and result._node and result.grad_fn else []
        self._record(op, inputs, params, result._data, *saved)
        if tensors and not own:
            self._converted.add(id(result._data))
        return result

    def _record(self, op: Op, inputs: list[Var], params: dict[str, Any], *values: Any) -> list[Var]:
        outputs = self.program.add(op, inputs, params, *values)
        self._known |= {id(value): (value, var) for value, var in zip(values, outputs, strict=True)}
        return outputs

    def differentiate(
        self,
        outputs: Sequence[Tensor],
        gradients: Sequence[TensorLike | None],
        wanted: Collection[Node] | None,
        on_tensors: bool,
        observer: Observer | None,
    ) -> tuple[list[Node], dict[Node, Tensor]]:
        if observer:
            self.side_effect("explaining or checking a gradient")
        if any(n.op and n.born < self.start for n in newest_first(nodes_of(outputs), wanted)):
            raise refusal(
                "this backward pass reaches a tensor that was computed outside the compiled"
                " function. Compute it inside, pass it as an argument, or detach() it"
            )

        self.wanted.update(wanted or ())

        def label(node: Node, i: int, g: Value, share: Value) -> Value:
            for gradient, of in ((g, node.out), (share, node.inputs[i])):
                var = self.var(gradient)
                if node.op and not var.gradient_of and gradient.shape == of.shape:
                    self._is_gradient(var, self._known[id(of)][1])
                    var.through = node.op.name if gradient is not g else ""
            return share

        self._forward = {line.outputs[0] for line in self.program.lines}
        with self._phase("backward"), GradMode(on_tensors and is_grad_enabled()):
            nodes, grads = run_backward(outputs, gradients, wanted, True, label)
        for node, grad in grads.items():
            if (tensor := node.tensor()) is not None:
                self._is_gradient(self.var(grad), self.var(tensor))
        return nodes, grads

    def _is_gradient(self, var: Var, of: Var) -> None:
        behind: Var | None = of
        while behind and behind is not var:  # in x²/2, x is its own gradient
            behind = behind.gradient_of
        if not behind and not var.gradient_of and not var.constant and var not in self._forward:
            var.gradient_of = of

    def stepping(self, optimizer: Any, update: Any) -> Any:
        held = self.outside.consult(optimizer, settings=False)
        op = Op(update.__name__, "", update, saves=True, pure=False)
        params = [p for group in optimizer._groups for p in group["params"]]
        for p in params:
            self.touch_grad(p, reading=True)
        stepped = iter([p for p in params if p._grad is not None])

        def traced(data: Array, grad: Array, state: Any, group: Any) -> Any:
            p = next(stepped)
            if update is updates.sgd and not any(group[key] for key in updates.SGD_EXTRAS):
                return self._descend(p, held, group), state
            inputs = [self.var(p), self.var(p._grad), *held.inputs(p, group)]
            with UNWATCHED, self._phase("update"):
                results = update(data, grad, state, group)
                held.stepped(p, inputs[0], self._record(op, inputs, {}, *results)[1])
            return results

        return traced

    def _descend(self, p: Any, held: HeldOptimizer, group: Any) -> Array:
        held.plain.add(id(group))
        rate = updates.minus_lr(group, p.dtype).copy()
        with self._phase("update"), GradMode(False):
            settings = [held.group_vars[id(group)]]
            self._record(MINUS_LR, settings, {"dtype": p.dtype}, rate)[0].name = "minus_lr"
            moved = updates.descend(p, p._grad, Tensor._wrap(rate))
        self.var(moved).follows = self.var(p)
        return moved._data

    @contextlib.contextmanager
    def _phase(self, phase: str) -> Iterator[None]:
        self.program.phase = phase
        yield
        self.program.phase = "forward" if phase == "update" else "after backward"

    def _name(self, tensors: Sequence[Tensor]) -> None:
        """Give these the names that they have in the user's code."""
        frame = callers_frame()
        self.frames[frame] = None
        unnamed = {id(x): x for x in tensors if self.var(x).name is None or x.name}
        names = {id(x): name for name, x in frame.f_locals.items()} if unnamed else {}
        for key, x in unnamed.items():
            self.var(x).name = x.name or names.get(key)

    def name_the_rest(self) -> None:
        for frame in self.frames:
            for name, x in frame.f_locals.items():
                if isinstance(x, Tensor) and id(x._data) in self._known:
                    self.var(x).name = x.name or self.var(x).name or name


def _new_object(array: Array) -> Array:
    """The same values. Tensors may share an array today, and not on the next call."""
    return np.asarray(array).view()
