"""Components with heavy tails."""

import math
from typing import Any, ClassVar

import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import Distribution, constraints, kl_divergence

from pyro_models.priors.components import (
    MEAN_STRENGTH,
    PRECISION_RATE,
    PRECISION_SHAPE,
    NormalGamma,
    Statistics,
    powers,
)
from pyro_models.priors.family import Components, LogDensity
from pyro_models.priors.members import Members, Pairs, Unions
from pyro_models.runtime.options import check_positive

REWEIGHTINGS = 4


class StudentT(Components):
    """Multivariate Student's t components with diagonal scales, which keep their outliers.

    x ~ N(mean, diag(1 / precision) / u) with u ~ Gamma(dof / 2, dof / 2), under a Normal-Gamma base measure
    that is learnt by empirical Bayes. Given q(u) the updates are conjugate (Archambeau and Verleysen 2007).

    Args:
        dof: The degrees of freedom. Fewer give heavier tails, and many give Gaussians.
    """

    measure: Tensor
    """(4, Q): the fields of the base measure's `NormalGamma`. `posterior` is (4, K, Q)."""

    def __init__(self, dof: float = 4.0) -> None:
        super().__init__()
        check_positive("dof", dof)
        self.dof = dof

    def forward(self) -> Distribution:
        mean, precision = NormalGamma(*self.measure).sample(event_dim=1)
        return DiagonalStudentT(self.dof, mean.to(self.zero), precision.rsqrt().to(self.zero))

    def make_base_measure(self) -> None:
        self.register_buffer("measure", self._vague())

    def make_posterior(self, sites: dict[str, Any]) -> None:
        self.register_buffer("posterior", self.measure[:, None].repeat(1, self.truncation, 1))

    def guide(self) -> None:
        with self.plate():
            NormalGamma(*self.posterior).sample(event_dim=1)

    def fit(self, members: Members) -> None:
        seen = self._reweighted(members.pruned().pairs, self._vague())
        self.measure = _stacked(NormalGamma(*self._vague()[:, None]).fitted_to(seen))[:, 0]
        self._adopt(seen)

    def update(self, members: Members) -> None:
        self._adopt(self._reweighted(members.pruned().pairs, self.measure))

    def log_density(self, count: int) -> LogDensity:
        """A lower bound, by Jensen's inequality, which is tight where q(x) and the posterior are narrow."""
        peaks, coefficients = _quadratic_form(NormalGamma(*self.posterior[:, :count]))
        dims = len(self.zero)
        return lambda mean, variance: peaks + _log_t(self.dof, dims, powers(mean, variance) @ coefficients.T)

    def log_evidences(self, members: Members, unions: Unions) -> Tensor:
        pairs, measure = members.pruned().pooled(unions).pairs, NormalGamma(*self.measure)
        found = measure.updated(self._reweighted(pairs, self._vague()))
        peaks, coefficients = _quadratic_form(found)
        distances = (powers(pairs.mean, pairs.variance) * coefficients[pairs.components]).sum(1)
        fit = pairs.counts * peaks + pairs.totals(_log_t(self.dof, len(self.zero), distances))
        return fit - _divergence(found, measure)

    def _reweighted(self, pairs: Pairs, measure: Tensor) -> Statistics:
        """The statistics with each point weighted by E[u].

        Scaling the weights to a mean of 1 keeps the fixed point, and reaches it in a few steps where plain EM
        needs about Q (Kent, Tyler and Vardi 1994).
        """
        terms = powers(pairs.mean, pairs.variance)
        seen = Statistics.split(pairs.totals(terms))
        for _ in range(REWEIGHTINGS):
            coefficients = _quadratic_form(NormalGamma(*measure).updated(seen))[1]
            sums = pairs.totals(terms / (self.dof + (terms * coefficients[pairs.components]).sum(1))[:, None])
            seen = Statistics.split(sums * (pairs.counts / sums[:, 0].clamp(min=1e-300))[:, None])
        return seen

    def _adopt(self, seen: Statistics) -> None:
        self.posterior = self.measure[:, None].repeat(1, self.truncation, 1)
        self.posterior[:, : len(seen.counts)] = _stacked(NormalGamma(*self.measure).updated(seen))

    def _vague(self) -> Tensor:
        fields = self.zero.double().new_tensor([0.0, MEAN_STRENGTH, PRECISION_SHAPE, PRECISION_RATE])
        return fields[:, None].repeat(1, len(self.zero))


class DiagonalStudentT(dist.TorchDistribution):
    """Pyro's `MultivariateStudentT` for a diagonal `scale`, at a cost of Q and not Q^2."""

    arg_constraints: ClassVar[dict[str, Any]] = {"loc": constraints.real_vector}
    support, has_rsample = constraints.real_vector, True

    def __init__(self, dof: float, loc: Tensor, scale: Tensor) -> None:
        self.dof, self.loc, self.scale = dof, loc, scale.expand_as(loc)
        super().__init__(self.loc.shape[:-1], self.loc.shape[-1:])

    def expand(self, batch_shape: Any, _instance: Any = None) -> "DiagonalStudentT":
        return DiagonalStudentT(self.dof, self.loc.expand(*batch_shape, -1), self.scale)

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        half = self.loc.new_tensor(self.dof / 2)
        u: Tensor = dist.Gamma(half, half).rsample((*sample_shape, *self.batch_shape, 1))
        return self.loc + self.scale * u.rsqrt() * torch.randn_like(
            self.loc.expand(*sample_shape, *self.loc.shape)
        )

    def log_prob(self, value: Tensor) -> Tensor:
        distances = ((value - self.loc) / self.scale).square().sum(-1)
        return _log_t(self.dof, self.loc.shape[-1], distances) - self.scale.log().sum(-1)


def _log_t(dof: float, dims: int, distances: Tensor) -> Tensor:
    """The log density of the standard multivariate t, at these squared distances from its centre."""
    constant = math.lgamma((dof + dims) / 2) - math.lgamma(dof / 2) - dims / 2 * math.log(dof * math.pi)
    return constant - (dof + dims) / 2 * (distances / dof).log1p()


def _quadratic_form(found: NormalGamma) -> tuple[Tensor, Tensor]:
    """E log |precision| / 2, (K,), and the coefficients of `powers` in the expected squared distance."""
    precision = found.shape / found.rate
    constant = (1 / found.strength + precision * found.loc.square()).sum(1, keepdim=True)
    peaks = (found.shape.digamma() - found.rate.log()).sum(1) / 2
    return peaks, torch.cat([constant, -2 * precision * found.loc, precision], 1)


def _divergence(q: NormalGamma, p: NormalGamma) -> Tensor:
    """KL(q, p) of each component, (K,)."""
    ratio = p.strength / q.strength
    means = ratio - 1 - ratio.log() + p.strength * q.shape / q.rate * (q.loc - p.loc).square()
    return (kl_divergence(dist.Gamma(q.shape, q.rate), dist.Gamma(p.shape, p.rate)) + means / 2).sum(1)


def _stacked(found: NormalGamma) -> Tensor:
    return torch.stack(list(vars(found).values()))
