"""Random tensors. The numbers come from NumPy's generator, so they differ from PyTorch's."""

import operator
from typing import Any, Unpack

import numpy as np

from minigrad.engine.arguments import sizes
from minigrad.engine.creation import Options, Size, as_tensor, leaf, like, shape_of
from minigrad.engine.dtypes import as_dtype
from minigrad.engine.tensor import Tensor, TensorLike
from minigrad.ops import random
from minigrad.ops.op import Op, Shape

_rng: Any = None  # made on first use, because importing np.random is slow


def manual_seed(seed: int) -> None:
    """Make the draws that follow repeatable."""
    global _rng
    _rng = np.random.default_rng(operator.index(seed) % 2**64)


def _draw(op: Op, **params: Any) -> Tensor:
    global _rng
    _rng = _rng or np.random.default_rng()
    return Tensor(0.0)._apply(op, (), {"rng": _rng, **params})


def _draw_floats(op: Op, shape: Shape, options: Options) -> Tensor:
    if (dtype := as_dtype(options.get("dtype"))).kind != "f":
        raise TypeError(f"{op.name} draws floats, not {dtype}; use randint for integers")
    return leaf(_draw(op, shape=shape, dtype=dtype), None, **options)


def rand(*lengths: Size, size: Size | None = None, **options: Unpack[Options]) -> Tensor:
    """Uniform on [0, 1)."""
    return _draw_floats(random.uniform, shape_of(lengths, size), options)


def randn(*lengths: Size, size: Size | None = None, **options: Unpack[Options]) -> Tensor:
    """Normal, with mean 0 and variance 1."""
    return _draw_floats(random.normal, shape_of(lengths, size), options)


def randint(
    low: int = 0, high: Size | None = None, size: Size | None = None, **options: Unpack[Options]
) -> Tensor:
    """Whole numbers from `low` up to but not including `high`. `randint(n, size)` starts at 0."""
    if high is None or size is None:
        low, high, size = 0, low, high if size is None else size
    if size is None or np.ndim(high) != 0:
        raise TypeError("call randint(high, size) or randint(low, high, size)")
    low, high = sizes((low, high))
    return leaf(_draw(random.integers, shape=sizes((size,)), low=low, high=high), None, **options)


def randperm(n: int, **options: Unpack[Options]) -> Tensor:
    """0 to n − 1, shuffled."""
    if operator.index(n) < 0:
        raise ValueError(f"randperm needs n ≥ 0, not {n}")
    return leaf(_draw(random.permutation, n=operator.index(n)), None, **options)


def rand_like(input: TensorLike, **options: Unpack[Options]) -> Tensor:
    """`rand`, in the shape and dtype of `input`."""
    model = as_tensor(input)
    return rand(model.shape, **like(model, options))


def randn_like(input: TensorLike, **options: Unpack[Options]) -> Tensor:
    """`randn`, in the shape and dtype of `input`."""
    model = as_tensor(input)
    return randn(model.shape, **like(model, options))


def randint_like(
    input: TensorLike, low: int = 0, high: int | None = None, **options: Unpack[Options]
) -> Tensor:
    """`randint`, in the shape and dtype of `input`."""
    model = as_tensor(input)
    return randint(low, high, model.shape, **like(model, options))
