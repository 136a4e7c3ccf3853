"""The ops as functions: mg.exp(x) for x.exp(), and those that take several tensors alike."""

import functools
import inspect
import itertools
from collections.abc import Callable, Sequence
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

from minigrad.engine.errors import describe
from minigrad.engine.tensor import Tensor, TensorLike
from minigrad.ops import indexing, logic
from minigrad.surface.arguments import axis_of, numpy_spelling
from minigrad.surface.creation import as_tensor, as_tensors

P = ParamSpec("P")
R = TypeVar("R")


def _function(
    method: Callable[Concatenate[Tensor, P], R], binary: bool = False
) -> Callable[Concatenate[TensorLike, P], R]:
    """The method as a function, whose first argument may be a number, a list or an array."""

    @functools.wraps(method)
    def function(input: Any, *args: Any, **kwargs: Any) -> R:
        if not isinstance(input, Tensor):
            # As on the left of an operator, a number takes the other operand's dtype.
            input = as_tensors(input, *[*args, *kwargs.values()][: 1 if binary else 0])[0]
        return method(input, *args, **kwargs)

    signature = inspect.signature(method)
    first, *rest = signature.parameters.values()
    parameters = [first.replace(name="input", annotation="TensorLike"), *rest]
    function.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    function.__module__, function.__qualname__ = __name__, method.__name__  # so that it pickles
    return cast(Any, function)


add = _function(Tensor.add, binary=True)
sub = _function(Tensor.sub, binary=True)
mul = _function(Tensor.mul, binary=True)
div = _function(Tensor.div, binary=True)
pow = _function(Tensor.pow, binary=True)
maximum = _function(Tensor.maximum, binary=True)
minimum = _function(Tensor.minimum, binary=True)
logaddexp = _function(Tensor.logaddexp, binary=True)
xlogy = _function(Tensor.xlogy, binary=True)
matmul = _function(Tensor.matmul, binary=True)
mm = _function(Tensor.mm, binary=True)
bmm = _function(Tensor.bmm, binary=True)
dot = _function(Tensor.dot, binary=True)
outer = _function(Tensor.outer, binary=True)

eq = _function(Tensor.eq, binary=True)
ne = _function(Tensor.ne, binary=True)
lt = _function(Tensor.lt, binary=True)
le = _function(Tensor.le, binary=True)
gt = _function(Tensor.gt, binary=True)
ge = _function(Tensor.ge, binary=True)
isclose = _function(Tensor.isclose, binary=True)
allclose = _function(Tensor.allclose, binary=True)
equal = _function(Tensor.equal, binary=True)

neg = _function(Tensor.neg)
abs = _function(Tensor.abs)
sign = _function(Tensor.sign)
floor = _function(Tensor.floor)
round = _function(Tensor.round)
rsqrt = _function(Tensor.rsqrt)
sqrt = _function(Tensor.sqrt)
square = _function(Tensor.square)
exp = _function(Tensor.exp)
expm1 = _function(Tensor.expm1)
log = _function(Tensor.log)
log1p = _function(Tensor.log1p)
log2 = _function(Tensor.log2)
sin = _function(Tensor.sin)
cos = _function(Tensor.cos)
tanh = _function(Tensor.tanh)
sigmoid = _function(Tensor.sigmoid)
relu = _function(Tensor.relu)
clamp = _function(Tensor.clamp)
masked_fill = _function(Tensor.masked_fill)

logical_and = _function(Tensor.logical_and)
logical_or = _function(Tensor.logical_or)
logical_not = _function(Tensor.logical_not)
isnan = _function(Tensor.isnan)
isinf = _function(Tensor.isinf)
isfinite = _function(Tensor.isfinite)
all = _function(Tensor.all)
any = _function(Tensor.any)

sum = _function(Tensor.sum)
mean = _function(Tensor.mean)
prod = _function(Tensor.prod)
var = _function(Tensor.var)
std = _function(Tensor.std)
norm = _function(Tensor.norm)
max = _function(Tensor.max)
min = _function(Tensor.min)
amax = _function(Tensor.amax)
amin = _function(Tensor.amin)
argmax = _function(Tensor.argmax)
argmin = _function(Tensor.argmin)
sort = _function(Tensor.sort)
argsort = _function(Tensor.argsort)
topk = _function(Tensor.topk)
cumsum = _function(Tensor.cumsum)
logsumexp = _function(Tensor.logsumexp)
softmax = _function(Tensor.softmax)
log_softmax = _function(Tensor.log_softmax)

clone = _function(Tensor.clone)
reshape = _function(Tensor.reshape)
view = _function(Tensor.view)
contiguous = _function(Tensor.contiguous)
flatten = _function(Tensor.flatten)
squeeze = _function(Tensor.squeeze)
unsqueeze = _function(Tensor.unsqueeze)
transpose = _function(Tensor.transpose)
permute = _function(Tensor.permute)
expand = _function(Tensor.expand)
broadcast_to = _function(Tensor.broadcast_to)
chunk = _function(Tensor.chunk)
unbind = _function(Tensor.unbind)
flip = _function(Tensor.flip)
tril = _function(Tensor.tril)
triu = _function(Tensor.triu)
diag = _function(Tensor.diag)
trace = _function(Tensor.trace)
gather = _function(Tensor.gather)


@numpy_spelling
def split(
    tensor: TensorLike, split_size_or_sections: int | Sequence[int], dim: int = 0
) -> tuple[Tensor, ...]:
    """Pieces of this length (the last may be shorter), or of these lengths."""
    return as_tensor(tensor).split(split_size_or_sections, dim)


def where(condition: TensorLike, input: TensorLike, other: TensorLike) -> Tensor:
    """`input` where the condition holds, and `other` elsewhere."""
    return logic.where(as_tensor(condition)._as_condition(), input, other)


@numpy_spelling
def cat(tensors: Sequence[TensorLike], dim: int = 0) -> Tensor:
    """The tensors joined end to end, along an axis that they have."""
    pieces = _pieces("cat", tensors)
    # As in PyTorch, tensor([]) joins anything, so that a result can be built up from nothing.
    pieces = [piece for piece in pieces if piece.shape != (0,)] or pieces
    for piece in pieces:
        if piece.ndim == 0:
            raise ValueError("cat cannot join 0-d tensors; use stack")
        if piece.ndim != pieces[0].ndim:
            raise ValueError(f"cat cannot join {describe(pieces[0])} and {describe(piece)}")
    axis = axis_of(pieces[0], dim)
    edges = tuple(itertools.accumulate((piece.shape[axis] for piece in pieces), initial=0))
    return indexing.cat(*pieces, axis=axis, edges=edges)


@numpy_spelling
def stack(tensors: Sequence[TensorLike], dim: int = 0) -> Tensor:
    """Tensors of one shape, joined along a new axis."""
    pieces = _pieces("stack", tensors)
    for piece in pieces:
        if piece.shape != pieces[0].shape:
            raise ValueError(f"stack needs one shape: {describe(pieces[0])}, {describe(piece)}")
    return cat([piece.unsqueeze(dim) for piece in pieces], dim)


def _pieces(function: str, tensors: Sequence[TensorLike]) -> list[Tensor]:
    if not isinstance(tensors, Sequence):
        raise TypeError(f"{function} needs a list of tensors, not {describe(tensors)}")
    if not tensors:
        raise ValueError(f"{function} needs at least one tensor")
    return as_tensors(*tensors)
