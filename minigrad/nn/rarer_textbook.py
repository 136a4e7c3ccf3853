"""textbook.py's formulas, for the layers that load on first use."""

from collections.abc import Callable
from typing import Any

import numpy as np

from minigrad.nn.textbook import Formulas, _by_channel, _entrywise, _settings, _short, _sum


def conv_transpose(a: Any) -> Formulas:
    how, sides = _settings(a, stride=1, padding=0, dilation=1, groups=1), np.ndim(a.weight) - 2
    if np.any(np.greater_equal(a.output_padding, a.stride)):  # conv would find further windows
        return None
    others = [k for k in range(np.ndim(a.input)) if k != np.ndim(a.input) - sides - 1]
    return [
        f"out = conv_transpose(input, weight{how}) + {_by_channel('bias', sides)}"
        "  # Each entry of the input, times its filter, is added onto a window of the output.",
        f"dinput = conv(dout, weight{how})  # Each entry reads its window's gradient back.",
        f"dweight = correlate(dout, input{how})"
        "  # Each filter gets the sum of all the windows' gradients, each times its entry.",
        f"dbias = {_sum('dout', others)}",
    ]


def _pair(name: str, note: str, back: str) -> Callable[[Any], Formulas]:
    """A layer without weights, whose two passes are best said in words."""
    return lambda a: [f"out = {name}(input)  # {note}", f"dinput = {back}"]


max_pool = _pair(
    "window_maxima",
    "The largest entry of each window.",
    "to_maxima(dout, input)  # Each gradient goes to its window's largest entry; others get 0.",
)
avg_pool = _pair(
    "window_means",
    "The mean of each window.",
    "shared(dout)  # Each entry of a window gets its gradient, divided as the window's sum was.",
)
interpolate = _pair(
    "resized",
    "Each entry is a copy, or a weighted mean, of those nearest to its place.",
    "shared(dout)  # Each gradient goes back to those entries, with the same weights.",
)


def _by_groups(a: Any, groups: int) -> list[str]:
    shared = (0, *range(2, np.ndim(a.input)))
    weight, bias = (_by_channel(name, len(shared) - 1) for name in ("weight", "bias"))
    which = f"Each mean is within one sample, over {np.shape(a.input)[1] // groups} channel(s)."
    return [
        f"μ = group_mean(input)  # {which}",
        "σ = sqrt(group_mean((input - μ)**2) + eps)",
        "x̂ = (input - μ) / σ",
        f"out = {weight} * x̂ + {bias}",
        f"δ = {weight} * dout",
        f"dinput = (δ - group_mean(δ) - x̂ * group_mean(δ * x̂)) / σ  # {which}",
        f"dweight = {_sum('dout * x̂', shared)}",
        f"dbias = {_sum('dout', shared)}",
    ]


def group_norm(a: Any) -> Formulas:
    return _by_groups(a, a.num_groups)


def instance_norm(a: Any) -> Formulas:
    return _by_groups(a, np.shape(a.input)[1]) if a.use_input_stats else None


def rms_norm(a: Any) -> Formulas:
    first = np.ndim(a.input) - np.size(a.normalized_shape)
    which = f"Each mean is over axis={_short(range(first, np.ndim(a.input)))}."
    return [
        f"r = sqrt(mean(input**2) + eps)  # {which}",
        "x̂ = input / r",
        "out = weight * x̂",
        "δ = weight * dout",
        f"dinput = (δ - x̂ * mean(δ * x̂)) / r  # {which}",
        f"dweight = {_sum('dout * x̂', range(first))}",
    ]


def cosine_similarity(a: Any) -> Formulas:
    if np.shape(a.x1) != np.shape(a.x2):
        return None
    if any((np.linalg.norm(x, axis=a.dim) < a.eps).any() for x in (a.x1, a.x2)):
        return None
    along = f"axis={a.dim}, keepdims=True"
    return [
        f"m, n = sqrt(sum(x1**2, {along})), sqrt(sum(x2**2, {along}))",
        "u, v = x1 / m, x2 / n",
        f"out = sum(u * v, axis={a.dim})",
        f"dx1 = expand_dims(dout, {a.dim}) * (v - u * sum(u * v, {along})) / m",
        f"dx2 = expand_dims(dout, {a.dim}) * (u - v * sum(u * v, {along})) / n",
    ]


def prelu(a: Any) -> Formulas:
    axes = [k for k in range(np.ndim(a.input)) if k != 1 or np.size(a.weight) == 1]
    if np.ndim(a.weight) != 1 or not axes:
        return None
    weight = _by_channel("weight", max(np.ndim(a.input) - 2, 0))
    total = "sum(dout * minimum(input, 0))[None]"
    return [
        f"out = where(input > 0, input, {weight} * input)",
        f"dinput = dout * where(input > 0, 1, {weight})",
        f"dweight = {total if np.size(a.weight) == 1 else _sum('dout * minimum(input, 0)', axes)}",
    ]


smooth_l1_loss = _entrywise(
    "huber(input - target, beta) / beta", "clip((input - target) / beta, -1, 1)"
)
hardtanh = _entrywise("clip(input, min_val, max_val)", "(input > min_val) * (max_val > input)")
hardsigmoid = _entrywise("clip(input / 6 + 0.5, 0, 1)", "(3 > abs(input)) / 6")
hardswish = _entrywise(
    "input * clip(input / 6 + 0.5, 0, 1)", "where(3 > abs(input), input / 3 + 0.5, input > 0)"
)
mish = _entrywise(
    "input * tanh(softplus(input))",
    "tanh(softplus(input)) + input * sigmoid(input) * (1 - tanh(softplus(input))**2)",
)
selu = _entrywise(
    "scale * where(input > 0, input, alpha * expm1(input))",
    "scale * where(input > 0, 1, alpha * exp(input))",
)
