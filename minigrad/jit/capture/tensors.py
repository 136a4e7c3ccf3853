"""Which variable a tensor holds, and the tensors that were there before the call."""

from __future__ import annotations

import numpy as np

from minigrad.engine import state
from minigrad.engine.state import array_of
from minigrad.engine.tensor import Tensor
from minigrad.jit.program import Var
from minigrad.ops.op import Array


class InputTensor:
    """A tensor that each call reads afresh: an argument, a parameter, or one of their gradients."""

    def __init__(self, tensor: Tensor, grad_of: InputTensor | None) -> None:
        self.tensor, self.grad_of = tensor, grad_of
        self.before, self.signature = state.state_of(tensor), state.signature(tensor)
        self.array = new_object(self.before.array)  # which stands for its values in the trace
        self.var = Var(tensor.shape, tensor.dtype, name=tensor.name)
        self.argument: str | None = None  # for an argument, the launcher's variable that holds it
        self.is_array = False  # whether that argument is an array
        self.grad_use: str | None = None  # whether its .grad was first "read" or "replaced"
        self.is_changed = False  # by the traced function; another thread may change it too


class Tensors:
    """A value is known by its array. Each array in the trace is a new object, and is kept alive."""

    def __init__(self) -> None:
        self.inputs: dict[int, InputTensor] = {}
        self._known: dict[int, tuple[Array, Var]] = {}

    def note(self, array: Array, var: Var) -> None:
        self._known[id(array)] = array, var

    def var_of_array(self, array: Array) -> Var | None:
        return self._known.get(id(array), (None, None))[1]

    def var_of(self, array: Array) -> Var:
        return self._known[id(array)][1]

    def var(self, tensor: Tensor) -> Var:
        return self.var_of_array(array_of(tensor)) or self.admit(tensor).var

    def input(self, tensor: Tensor) -> InputTensor | None:
        """Its record as an input, unless it was made during the trace."""
        self.var(tensor)
        return self.inputs.get(id(tensor))

    def admit(self, tensor: Tensor, grad_of: InputTensor | None = None) -> InputTensor:
        if id(tensor) not in self.inputs:
            new = self.inputs[id(tensor)] = InputTensor(tensor, grad_of)
            self.note(new.array, new.var)
        return self.inputs[id(tensor)]

    def as_traced(self, tensor: Tensor) -> Tensor:
        """With an array that the trace knows. An input gets a twin, so as not to disturb it."""
        if self.var_of_array(array_of(tensor)):
            return tensor
        return state.twin(tensor, self.admit(tensor).array)

    def uses_grad(self, tensor: Tensor, reading: bool) -> None:
        if (found := self.input(tensor)) and found.grad_use is None:
            found.grad_use = "read" if reading else "replaced"
            if reading and (grad := found.before.grad) is not None:
                own = self.admit(grad, found)
                own.var.gradient_of, own.is_changed = found.var, True  # backward may add to it

    def restore(self) -> None:
        for found in self.inputs.values():
            now = found.before if found.is_changed else state.state_of(found.tensor)
            if found.is_changed or found.grad_use:
                state.restore(found.tensor, now._replace(grad=found.before.grad))


def new_object(array: Array) -> Array:
    """The same values. Two tensors may share an array today, and not on the next call."""
    return np.asarray(array).view()
