"""More of NumPy's ufuncs, and some of SciPy's. Where no gradient is wanted, their own run.

The textbook forms cancel near some point, as (eˣ − e⁻ˣ)/2 does near 0. These forms do not.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from minigrad.engine.tensor import Tensor
from minigrad.ops.sigmoids import logsigmoid, normal_cdf
from minigrad.surface import functions as f
from minigrad.surface.creation import as_tensors
from minigrad.surface.methods.numpy_protocol import ON_DEMAND, SCIPY_SPECIAL, TRANSLATIONS


def _sinh(x: Tensor) -> Tensor:
    return (x.expm1() - (-x._floats()).expm1()) / 2


def _hypot(a: Any, b: Any) -> Tensor:
    a, b = as_tensors(a, b)
    shape = np.broadcast_shapes(a.shape, b.shape)
    return f.stack([a.broadcast_to(shape), b.broadcast_to(shape)]).norm(2, 0)


def _logit(p: Tensor) -> Tensor:
    """log p − log(1 − p), or near ½, log(1 + (2p − 1)/(1 − p))."""
    is_central = (p - 0.5).abs() < 0.25
    central = f.where(is_central, p, 0.5)  # so that the branch not taken stays finite
    return f.where(is_central, ((2 * central - 1) / (1 - central)).log1p(), p.log() - (-p).log1p())


def _erf(x: Tensor) -> Tensor:
    """2Φ(√2 x) − 1, or near 0, Taylor's series: six terms reach float64's last digit there."""
    is_small = x.abs() < 0.1
    small = f.where(is_small, x, 0)
    series = sum(
        (-1) ** n / math.factorial(n) / (2 * n + 1) * small ** (2 * n + 1) for n in range(6)
    )
    return f.where(is_small, 2 / math.sqrt(math.pi) * series, 2 * normal_cdf(math.sqrt(2) * x) - 1)


UFUNCS: dict[Any, Callable[..., Any]] = {
    np.tan: lambda x: x.sin() / x.cos(),
    np.sinh: _sinh,
    np.cosh: lambda x: 1 + 2 * _sinh(x / 2).square(),
    np.arctanh: lambda x: (x.log1p() - (-x).log1p()) / 2,
    np.log10: lambda x: x.log2() * math.log10(2),
    np.exp2: lambda x: 2.0**x,
    np.hypot: _hypot,
    np.fabs: lambda x: x._floats().abs(),
    np.floor: lambda x: x.floor(),
    np.ceil: lambda x: -(-x).floor(),
    np.trunc: lambda x: x.sign() * x.abs().floor(),
    np.rint: lambda x: x._floats().round(),
    **dict.fromkeys((np.deg2rad, np.radians), lambda x: x * (math.pi / 180)),
    **dict.fromkeys((np.rad2deg, np.degrees), lambda x: x * (180 / math.pi)),
}
TRANSLATIONS.update(UFUNCS)
ON_DEMAND.update(UFUNCS)
SCIPY_SPECIAL.update(
    expit=lambda x: x.sigmoid(),
    log_expit=lambda x: logsigmoid(x),
    logit=_logit,
    xlogy=lambda x, y: f.xlogy(x, y),
    ndtr=lambda x: normal_cdf(x),
    erf=_erf,
    erfc=lambda x: 2 * normal_cdf(-math.sqrt(2) * x),
)
