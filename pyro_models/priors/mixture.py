"""A Gaussian mixture with stick-breaking weights, with its closed-form variational updates."""

from dataclasses import replace
from typing import Any

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import Distribution
from torch.nn.functional import pad

from pyro_models.priors.base import Prior
from pyro_models.priors.components import NormalGamma, Statistics
from pyro_models.runtime.parts import Start
from pyro_models.runtime.training.terms import site_terms, trace_pair

MEAN_STRENGTH = 0.1
PRECISION_SHAPE = 1.0
PRECISION_RATE = 0.1
"""The latents start with variance 1. A priori a component has a tenth of that, and its mean the rest."""
EMPIRICAL_BAYES_STEPS = 10
PARAMETER_STEPS, PARAMETER_RATE = 100, 0.03


class MixturePrior(Prior):
    """The base class of priors that cluster: Gaussian mixtures with stick-breaking weights.

        psi_k ~ Beta(a_k, b_k), pi_k = psi_k prod_{j<k} (1 - psi_j), x ~ sum_k pi_k N(m_k, diag(1 / r_k))

    A subclass writes `stick_prior`, and may replace `component_prior`. The posterior is conjugate, so its
    whole state is `statistics`. It is at its optimum and takes no gradient: parameters of the subclass learn
    through the prior's density alone.
    """

    base_measure: Tensor
    learnt_measure: Tensor | None
    counts: Tensor
    sums: Tensor
    squares: Tensor

    def stick_prior(self, k: Tensor) -> tuple[Tensor | float, Tensor | float]:
        """The parameters of each stick's Beta prior. The last component takes the weight that is left.

        Args:
            k: The numbers 1, ..., K - 1, as a tensor.

        Returns:
            a_k and b_k, each a number or of shape (K - 1,).
        """
        raise NotImplementedError

    def drawn_stick_prior(self) -> tuple[Tensor, Tensor]:
        """The Beta parameters in the model. A prior with random hyperparameters samples those here."""
        return self.sticks()

    def setup(self, start: Start) -> None:
        """Every point starts in the first component, which is then close to N(0, I)."""
        super().setup(start)
        zeros = start.latents.new_zeros(start.truncation, len(self.zero), dtype=torch.float64)
        base_measure = zeros.new_tensor([0.0, MEAN_STRENGTH, PRECISION_SHAPE, PRECISION_RATE])
        self.register_buffer("base_measure", base_measure)  # Saved, since the posterior is derived from it.
        self.register_buffer("learnt_measure", None)
        self.register_buffer("counts", zeros[:, 0].clone())
        self.register_buffer("sums", zeros.clone())
        self.register_buffer("squares", zeros.clone())
        self.counts[0] = self.squares[0] = len(start.latents)

    def forward(self) -> Distribution:
        # Predictive gives global values a leading dimension of size 1 for the plate, which is dropped here.
        sticks = self._sample_sticks(self.drawn_stick_prior()).reshape(len(self.counts) - 1)
        means, precisions = (value.reshape_as(self.sums) for value in self.component_prior().sample())
        log_weights = log_stick_weights(sticks.log(), (-sticks).log1p())
        components = dist.Normal(means.to(self.zero), precisions.rsqrt().to(self.zero)).to_event(1)
        weights = dist.Categorical(logits=log_weights.to(self.zero))
        mixture: Distribution = dist.MixtureSameFamily(weights, components)
        return mixture

    def guide(self) -> None:
        self._sample_sticks(self.sticks(self.counts))
        self.components().sample()

    @property
    def statistics(self) -> Statistics:
        return Statistics(self.counts, self.sums, self.squares)

    def update(self, statistics: Statistics) -> None:
        """The optimal q(sticks, means, precisions): a natural-gradient step of size 1."""
        self.counts, self.sums, self.squares = statistics.counts, statistics.sums, statistics.squares

    def sticks(self, counts: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The parameters of the sticks' Beta distributions.

        Args:
            counts: The expected number of points in each component, (K,). None gives the prior.

        Returns:
            a and b, each (K - 1,).
        """
        k = torch.arange(1, len(self.counts), dtype=self.counts.dtype, device=self.counts.device)
        a, b = (value + torch.zeros_like(k) for value in self.stick_prior(k))
        if counts is None:
            return a, b
        return a.detach() + counts[..., :-1], b.detach() + counts.flip(-1).cumsum(-1).flip(-1)[..., 1:]

    def size_biased_sticks(self) -> tuple[Tensor, Tensor]:
        """The prior's Beta parameters for clusters taken in their order of appearance, each (K - 1,).

        For the Dirichlet and Pitman-Yor processes that order changes nothing.
        """
        return self.sticks()

    def component_prior(self) -> NormalGamma:
        """The prior of each component's mean and precision, with fields of shape (K, Q).

        After `learn_base_measure`, the components in use have the learnt one, and the others the vague one.
        """
        fields = self.base_measure[:, None, None].expand(-1, *self.sums.shape)
        if self.learnt_measure is not None:
            fields = self.learnt_measure.where(self.counts[:, None] > 0, fields)
        return NormalGamma(*fields.contiguous())

    @torch.no_grad()
    def learn_base_measure(self) -> None:
        """Empirical Bayes: fit the base measure of each latent to the components in use.

        A latent in which the components do not differ then costs them no evidence.
        """
        seen = Statistics(*(sums[self.counts > 0] for sums in vars(self.statistics).values()))
        loc, strength, shape, rate = self.base_measure[:, None, None].expand(-1, 1, len(self.zero))
        measure = NormalGamma(loc, strength, shape, rate * seen.squares.sum(0) / seen.counts.sum())
        for _ in range(EMPIRICAL_BAYES_STEPS):
            measure = measure.updated(seen).pooled()
        self.learnt_measure = torch.stack(list(vars(measure).values()))

    @torch.enable_grad()
    def learn_parameters(self) -> None:
        """Fit a subclass's own parameters to the components, by Adam on the prior's part of the ELBO."""
        if not (parameters := [parameter for parameter in self.parameters() if parameter.requires_grad]):
            return
        optimiser = torch.optim.Adam(parameters, lr=PARAMETER_RATE)
        for _ in range(PARAMETER_STEPS):
            with pyro.poutine.block():
                elbo = torch.stack(list(site_terms(*trace_pair(self, self.guide)).values())).sum()
            if elbo.requires_grad:
                (-elbo).backward()
                optimiser.step()
                optimiser.zero_grad()

    @torch.no_grad()
    def components(self) -> NormalGamma:
        """The posterior of each component's mean and precision."""
        return self.component_prior().updated(self.statistics)

    def logits(self, mean: Tensor, variance: Tensor) -> Tensor:
        """E log pi_k + E log N(x_n | k), (N, K): the optimal log q(z_n = k), up to a constant."""
        return self.log_weights() + self.components().expected_log_density(mean, variance)

    @torch.no_grad()
    def unused_log_odds(self, x: Tensor, smoothing: Tensor) -> Tensor:
        """(B,): the posterior predictive log odds that each x, (B, Q), is in a component with no points.

        Such a component is widened by `smoothing`, (Q,), which the others' points carry.
        """
        (a, b), unused, found = self.sticks(self.counts), self.counts == 0, self.components()
        log_weights = log_stick_weights((a / (a + b)).log(), (b / (a + b)).log())
        used, spare = found.take(~unused), found.take(slice(-1, None))
        spare = replace(spare, rate=spare.rate * (1 + smoothing))
        old = torch.cat([used.predictive().log_prob(block[:, None]) for block in x.split(32)])
        new: Tensor = log_weights[unused].logsumexp(0) + spare.predictive().log_prob(x)
        return new - (log_weights[~unused] + old).logsumexp(1)

    def log_weights(self) -> Tensor:
        """E log pi_k, (K,)."""
        a, b = self.sticks(self.counts)
        return log_stick_weights(a.digamma() - (a + b).digamma(), b.digamma() - (a + b).digamma())

    @torch.no_grad()
    def log_marginals(self, seen: Statistics) -> Tensor:
        """What each of any number of components would add to the ELBO, without entropies and constants.

        Each has the first component's prior. The weights' part is that of the Dirichlet process whose first
        stick has the same mean, and so does not depend on the components' order.
        """
        prior, (a, b) = self.component_prior().take(slice(1)), self.sticks()
        weights = seen.counts.lgamma() + (b[:1] / a[:1]).log().sum()
        return (prior.updated(seen).log_normaliser() - prior.log_normaliser() + weights).where(
            seen.counts > 0, 0
        )

    @torch.no_grad()
    def log_evidence(self, statistics: Statistics) -> Tensor:
        """The mixture's part of the ELBO at its best for `statistics`, without entropies and constants."""
        a, b = self.sticks(statistics.counts.sort(descending=True).values)
        sticks = (a.lgamma() + b.lgamma() - (a + b).lgamma()).sum()
        return sticks + self.component_prior().updated(statistics).log_normaliser().sum()

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *others: Any) -> None:
        if (learnt := state_dict.get(f"{prefix}learnt_measure")) is not None:
            self.learnt_measure = self.sums.new_empty(learnt.shape)
        super()._load_from_state_dict(state_dict, prefix, *others)

    def _sample_sticks(self, parameters: tuple[Tensor, Tensor]) -> Tensor:
        if len(self.counts) == 1:
            return self.counts.new_empty(0)
        return pyro.sample("sticks", dist.Beta(*parameters).to_event(1))


def log_stick_weights(log_taken: Tensor, log_left: Tensor) -> Tensor:
    """log pi from log psi and log(1 - psi). The product itself would underflow."""
    return pad(log_taken, (0, 1)) + pad(log_left.cumsum(-1), (1, 0))
