"""Gaussian components with diagonal precisions, and their conjugate posterior."""

import math
from dataclasses import dataclass

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor


@dataclass(frozen=True)
class Statistics:
    """Responsibility-weighted sums, in float64: of 1, shape (K,); of E[x] and of E[x^2], shape (K, Q)."""

    counts: Tensor
    sums: Tensor
    squares: Tensor

    @classmethod
    def of(cls, responsibilities: Tensor, mean: Tensor, variance: Tensor) -> "Statistics":
        weights, mean = responsibilities.double().T, mean.double()
        return cls(weights.sum(1), weights @ mean, weights @ (mean.square() + variance))


@dataclass(frozen=True)
class NormalGamma:
    """precision ~ Gamma(shape, rate) and mean ~ N(loc, 1 / (strength precision)). All fields are (K, Q)."""

    loc: Tensor
    strength: Tensor
    shape: Tensor
    rate: Tensor

    def sample(self) -> tuple[Tensor, Tensor]:
        precisions = pyro.sample("precisions", dist.Gamma(self.shape, self.rate).to_event(2))
        spread = (self.strength * precisions).rsqrt()
        return pyro.sample("means", dist.Normal(self.loc, spread).to_event(2)), precisions

    def updated(self, seen: Statistics) -> "NormalGamma":
        counts = seen.counts[:, None]
        strength = self.strength + counts
        loc = (self.strength * self.loc + seen.sums) / strength
        scatter = seen.squares + self.strength * self.loc.square() - strength * loc.square()
        return NormalGamma(loc, strength, self.shape + counts / 2, self.rate + scatter / 2)

    def expected_log_density(self, mean: Tensor, variance: Tensor) -> Tensor:
        """E log N(x_n | mean_k, 1 / precision_k) over x_n and the component, (N, K)."""
        mean, precision = mean.double(), self.shape / self.rate
        log_precision = self.shape.digamma() - self.rate.log()
        constant = log_precision - math.log(2 * math.pi) - 1 / self.strength - precision * self.loc.square()
        quadratic = (mean.square() + variance) @ precision.T - 2 * mean @ (precision * self.loc).T
        return (constant.sum(1) - quadratic) / 2

    def log_normaliser(self) -> Tensor:
        """Per component, (K,). A posterior's less the prior's is the log evidence, up to a constant."""
        return (torch.lgamma(self.shape) - self.shape * self.rate.log() - self.strength.log() / 2).sum(-1)
