"""Gaussian components with diagonal precisions, and their conjugate posterior."""

import math
from dataclasses import dataclass, replace

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor

BLOCK = 4096
"""Rows whose (B, K) table in float64 stays in the cache."""
MEAN_STRENGTH, PRECISION_SHAPE, PRECISION_RATE = 0.1, 1.0, 0.1
"""The latents start with variance 1. A priori a component has a tenth of that, and its mean the rest."""
EMPIRICAL_BAYES_STEPS = 10


@dataclass(frozen=True)
class Statistics:
    """Responsibility-weighted sums, in float64: of 1, shape (K,); of E[x] and of E[x^2], shape (K, Q)."""

    counts: Tensor
    sums: Tensor
    squares: Tensor

    @classmethod
    def of(cls, responsibilities: Tensor, mean: Tensor, variance: Tensor) -> "Statistics":
        blocks = zip(*(rows.split(BLOCK) for rows in (responsibilities, mean, variance)), strict=True)
        sums = torch.stack([weights.double().T @ powers(*moments) for weights, *moments in blocks]).sum(0)
        return cls.split(sums)

    @classmethod
    def split(cls, sums: Tensor) -> "Statistics":
        """From each component's weighted sum of `powers`, (K, 1 + 2 Q)."""
        counts, first, second = sums.tensor_split([1, 1 + sums.shape[1] // 2], 1)
        return cls(counts[:, 0].contiguous(), first.contiguous(), second.contiguous())


@dataclass(frozen=True)
class NormalGamma:
    """A distribution over the means and precisions of K Gaussian components. All fields are (K, Q).

    precision ~ Gamma(shape, rate) and mean ~ N(loc, 1 / (strength precision)).

    Args:
        loc: The means' expectation.
        strength: The number of points that `loc` counts for.
        shape: The shape of the precisions' Gamma distribution.
        rate: Its rate.
    """

    loc: Tensor
    strength: Tensor
    shape: Tensor
    rate: Tensor

    def sample(self, event_dim: int = 2) -> tuple[Tensor, Tensor]:
        precisions = pyro.sample("precisions", dist.Gamma(self.shape, self.rate).to_event(event_dim))
        spread = (self.strength * precisions).rsqrt()
        return pyro.sample("means", dist.Normal(self.loc, spread).to_event(event_dim)), precisions

    def updated(self, seen: Statistics) -> "NormalGamma":
        counts = seen.counts[:, None]
        strength = self.strength + counts
        loc = (self.strength * self.loc + seen.sums) / strength
        scatter = seen.squares + self.strength * self.loc.square() - strength * loc.square()
        return NormalGamma(loc, strength, self.shape + counts / 2, self.rate + scatter / 2)

    def expected_log_density(self, mean: Tensor, variance: Tensor) -> Tensor:
        """E log N(x_n | mean_k, 1 / precision_k) over x_n and the component, (N, K)."""
        return powers(mean, variance) @ self.natural_parameters().T

    def natural_parameters(self) -> Tensor:
        """(K, 1 + 2 Q): the coefficients of `powers` in `expected_log_density`."""
        precision = self.shape / self.rate
        log_precision = self.shape.digamma() - self.rate.log()
        constant = log_precision - math.log(2 * math.pi) - 1 / self.strength - precision * self.loc.square()
        return torch.cat([constant.sum(1, keepdim=True) / 2, precision * self.loc, -precision / 2], 1)

    def predictive(self) -> dist.Independent:
        """The distribution of a point with the component's mean and precision integrated out: Student's t."""
        scale = (self.rate / self.shape * (1 + 1 / self.strength)).sqrt()
        return dist.Independent(dist.StudentT(2 * self.shape, self.loc, scale), 1)

    def take(self, components: slice | Tensor) -> "NormalGamma":
        return NormalGamma(*(field[components] for field in vars(self).values()))

    def pooled(self) -> "NormalGamma":
        """The distribution with `loc` 0 that best explains these K, (1, Q): empirical Bayes' M step."""
        precision = self.shape / self.rate
        mean = precision.mean(0, keepdim=True)
        gap = (mean.log() - (self.shape.digamma() - self.rate.log()).mean(0)).clamp(min=1e-9)
        shape = (3 - gap + ((gap - 3).square() + 24 * gap).sqrt()) / (12 * gap)  # Minka (2002).
        strength = 1 / (precision * self.loc.square() + 1 / self.strength).mean(0, keepdim=True)
        return NormalGamma(torch.zeros_like(mean), strength, shape, shape / mean)

    def fitted_to(self, seen: Statistics) -> "NormalGamma":
        """Empirical Bayes: this base measure, (1, Q), moved towards the one that best explains `seen`.

        A latent in which the components do not differ then costs them no evidence.
        """
        seen = Statistics(*(sums[seen.counts > 0] for sums in vars(seen).values()))
        measure = replace(self, rate=self.rate * seen.squares.sum(0) / seen.counts.sum())
        for _ in range(EMPIRICAL_BAYES_STEPS):
            measure = measure.updated(seen).pooled()
        return measure

    def log_normaliser(self) -> Tensor:
        """Per component, (K,). A posterior's less the prior's is the log evidence, up to a constant."""
        return (torch.lgamma(self.shape) - self.shape * self.rate.log() - self.strength.log() / 2).sum(-1)


def powers(mean: Tensor, variance: Tensor) -> Tensor:
    """1, E[x] and E[x^2] side by side, (N, 1 + 2 Q), in float64."""
    mean = mean.double()
    return torch.cat([torch.ones_like(mean[:, :1]), mean, torch.addcmul(variance.double(), mean, mean)], 1)
