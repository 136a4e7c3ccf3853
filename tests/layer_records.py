"""Records for the layers of nn.functional. The references are plain loops, or the definitions."""

import itertools

import numpy as np
from hypothesis import strategies as st
from records import (
    a_dim,
    functional,
    given_as_tensors,
    lengths,
    long_axes,
    one,
    paired,
    positive,
    real,
    record,
    reduced,
    sampler,
    shaped,
)
from scipy import special

small = st.integers(1, 2)


def layer(name, reference, samples, **more):
    record(name, reference, samples, given_as_tensors(name.split(",")[0]), **more)


def gelu(x, approximate):
    if approximate == "tanh":
        return x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))) / 2
    return x * (1 + special.erf(x / np.sqrt(2))) / 2


def l1_loss(x, y, reduction, weight=None):
    weight = np.ones(x.shape) if weight is None else weight
    return reduced(weight * abs(x - y), reduction, weight.sum())


layer(
    "leaky_relu",
    lambda x, negative_slope: np.maximum(x, negative_slope * x),
    one(negative_slope=st.just(0.2)),
)
layer("elu", lambda x, alpha: np.where(x > 0, x, alpha * np.expm1(x)), one(alpha=st.just(0.7)))
layer("silu", lambda x: x * special.expit(x), one())
layer("gelu", gelu, one(approximate=st.sampled_from(["none", "tanh"])), also=("normal_cdf",))
layer("l1_loss", l1_loss, paired(real, "weight"))
layer(
    "huber_loss",
    lambda x, y, reduction, weight=1: reduced(weight * special.huber(1, x - y), reduction),
    paired(real, "weight"),
)
layer("linear", lambda x, w, b: x @ w.T + b, shaped("*i", "oi", "o"))
layer("linear, no bias", lambda x, w: x @ w.T, shaped("*i", "oi"))
layer("dropout", lambda x, training: x, one(training=st.just(False)))
layer(
    "normalize",
    lambda x, p, dim: x / np.linalg.norm(x, p, dim, True),
    one(real, long_axes, p=st.sampled_from([1, 2, 3]), dim=a_dim),
)
record(
    "embedding",
    lambda table, indices: table[indices],
    one(real, st.just((3, 2)), indices=st.lists(st.integers(0, 2), min_size=1, max_size=4)),
    lambda library, table, indices: functional("embedding")(
        library, library.tensor(indices), table
    ),
)


def pad(x, pad, mode, value=None):
    widths = [(0, 0), *np.reshape(pad, (-1, 2))[::-1]]
    if mode == "constant":
        return np.pad(x, widths, constant_values=value or 0)
    return np.pad(x, widths, {"replicate": "edge", "circular": "wrap"}.get(mode, mode))


margins = st.tuples(*[st.integers(0, 2)] * 4)
modes = st.sampled_from(["constant", "reflect", "replicate", "circular"])
layer("pad", pad, one(real, st.just((1, 3, 3)), pad=margins, mode=modes))
layer(
    "pad, with a value",
    pad,
    one(real, st.just((1, 2, 3)), pad=margins, mode=st.just("constant"), value=st.just(1.5)),
)


def standardized(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 0.1)


record(
    "layer_norm",
    lambda x, w, b: standardized(x, (-2, -1)) * w + b,
    shaped("*ij", "ij", "ij"),
    lambda library, x, w, b: functional("layer_norm")(library, x, w.shape, w, b, 0.1),
)
record(
    "batch_norm",
    lambda x, w, b: standardized(x, (0, 2)) * w[:, None] + b[:, None],
    shaped("ncl", "c", "c").filter(lambda sample: len(sample[0][0]) > 1),
    lambda library, x, w, b: functional("batch_norm")(library, x, None, None, w, b, True, eps=0.1),
)


def attention(q, k, v, is_causal):
    scores = q @ k.mT / np.sqrt(q.shape[-1])
    hidden = is_causal & ~np.tri(*scores.shape[-2:], dtype=bool)
    return special.softmax(np.where(hidden, -np.inf, scores), -1) @ v


layer(
    "scaled_dot_product_attention", attention, shaped("bld", "bsd", "bse", is_causal=st.booleans())
)


def windows(x, size, stride, padding, dilation, fill=0):
    """Each window in turn, after where it stands in the result."""
    x = np.pad(x, [(0, 0), (0, 0), *((p, p) for p in padding)], constant_values=fill)
    spans = [d * (k - 1) + 1 for k, d in zip(size, dilation, strict=True)]
    starts = [
        range(0, n - span + 1, s) for n, span, s in zip(x.shape[2:], spans, stride, strict=True)
    ]
    found = [
        x[..., *(slice(a, a + span, d) for a, span, d in zip(at, spans, dilation, strict=True))]
        for at in itertools.product(*starts)
    ]
    return np.stack(found, -1).reshape(*x.shape[:2], -1, *map(len, starts))


def convolve(x, w, b, stride, padding, dilation, groups):
    patches = windows(x, w.shape[2:], stride, padding, dilation)
    patches = patches.reshape(len(x), groups, -1, *patches.shape[3:])
    out = np.einsum("ngk...,gok->ngo...", patches, w.reshape(groups, len(w) // groups, -1))
    return out.reshape(len(x), len(w), *out.shape[3:]) + b.reshape(-1, *[1] * len(stride))


@sampler
def convolutions(draw, rng, sides):
    def each(numbers):
        return draw(st.tuples(*[numbers] * sides))

    groups, channels, filters = draw(small), draw(small), draw(small)
    shapes = [
        (draw(small), groups * channels, *each(st.integers(3, 4))),
        (groups * filters, channels, *each(small)),
        groups * filters,
    ]
    options = {"stride": each(small), "padding": each(st.integers(0, 1)), "dilation": each(small)}
    return [real(rng, shape) for shape in shapes], {**options, "groups": groups}


def pooling(**more):
    pairs = st.tuples(small, lengths)
    size = st.tuples(st.integers(2, 3), st.just(2))
    padding = st.tuples(*[st.integers(0, 1)] * 2)
    return one(
        positive, st.just((2, 1, 5, 4)), kernel_size=size, stride=pairs, padding=padding, **more
    )


layer("conv1d", convolve, convolutions(1))
layer("conv2d", convolve, convolutions(2), also=("unfold", "fold"))
layer(
    "max_pool2d",
    lambda x, kernel_size, **how: windows(x, kernel_size, **how, fill=-np.inf).max(2),
    pooling(dilation=st.tuples(small, small)),
    also=("max_pool", "keep"),
)
layer(
    "avg_pool2d",
    lambda x, kernel_size, **how: windows(x, kernel_size, **how, dilation=(1, 1)).mean(2),
    pooling(),
)
