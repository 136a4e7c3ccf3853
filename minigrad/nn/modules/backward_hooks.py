"""Functions that see the gradients of a module's inputs and outputs, as Grad-CAM needs."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from minigrad.autograd.function import Function
from minigrad.engine.tensor import Tensor

Gradients: TypeAlias = tuple[Tensor | None, ...]


class Tap(Function):
    """Changes nothing on the way forward. On the way back, the gradients go through `listen`."""

    @staticmethod
    def forward(ctx: Any, listen: Callable[[Gradients], Gradients], *tensors: Tensor) -> Any:
        ctx.listen = listen
        return tensors

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Any:
        return None, *ctx.listen(gradients)


def _places(values: Sequence[Any]) -> list[int]:
    return [i for i, x in enumerate(values) if isinstance(x, Tensor) and x.requires_grad]


def _tapped(values: tuple[Any, ...], listen: Callable[[Gradients], Gradients]) -> tuple[Any, ...]:
    """`listen` gets a gradient for each of the values, with None for those that have none."""
    places, count = _places(values), len(values)

    def on_gradients(gradients: Gradients) -> Gradients:
        heard = listen(tuple(map(dict(zip(places, gradients, strict=True)).get, range(count))))
        return tuple(heard[i] for i in places)

    taps = iter(Tap.apply(on_gradients, *(values[i] for i in places)) if places else ())
    return tuple(next(taps) if i in places else x for i, x in enumerate(values))


def call_tapped(
    module: Any, hooks: Sequence[Callable[..., Any]], call: Callable[..., Any], args: Any
) -> Any:
    """`call(args)`, after which a backward pass calls each hook."""
    count, has_input_grads = len(args), bool(_places(args))
    grad_output: Gradients = ()

    def at_inputs(grad_input: Gradients) -> Gradients:
        for hook in hooks:
            grad_input = hook(module, grad_input, grad_output) or grad_input
            if len(grad_input) != count:
                raise RuntimeError(f"a backward hook must give None, or {count} gradient(s)")
        return grad_input

    def at_outputs(gradients: Gradients) -> Gradients:
        nonlocal grad_output
        grad_output = gradients
        if not has_input_grads:  # the backward pass will not get as far as the inputs
            at_inputs((None,) * count)
        return gradients

    result = call(_tapped(args, at_inputs))
    if not isinstance(result, tuple):
        return _tapped((result,), at_outputs)[0]
    return getattr(type(result), "_make", tuple)(_tapped(result, at_outputs))
