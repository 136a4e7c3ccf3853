"""Medians, counts and other summaries of data.

Where the result's shape depends on the values, they are read with `numpy()`, which a compiled
function refuses.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from minigrad.engine.errors import describe
from minigrad.ops import logic, validation
from minigrad.surface.arguments import Dims, axis_of, numpy_spelling
from minigrad.surface.methods.reductions import Picked, picked

if TYPE_CHECKING:
    from minigrad.engine.tensor import Tensor, TensorLike


class Histogram(NamedTuple):
    hist: Tensor
    bin_edges: Tensor


class Statistics:
    __slots__ = ()

    @numpy_spelling
    def kthvalue(self: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> Picked:
        """(values, indices) of the k-th smallest entry, counting from 1."""
        if not 1 <= k <= self.size(dim):
            raise IndexError(f"dim {dim} of {describe(self)} has no entry number {k}")
        return picked(self, self.argsort(dim).narrow(dim, k - 1, 1).clone(), dim, keepdim)

    @numpy_spelling
    def median(self: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
        """The middle entry, or the lower of two; with `dim`, its (values, indices)."""
        if dim is None:
            middle = self.flatten().median(0).values
            return self.amin().where(self > middle, self).amax()  # so that ties share the gradient
        middle = self.kthvalue((self.size(dim) + 1) // 2, dim, True).indices
        nans = self.isnan()
        return picked(self, nans.argmax(dim, True).where(nans.any(dim, True), middle), dim, keepdim)

    @numpy_spelling
    def mode(self: Tensor, dim: int = -1, keepdim: bool = False) -> Picked:
        """(values, indices) of the commonest entry, or at a tie the smallest."""
        return picked(self, logic.argmode(self, axis=axis_of(self, dim)), dim, keepdim)

    @numpy_spelling
    def quantile(
        self: Tensor,
        q: TensorLike,
        dim: int | None = None,
        keepdim: bool = False,
        *,
        interpolation: str = "linear",
    ) -> Tensor:
        """The value that a fraction q of the entries lie below. A vector q gives a first axis."""
        x, axis = (self.flatten(), 0) if dim is None else (self, axis_of(self, dim))
        ordered, q = x._floats().sort(axis).values.movedim(axis, 0), self._as_operand(q)
        validation.probabilities(q, what="q", advice="divide a percentage by 100")
        place = q._floats().to(ordered.dtype) * (len(ordered) - 1)
        low, high = place.floor(), place.ceil()
        places = {"linear": place, "lower": low, "higher": high, "nearest": place.round()}
        places["midpoint"] = (low + high) / 2
        if interpolation not in places:
            raise ValueError(f"interpolation is one of {', '.join(places)}, not {interpolation!r}")
        place = places[interpolation]
        weight = place.frac().reshape(q.shape + (1,) * (x.ndim - 1))
        out = ordered.take(place.long(), 0).lerp(ordered.take(place.ceil().long(), 0), weight)
        kept = [1 if dim is None or i == axis else n for i, n in enumerate(self.shape)]
        out = out.reshape(*q.shape, *kept) if keepdim else out
        return out.masked_fill(self.isnan().any(dim, keepdim), math.nan)

    @numpy_spelling
    def nansum(self: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
        """The sum of the entries that are not NaN."""
        return self.masked_fill(self.isnan(), 0).sum(dim, keepdim)

    @numpy_spelling
    def nanmean(self: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
        """The mean of the entries that are not NaN."""
        return self.nansum(dim, keepdim) / (~self.isnan()).sum(dim, keepdim)

    @numpy_spelling
    def count_nonzero(self: Tensor, dim: Dims = None) -> Tensor:
        """How many entries are not 0."""
        return self.bool().sum(dim)

    def nonzero(self: Tensor, *, as_tuple: bool = False) -> Any:
        """The index of each entry that is not 0, one to a row; or a vector for each axis."""
        if as_tuple:
            return tuple(
                self._convert(at, np.int64) for at in np.atleast_1d(self.numpy()).nonzero()
            )
        return self._convert(np.argwhere(self.numpy()), np.int64)

    argwhere = nonzero

    def unique(
        self: Tensor,
        sorted: bool = True,
        return_inverse: bool = False,
        return_counts: bool = False,
        dim: int | None = None,
    ) -> Any:
        """The distinct entries, or slices, in order; if asked, which each was, and their counts."""
        _, first, inverse, counts = np.unique(self.numpy(), True, True, True, dim, equal_nan=False)
        inverse = inverse.reshape(self.shape if dim is None else -1)
        extras = [inverse] * return_inverse + [counts] * return_counts
        values = self.take(first, dim)
        return (values, *(self._convert(x, np.int64) for x in extras)) if extras else values

    def bincount(self: Tensor, weights: TensorLike | None = None, minlength: int = 0) -> Tensor:
        """How often each of 0, 1, 2, … occurs in a vector, or the total of its `weights`."""
        counts = self._convert(np.bincount(self.numpy(), minlength=minlength), np.int64)
        if weights is None:
            return counts
        weights = self._convert(weights)._floats()
        return weights.new_zeros(len(counts)).index_add(0, self, weights)

    def histogram(
        self: Tensor,
        bins: int | TensorLike = 100,
        *,
        range: tuple[float, float] | None = None,
        weight: TensorLike | None = None,
        density: bool = False,
    ) -> Histogram:
        """(hist, bin_edges): the counts in this many equal bins, or between these edges."""
        edges = bins if isinstance(bins, int) else self._convert(bins).numpy()[()]
        weights = None if weight is None else np.asarray(weight)
        found = np.histogram(self.numpy(), edges, range, density, weights)
        return Histogram(*(self._convert(x, self._floats().dtype) for x in found))

    def histc(self: Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Tensor:
        """The counts in equal bins from `min` to `max`; if those are equal, over all the data."""
        low, high = (min, max) if min != max else (self.amin().item(), self.amax().item())
        span = (low, high) if low != high else (low - 1, high + 1)
        return self.histogram(bins, range=span).hist.to(self.dtype)
