"""Probability distributions, to draw from and to differentiate through."""

from typing import TYPE_CHECKING

from minigrad.distributions.bernoulli import Bernoulli
from minigrad.distributions.categorical import Categorical
from minigrad.distributions.distribution import Distribution
from minigrad.distributions.independent import Independent
from minigrad.distributions.kl import kl_divergence
from minigrad.distributions.mixture import MixtureSameFamily
from minigrad.distributions.multivariate_normal import MultivariateNormal
from minigrad.distributions.normal import Normal
from minigrad.distributions.uniform import Uniform
from minigrad.lazy import on_first_use

if not TYPE_CHECKING:  # for what it says of a name that we lack
    __getattr__, __dir__ = on_first_use(globals(), {})

__all__ = [
    "Distribution", "Bernoulli", "Categorical", "Independent", "MixtureSameFamily",
    "MultivariateNormal", "Normal", "Uniform", "kl_divergence",
]  # fmt: skip
