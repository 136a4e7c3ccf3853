"""Checks that must read values. They are ops, because only an op's forward may do that."""

import numpy as np

from minigrad.ops.op import Array, Op

# Wide enough for rounding and for the nudges of finite differences; too narrow for counts.
SUM_TOLERANCE = 0.01


def first(x: Array, wrong: Array) -> str:
    """The first wrong entry of x, in words: "1.5 at position 2"."""
    place = tuple(int(i) for i in np.argwhere(wrong)[0])
    return f"{x[place]} at position {place[0] if len(place) == 1 else place}" if place else f"{x}"


def _labels(x: Array, classes: int, ignore_index: int | None = None, what: str = "class") -> Array:
    if x.dtype.kind == "i" and x.size and x.item(x.argmin()) >= 0 and x.item(x.argmax()) < classes:
        return x.astype(np.int64)  # the usual case, in few steps
    if x.dtype.kind == "f" and (fraction := ~np.isfinite(x) | (x != np.floor(x))).any():
        raise ValueError(f"{what} {first(x, fraction)} is not a whole number")
    if (outside := ((x < 0) | (x >= classes)) & (x != ignore_index)).any():
        raise IndexError(f"{what} {first(x, outside)} is outside the range 0 to {classes - 1}")
    return x.astype(np.int64)


def _probabilities(x: Array, what: str, advice: str) -> Array:
    if (outside := ~((x >= 0) & (x <= 1))).any():
        raise ValueError(f"{what} must be between 0 and 1, but holds {first(x, outside)}; {advice}")
    return x


def _counts(x: Array, what: str) -> Array:
    if (wrong := ~(np.isfinite(x) & (x >= 0))).any():
        raise ValueError(f"{what} must be finite and not negative, but holds {first(x, wrong)}")
    return x


def _distribution(x: Array, what: str, axis: int) -> Array:
    totals = _counts(x, f"{what} is no distribution: it").sum(axis, dtype=np.float64)
    if (wrong := abs(totals - 1) > SUM_TOLERANCE + 1e-7).any():
        raise ValueError(
            f"{what} is no distribution: along dim {axis} it sums to {first(totals, wrong)}, not 1;"
            " divide counts by their sum, and pass logits through softmax"
        )
    return x


def _one_hot(x: Array, axis: int) -> Array:
    if not ((x == 0) | (x == 1)).all() or (x.sum(axis) > 1).any():
        raise ValueError(
            f"the target holds integers in the input's own shape, {x.shape}, but is not one-hot."
            f" Class indices lack dim {axis}, and the input needs one logit for each class; with"
            " one logit for each sample, use binary_cross_entropy_with_logits"
        )
    return x


one_hot = Op("one_hot", "x", _one_hot, pure=False, x=None)
labels = Op("labels", "x", _labels, pure=False, x=None)
probabilities = Op("probabilities", "x", _probabilities, pure=False, x=None)
counts = Op("counts", "x", _counts, pure=False, x=None)
distribution = Op("distribution", "x", _distribution, pure=False, x=None)
