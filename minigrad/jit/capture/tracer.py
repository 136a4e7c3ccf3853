"""Watching a function run, and writing down each op. The backward pass is the engine's own."""

import contextlib
import functools
import weakref
from collections.abc import Iterable, Iterator, Sequence
from types import FrameType
from typing import Any

import numpy as np

from minigrad.engine.backward import adding_to_grads, differentiate
from minigrad.engine.dtypes import own_array, promoted
from minigrad.engine.errors import callers_frame, describe, refusal
from minigrad.engine.graph import Node, Wanted, newest_first, nodes_of, now
from minigrad.engine.mode import GradMode, is_grad_enabled
from minigrad.engine.state import array_of, set_array
from minigrad.engine.tensor import Tensor, wrap
from minigrad.engine.watching import Watcher
from minigrad.jit.capture.launcher import Uncompilable
from minigrad.jit.capture.optimizers import InputOptimizer
from minigrad.jit.capture.stand_ins import StandIn, tensor_within
from minigrad.jit.capture.tensors import Tensors, new_object
from minigrad.jit.passes import Simplifier
from minigrad.jit.program import Line, Var
from minigrad.ops import identity, indexing
from minigrad.ops.families import RANDOM
from minigrad.ops.op import Op, Params, Value
from minigrad.ops.random import Stream
from minigrad.optim.optimizer import Optimizer


class Tracer(Watcher):
    """It is both the engine's Watcher and its Tracing."""

    def __init__(self) -> None:
        self.simplifier, self.tensors = Simplifier(), Tensors()
        self.var, self.start = self.tensors.var, now()
        self.optimizers: dict[int, InputOptimizer] = {}
        self.streams: dict[Stream, Any] = {}  # with the state that each had
        self.born: list[weakref.ref[Tensor]] = []
        self.frames: dict[FrameType, None] = {}
        self.wanted: set[Node] = set()  # by a backward pass that gives only some gradients
        self.has_failed = False  # whether an op has raised, or been refused
        self._phase, self._locks = "forward", contextlib.ExitStack()

    def apply(self, tensor: Tensor, op: Op, operands: Sequence[Any], params: Params) -> Tensor:
        try:
            return self._apply(tensor, op, operands, params)
        except Exception:
            self.has_failed = True
            raise

    def _apply(self, tensor: Tensor, op: Op, operands: Sequence[Any], params: Params) -> Tensor:
        if self._phase == "forward" and "raise" in np.geterr().values():
            raise Uncompilable("has NumPy raise errors for overflow and the like")
        self._name(operands)
        given = self._converted(op, operands)
        inputs = [self.var(x) for x in given]
        if op is indexing.index and any(x.dtype == bool and x.varies for x in inputs[1:]):
            raise refusal(
                "the shape of x[mask] depends on the data, and a compiled function's shapes are"
                " fixed. Keep the shape, with mg.where(mask, x, 0) or x.masked_fill(~mask, 0)"
            )
        if op in RANDOM:
            self.streams.setdefault(params["stream"], params["stream"].rng.bit_generator.state)
        result = super().apply(given[0] if given else tensor, op, given, params)
        self.born.append(weakref.ref(result))
        if op.pure and any(array_of(result) is array_of(x) for x in given):
            return result  # such as clone, which has nothing to compute
        if not result.requires_grad:  # two results may be one object, as every np.True_ is
            set_array(result, new_object(array_of(result)))
        node: Any = result.grad_fn
        saved = node.inputs[-1:] if op.saves and node else []
        self.record(op, inputs, params, array_of(result), *saved)
        return result

    def _converted(self, op: Op, operands: Sequence[Any]) -> list[Tensor]:
        """As tensors of the right dtypes, so that the engine has nothing to convert unseen."""
        as_passed = [array_of(x.tensor) if type(x) is StandIn else x for x in operands]
        pairs = zip(map(tensor_within, operands), promoted(op, as_passed), strict=True)
        return [
            self.tensors.as_traced(x if x.dtype == array.dtype else x.to(array.dtype))
            if isinstance(x, Tensor)
            else self.new_tensor(array, None)
            for x, array in pairs
        ]

    def record(self, op: Op, inputs: list[Var], params: dict[str, Any], *values: Any) -> list[Var]:
        line = Line(op, inputs, params, list(map(Var.like, values)), self._phase)
        outputs = self.simplifier.add(line, values)
        for value, var in zip(values, outputs, strict=True):
            self.tensors.note(value, var)
        return outputs

    def differentiate(
        self, outputs: Sequence[Tensor], gradients: Sequence[Any], wanted: Wanted, on_tensors: bool
    ) -> tuple[list[Node], dict[Node, Tensor]]:
        if any(n.op and n.born < self.start for n in newest_first(nodes_of(outputs), wanted)):
            if any(x.argument and not x.tensor.is_leaf for x in self.tensors.inputs.values()):
                raise Uncompilable(
                    "passes a gradient back to the graph of an argument", warns=False
                )
            raise refusal(
                "this backward pass reaches a tensor that was computed outside the compiled"
                " function. Compute it inside, pass it as an argument, or detach() it"
            )
        self.wanted.update(wanted or ())
        forward = {line.outputs[0] for line in self.simplifier.lines}

        def label(node: Node, i: int, g: Value, share: Value) -> Value:
            for gradient, of in ((g, node.out), (share, node.inputs[i])):
                var = self.var(gradient)
                if node.op and not var.gradient_of and gradient.shape == of.shape:
                    _name_as_gradient(var, self.tensors.var_of_array(of), forward)
                    var.through = node.op.name if gradient is not g else ""
            return share

        with self.phase("backward"), GradMode(on_tensors and is_grad_enabled()):
            nodes, grads = differentiate(outputs, gradients, wanted, True, label)
        for node, grad in grads.items():
            if (tensor := node.tensor()) is not None:
                _name_as_gradient(self.var(grad), self.var(tensor), forward)
        return nodes, grads

    def read(self, tensor: Tensor) -> None:
        if self.var(tensor).varies:
            self.has_failed = True
            raise refusal(
                f"a compiled function cannot read {describe(tensor)} in Python, as item(), print,"
                " `if`, numpy() and some of NumPy's functions do: it would only ever see the first"
                " call's value. Return the tensor and read it outside, choose between values with"
                " mg.where, or use minigrad's form of the function"
            )

    def new_tensor(self, data: Any, dtype: Any) -> Tensor:
        if type(data) is StandIn:
            return identity.clone(data.tensor).to(dtype)
        array = new_object(own_array(data, dtype))
        self.tensors.note(array, self.simplifier.constant(array))
        self.born.append(weakref.ref(tensor := wrap(array)))
        return tensor

    def as_array(self, tensor: Tensor) -> Any:
        if self.var(tensor).varies:
            return StandIn(identity.detach(tensor), stays_an_array=True)
        return tensor.numpy().copy()[()]

    def about_to_change(self, tensor: Tensor) -> None:
        if found := self.tensors.input(tensor):
            found.is_changed = True

    def uses_grads(self, tensors: Iterable[Tensor], reading: bool) -> None:
        self._locks.enter_context(adding_to_grads)  # or putting them back could undo another's sum
        for tensor in tensors:
            self.tensors.uses_grad(tensor, reading)

    def uses_optimizer(self, optimizer: Optimizer, settings: bool) -> None:
        if id(optimizer) not in self.optimizers:
            self.optimizers[id(optimizer)] = InputOptimizer(optimizer)
        self.optimizers[id(optimizer)].settings_read |= settings

    def stepping(self, optimizer: Any) -> Any:
        self.uses_optimizer(optimizer, settings=False)
        return functools.partial(self.optimizers[id(optimizer)].update_all, self)

    def give_up(self, reason: str) -> None:
        raise Uncompilable(reason)

    def restore(self) -> None:
        """Put back all that the trace has changed."""
        self.frames.clear()
        self.tensors.restore()
        for optimizer in self.optimizers.values():
            optimizer.restore()
        for stream, before in self.streams.items():
            stream.rng.bit_generator.state = before
        self._locks.close()

    @contextlib.contextmanager
    def phase(self, phase: str) -> Iterator[None]:
        self._phase = phase
        yield
        self._phase = "forward" if phase == "update" else "after backward"

    def _name(self, operands: Sequence[Any]) -> None:
        """Give these the names that they have in the user's code."""
        self.frames[frame := callers_frame()] = None
        tensors = [x for x in map(tensor_within, operands) if isinstance(x, Tensor)]
        if unnamed := [x for x in tensors if self.var(x).name is None or x.name]:
            names = {id(tensor_within(x)): name for name, x in frame.f_locals.items()}
            for x in unnamed:
                self.var(x).name = x.name or names.get(id(x))

    def name_the_rest(self) -> None:
        for frame in self.frames:
            for name, held in frame.f_locals.items():
                x = tensor_within(held)
                if isinstance(x, Tensor) and (var := self.tensors.var_of_array(array_of(x))):
                    var.name = x.name or var.name or name


def _name_as_gradient(var: Var, of: Var | None, forward: set[Var]) -> None:
    behind = of
    while behind and behind is not var:  # in x²/2, x is its own gradient
        behind = behind.gradient_of
    if not behind and not var.gradient_of and var.varies and var not in forward:
        var.gradient_of = of
