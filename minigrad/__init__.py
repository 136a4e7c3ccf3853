"""minigrad: a tiny reverse-mode autodiff framework on NumPy. Use it as `import minigrad as mg`."""

import numpy as _np

from minigrad import autograd, info, linalg, nn, testing
from minigrad import numpy_functions as _numpy_functions  # noqa: F401 (teaches NumPy our ops)
from minigrad.autograd.transforms import grad, hessian, hvp, jacobian, jvp, value_and_grad, vjp
from minigrad.check.gradient import check_gradient
from minigrad.check.steps import check_steps
from minigrad.engine.creation import (
    arange,
    as_tensor,
    eye,
    from_numpy,
    full,
    full_like,
    linspace,
    ones,
    ones_like,
    tensor,
    zeros,
    zeros_like,
)  # fmt: skip
from minigrad.engine.dtypes import get_default_dtype, set_default_dtype
from minigrad.engine.einsum import einsum
from minigrad.engine.functions import (
    abs,
    add,
    all,
    allclose,
    amax,
    amin,
    any,
    argmax,
    argmin,
    broadcast_to,
    cat,
    chunk,
    clamp,
    clone,
    contiguous,
    cos,
    cumsum,
    diag,
    div,
    dot,
    eq,
    equal,
    exp,
    expand,
    expm1,
    flatten,
    flip,
    gather,
    ge,
    gt,
    isclose,
    isfinite,
    isinf,
    isnan,
    le,
    log,
    log1p,
    log2,
    log_softmax,
    logaddexp,
    logical_and,
    logical_not,
    logical_or,
    logsumexp,
    lt,
    masked_fill,
    matmul,
    max,
    maximum,
    mean,
    min,
    minimum,
    mul,
    ne,
    neg,
    norm,
    outer,
    permute,
    pow,
    prod,
    relu,
    reshape,
    sigmoid,
    sign,
    sin,
    softmax,
    split,
    sqrt,
    square,
    squeeze,
    stack,
    std,
    sub,
    sum,
    tanh,
    trace,
    transpose,
    tril,
    triu,
    unsqueeze,
    var,
    view,
    where,
    xlogy,
)  # fmt: skip
from minigrad.engine.mode import enable_grad, is_grad_enabled, no_grad
from minigrad.engine.random import (
    manual_seed,
    rand,
    rand_like,
    randint,
    randint_like,
    randn,
    randn_like,
    randperm,
)  # fmt: skip
from minigrad.engine.tensor import Tensor
from minigrad.nn.losses import softmax_cross_entropy
from minigrad.teach.derivation import derive
from minigrad.teach.explanation import explain

__version__ = "0.1.0"

bool, uint8 = _np.dtype("bool"), _np.dtype("uint8")
int8, int16, int32, int64 = (_np.dtype(f"int{bits}") for bits in (8, 16, 32, 64))
float16, float32, float64 = (_np.dtype(f"float{bits}") for bits in (16, 32, 64))
long, float, double = int64, float32, float64

__all__ = [
    "Tensor", "autograd", "info", "linalg", "nn", "no_grad", "enable_grad", "is_grad_enabled",
    # derivatives of functions, and checking them
    "grad", "value_and_grad", "jacobian", "hessian", "vjp", "jvp", "hvp", "check_gradient",
    "check_steps", "testing", "explain", "derive",
    # dtypes
    "bool", "uint8", "int8", "int16", "int32", "int64", "long", "float16", "float32", "float64",
    "float", "double", "get_default_dtype", "set_default_dtype",
    # constructors
    "tensor", "as_tensor", "from_numpy", "zeros", "ones", "full", "eye", "arange", "linspace",
    "zeros_like", "ones_like", "full_like", "manual_seed", "rand", "randn", "randint", "randperm",
    "rand_like", "randn_like", "randint_like",
    # ops
    "add", "sub", "mul", "div", "pow", "maximum", "minimum", "logaddexp", "xlogy", "matmul", "dot",
    "outer", "eq", "ne", "lt", "le", "gt", "ge", "isclose", "allclose", "equal", "neg", "abs",
    "sign", "sqrt", "square", "exp", "expm1", "log", "log1p", "log2", "sin", "cos", "tanh",
    "sigmoid", "relu", "clamp", "masked_fill", "logical_and", "logical_or", "logical_not", "isnan",
    "isinf", "isfinite", "all", "any", "sum", "mean", "prod", "var", "std", "norm", "max", "min",
    "amax", "amin", "argmax", "argmin", "cumsum", "logsumexp", "softmax", "log_softmax", "clone",
    "reshape", "view", "contiguous", "flatten", "squeeze", "unsqueeze", "transpose", "permute",
    "expand", "broadcast_to", "chunk", "flip", "tril", "triu", "diag", "trace", "gather", "split",
    "where", "cat", "stack", "einsum", "softmax_cross_entropy",
]  # fmt: skip
