"""Random draws. Each is an op with no inputs, and takes the generator to draw from."""

from typing import Any

import numpy as np

from minigrad.ops.op import Array, Op, Shape


def _uniform(rng: Any, shape: Shape, dtype: Any) -> Array:
    # Rounding to a narrow dtype could reach 1, which the range excludes.
    return np.minimum(rng.random(shape).astype(dtype), np.nextafter(dtype.type(1), dtype.type(0)))


uniform = Op("rand", "rand()", _uniform)
normal = Op("randn", "randn()", lambda rng, shape, dtype: rng.standard_normal(shape).astype(dtype))
integers = Op("randint", "randint()", lambda rng, shape, low, high: rng.integers(low, high, shape))
permutation = Op("randperm", "randperm(n)", lambda rng, n: rng.permutation(n))
