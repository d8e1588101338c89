"""A mixture with stick-breaking weights, with its closed-form variational updates."""

from dataclasses import replace
from types import MethodType
from typing import Any

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import Distribution
from torch.nn.functional import pad

from pyro_models.errors import InputError
from pyro_models.priors.base import Prior
from pyro_models.priors.components import (
    MEAN_STRENGTH,
    PRECISION_RATE,
    PRECISION_SHAPE,
    NormalGamma,
    Statistics,
)
from pyro_models.priors.diagonal import DiagonalNormals
from pyro_models.priors.family import Chooser, Components, Family
from pyro_models.priors.members import Members, Unions
from pyro_models.priors.partition import GibbsPartition, StickBreakingPartition
from pyro_models.runtime.parts import Start
from pyro_models.runtime.training.terms import site_terms, trace_pair

PARAMETER_STEPS, PARAMETER_RATE = 100, 0.03


class Mixture(dist.MixtureSameFamily):  # type: ignore[misc]
    """A mixture whose `chosen(z)` is p(x | z), at the cost of one component a point."""

    def __init__(self, weights: Distribution, chosen: Chooser) -> None:
        logits = weights.logits  # type: ignore[attr-defined]
        super().__init__(weights, chosen(torch.arange(logits.shape[-1], device=logits.device)))
        self.chosen = chosen

    def weights(self, groups: Tensor | None) -> Distribution:
        """p(z) for rows of these groups, (B,). Only a `GroupedPrior`'s mixture tells them apart."""
        return self.mixture_distribution  # type: ignore[no-any-return]

    def expand(self, batch_shape: Any, _instance: Any = None) -> Any:
        return dist.MixtureSameFamily(self.mixture_distribution, self.component_distribution).expand(
            batch_shape
        )


class MixturePrior(Prior):
    """The base class of priors that cluster: mixtures with stick-breaking weights.

        psi_k ~ Beta(a_k, b_k), pi_k = psi_k prod_{j<k} (1 - psi_j), x ~ sum_k pi_k p(x | component k)

    A subclass writes `stick_prior`. The posterior is at its optimum and takes no gradient: parameters of the
    subclass learn through the prior's density alone.

    Args:
        components: The components' family. None is Gaussians with diagonal precisions under
            `component_prior`, whose whole posterior is `statistics`.
    """

    base_measure: Tensor
    learnt_measure: Tensor | None
    counts: Tensor
    sums: Tensor
    squares: Tensor
    needs_partition = False
    """Whether the prior is meant for the site "partition", so that its sticks alone would misstate it."""

    def __init__(self, components: Components | None = None) -> None:
        super().__init__()
        if not isinstance(components, Components | None):
            raise InputError(f"components must be an instance of Components, not {components!r}")
        self.given_components = components

    @property
    def family(self) -> Family:
        return self.given_components or DiagonalNormals(self)

    def settings(self) -> dict[str, Any]:
        """`components` is a method, so that argument is kept under another name."""
        settings = super().settings()
        if isinstance(settings.get("components"), MethodType):
            del settings["components"]
            settings |= {"components": self.given_components} if self.given_components else {}
        return settings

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
        self.counts[0] = self.squares[0] = start.total
        if self.given_components:
            self.given_components.setup(start)

    def forward(self) -> Distribution:
        # Predictive gives global values a leading dimension of size 1 for the plate, which is dropped here.
        sticks = self._sample_sticks(self.drawn_stick_prior()).reshape(len(self.counts) - 1)
        log_weights = log_stick_weights(sticks.log(), (-sticks).log1p())
        return Mixture(dist.Categorical(logits=log_weights.to(self.zero)), self.family.draw())

    def guide(self) -> None:
        self._sample_sticks(self.sticks(self.counts))
        self.family.guide()

    @property
    def statistics(self) -> Statistics:
        return Statistics(self.counts, self.sums, self.squares)

    def update(self, statistics: Statistics) -> None:
        """The optimal q(sticks, means, precisions): a natural-gradient step of size 1."""
        self.counts, self.sums, self.squares = statistics.counts, statistics.sums, statistics.squares

    def fit(self, members: Members) -> None:
        """The best posterior, and base measure, for these responsibilities."""
        self.update(members.statistics(len(self.counts)))
        self.family.fit(members)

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

    def partition(self, size: int) -> StickBreakingPartition | GibbsPartition:
        """The prior over how `size` components make clusters."""
        return StickBreakingPartition(*self.size_biased_sticks(), size)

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
        """Empirical Bayes: fit the base measure of each latent to the components in use."""
        vague = NormalGamma(*self.base_measure[:, None, None].expand(-1, 1, len(self.zero)))
        self.learnt_measure = torch.stack(list(vars(vague.fitted_to(self.statistics)).values()))

    @torch.enable_grad()
    def learn_parameters(self) -> None:
        """Fit a subclass's own parameters to the components, by Adam on the prior's part of the ELBO."""
        if not (parameters := [parameter for parameter in self.parameters() if parameter.requires_grad]):
            return
        optimiser = torch.optim.Adam(parameters, lr=PARAMETER_RATE)
        for _ in range(PARAMETER_STEPS):
            with pyro.poutine.block():
                elbo = torch.stack(list(site_terms(*trace_pair(self, self.guide)).values())).sum()
            if not elbo.requires_grad:
                return
            (-elbo).backward()
            optimiser.step()
            optimiser.zero_grad()

    @torch.no_grad()
    def components(self) -> NormalGamma:
        """The posterior of each component's mean and precision."""
        return self.component_prior().updated(self.statistics)

    def logits(self, mean: Tensor, variance: Tensor) -> Tensor:
        """E log pi_k + E log p(x_n | k), (N, K): the optimal log q(z_n = k), up to a constant."""
        return self.log_weights() + self.family.log_density(len(self.counts))(mean, variance)

    @torch.no_grad()
    def unused_log_odds(self, x: Tensor, smoothing: Tensor) -> Tensor:
        """(B,): the posterior predictive log odds that each x, (B, Q), is in a component with no points.

        Such a component is widened by `smoothing`, (Q,), which the others' points carry. It is NaN for
        given `components`, which have no predictive density in closed form.
        """
        if self.given_components:
            return torch.full_like(x[:, 0], torch.nan)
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
    def log_marginals(self, members: Members, unions: Unions | None = None) -> Tensor:
        """What each fitted component, or each union of them, would add to the ELBO, without entropies.

        The weights' part is that of the Dirichlet process whose first stick has the same mean, and so does
        not depend on the components' order. A count below 1 counts as 1, where Gamma(count) would diverge.
        """
        unions = np.eye(members.count, dtype=bool) if unions is None else unions
        counts, (a, b) = (
            torch.from_numpy(unions).to(self.counts) @ self.counts[: members.count],
            self.sticks(),
        )
        weights = counts.clamp(min=1).lgamma() + (b[:1] / a[:1]).log().sum()
        return (self.family.log_evidences(members, unions) + weights).where(counts > 0, 0)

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
