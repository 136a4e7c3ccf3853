"""Several independent draws, taken as one."""

from collections.abc import Sequence
from typing import Any

from minigrad.distributions.distribution import Distribution
from minigrad.engine.tensor import Tensor, TensorLike


class Independent(Distribution):
    """Makes the last few batch axes part of the event, so that log_prob sums over them."""

    mean = property(lambda self: self.base_dist.mean)
    mode = property(lambda self: self.base_dist.mode)
    stddev = property(lambda self: self.base_dist.stddev)
    variance = property(lambda self: self.base_dist.variance)

    def __init__(
        self,
        base_distribution: Any,
        reinterpreted_batch_ndims: int,
        validate_args: bool | None = None,
    ) -> None:
        self.base_dist = base = base_distribution
        self.reinterpreted_batch_ndims = count = reinterpreted_batch_ndims
        if not 0 <= count <= len(base.batch_shape):
            raise ValueError(f"{base} does not have {count} batch axes")
        kept, shape = len(base.batch_shape) - count, base._extended_shape()
        super().__init__(shape[:kept], shape[kept:], validate_args)
        self.has_rsample = base.has_rsample

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """The base's draws."""
        return self.base_dist.sample(sample_shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """The base's differentiable draws."""
        return self.base_dist.rsample(sample_shape)

    def log_prob(self, value: TensorLike) -> Tensor:
        """The sum of the parts' log-probabilities."""
        return self._total(self.base_dist.log_prob(value))

    def entropy(self) -> Tensor:
        """The sum of the parts' entropies."""
        return self._total(self.base_dist.entropy())

    def _total(self, parts: Tensor) -> Tensor:
        axes = tuple(range(-self.reinterpreted_batch_ndims, 0))
        return parts.sum(axes) if axes else parts
