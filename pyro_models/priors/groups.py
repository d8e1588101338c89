"""Mixtures whose rows come in groups. The groups share the clusters, and each has its own weights."""

from typing import Any

import pyro
import pyro.distributions as dist
import torch
from pyro import poutine
from torch import Tensor
from torch.distributions import Distribution
from torch.nn.functional import logsigmoid

from pyro_models.errors import InputError
from pyro_models.priors.components import Statistics
from pyro_models.priors.family import Components
from pyro_models.priors.mixture import Mixture, MixturePrior, log_stick_weights
from pyro_models.runtime.options import check_positive
from pyro_models.runtime.parts import Start

LBFGS_STEPS = 25
TINY = 1e-30
OCCUPIED = 0.5
"""The expected points from which a component counts as holding any."""
LOG_CONCENTRATION_SPREAD = 2.0


class GroupedMixture(Mixture):
    """The mixture of a row that has no group. `by_group`, (G, K), are the log weights in each group."""

    def __init__(self, pooled: Mixture, by_group: Tensor) -> None:
        super().__init__(pooled.mixture_distribution, pooled.chosen)
        self.by_group = by_group

    def weights(self, groups: Tensor | None) -> Distribution:
        if groups is None:
            return super().weights(groups)
        return dist.Categorical(
            logits=torch.cat([self.by_group, self.mixture_distribution.logits[None]])[groups]
        )


class GroupedPrior(MixturePrior):
    """The base class of mixture priors that read `groups`. A subclass writes `stick_prior` and `group_prior`.

        beta = the weights of "shared_sticks",    theta_g ~ Dirichlet(group_prior(beta)[g])
        p(z_n = k) = theta_{g(n), c(k)} pi_k / sum_{j: c(j) = c(k)} pi_j

    So a group weighs whole clusters c, and the components' weights pi divide each cluster. The sites
    "shared_sticks" and "group_weights" exist once the clusters do. They have an entry for each of the C
    clusters and one for all the components that hold no point.

    Attributes:
        n_groups: G, after `setup`.
    """

    groups: Tensor
    memberships: Tensor
    cluster_of: Tensor
    """(K,): c. It is C for a component with no points, and all -1 until there are clusters."""
    shared_logits: Tensor
    group_counts: Tensor
    """(G, K + 1), of which the first C + 1 columns are in use: each group's expected points in each."""

    def group_prior(self, shared: Tensor) -> Tensor:
        """The Dirichlet parameters of the weights that each group's rows have.

        Parameters of the subclass that it uses are fitted to the groups' marginal likelihood, times any
        `pyro.factor` that it calls.

        Args:
            shared: beta, (C + 1,), in float64. It sums to 1.

        Returns:
            Positive values, (G, C + 1), or (C + 1,) if all groups have the same.
        """
        raise NotImplementedError

    def setup(self, start: Start) -> None:
        if start.groups is None or start.memberships is None:
            raise InputError(
                f"{type(self).__name__} needs each row's group: NPDV.fit(X, groups=...), "
                "or npdv fit --group-column"
            )
        super().setup(start)
        self.n_groups, self.has_clusters = int(start.memberships[1].max()) + 1, False
        self.register_buffer("groups", start.groups, persistent=False)
        self.register_buffer("memberships", start.memberships, persistent=False)
        self.register_buffer("cluster_of", torch.full_like(self.counts, -1, dtype=torch.long))
        self.register_buffer("shared_logits", torch.zeros_like(self.counts))
        self.register_buffer("group_counts", self.zero.new_zeros(self.n_groups, start.truncation + 1))
        with poutine.block(), torch.no_grad():
            self._checked(self.counts.new_full((3,), 1 / 3))

    def forward(self) -> Distribution:
        pooled = super().forward()
        if not self.has_clusters:
            return pooled
        assert isinstance(pooled, Mixture)
        sticks = pyro.sample("shared_sticks", dist.Beta(*self._shared_stick_prior()).to_event(1)).flatten()
        shared = log_stick_weights(sticks.log(), (-sticks).log1p()).exp()
        weights = pyro.sample("group_weights", dist.Dirichlet(self._concentrations(shared)).to_event(1))
        log_weights = weights.reshape(self.n_groups, -1).log()[:, self.cluster_of]
        by_group = log_weights + self.within_clusters(pooled.mixture_distribution.logits.double())
        return GroupedMixture(pooled, by_group.to(self.zero))

    def guide(self) -> None:
        """A point estimate of beta, as in Liang et al. (2007), and the conjugate posterior of theta."""
        super().guide()
        if self.has_clusters:
            pyro.sample("shared_sticks", dist.Delta(self.shared_logits[: self.size].sigmoid(), event_dim=1))
            posterior = self.concentrations() + self.group_counts[:, : self.size + 1]
            pyro.sample("group_weights", dist.Dirichlet(posterior).to_event(1))

    @property
    def size(self) -> int:
        """C."""
        return int(self.cluster_of[self.counts >= OCCUPIED].max()) + 1

    def update(self, statistics: Statistics) -> None:
        """The components have changed, so the clusters no longer hold."""
        super().update(statistics)
        self.cluster_of, self.has_clusters = torch.full_like(self.cluster_of, -1), False

    def adopt(self, cluster_of: Tensor) -> None:
        """Take these clusters of the components, (K,), as what the groups share. The largest comes first."""
        used = self.counts >= OCCUPIED
        numbers = cluster_of[used].unique(return_inverse=True)[1]
        sizes = torch.zeros_like(self.counts).index_add_(0, numbers, self.counts[used])[: numbers.max() + 1]
        sizes, order = sizes.sort(descending=True, stable=True)
        self.cluster_of = torch.full_like(self.cluster_of, len(sizes))
        self.cluster_of[used], self.has_clusters = order.argsort()[numbers], True
        later = sizes.flip(0).cumsum(0).flip(0) - sizes
        self.shared_logits[: len(sizes)] = ((sizes + 1) / (later + 1)).log()

    def within_clusters(self, log_weights: Tensor) -> Tensor:
        """(K,): the log of each component's share of its cluster's weight."""
        same = self.cluster_of[:, None] == self.cluster_of
        return log_weights - log_weights.where(same, -torch.inf).logsumexp(1)

    @torch.no_grad()
    def concentrations(self) -> Tensor:
        """`group_prior` at the fitted beta, (G, C + 1)."""
        logits = self.shared_logits[: self.size]
        with poutine.block():
            return self._checked(log_stick_weights(logsigmoid(logits), logsigmoid(-logits)).exp())

    @torch.enable_grad()
    def learn_shared(self, counts: Tensor, present: Tensor) -> None:
        """Fit beta and the subclass's parameters, with theta integrated out.

        Args:
            counts: Each group's expected points in each cluster, (G, C + 1).
            present: The probability that it has any there. E log Gamma(A + n) is taken at n = 0 and at
                E[n | n > 0], as in Teh, Kurihara and Welling (2008).
        """
        logits, (a, b) = self.shared_logits[: self.size].clone().requires_grad_(), self._shared_stick_prior()
        learnt = [logits, *(parameter for parameter in self.parameters() if parameter.requires_grad)]
        optimiser = torch.optim.LBFGS(learnt, max_iter=LBFGS_STEPS, line_search_fn="strong_wolfe")
        if_present, totals = counts / present.clamp(min=TINY), counts.sum(1)

        def loss() -> Tensor:
            optimiser.zero_grad()
            taken, left = logsigmoid(logits), logsigmoid(-logits)
            with poutine.block(), poutine.trace() as tracer:
                prior = self._concentrations(log_stick_weights(taken, left).exp())
            evidence = (present * ((prior + if_present).lgamma() - prior.lgamma())).sum()
            evidence -= ((prior.sum(1) + totals).lgamma() - prior.sum(1).lgamma()).sum()
            log_prior = (a.detach() * taken + b.detach() * left).sum() + tracer.trace.log_prob_sum()
            (value := -(evidence + log_prior) / self.n_groups).backward()
            return value.detach()

        optimiser.step(loss)
        optimiser.zero_grad()
        self.shared_logits[: len(logits)] = logits.detach()

    def _shared_stick_prior(self) -> tuple[Tensor, Tensor]:
        k = torch.arange(1, self.size + 1, dtype=self.counts.dtype, device=self.counts.device)
        a, b = (value + torch.zeros_like(k) for value in self.stick_prior(k))
        return a, b.clamp(min=TINY)

    def _concentrations(self, shared: Tensor) -> Tensor:
        return self.group_prior(shared).to(shared).clamp(min=TINY).expand(self.n_groups, len(shared))

    def _checked(self, shared: Tensor) -> Tensor:
        found, shapes = self.group_prior(shared), [(self.n_groups, len(shared)), (len(shared),)]
        if not isinstance(found, Tensor) or found.shape not in shapes or not (found >= 0).all():
            raise InputError(
                f"{type(self).__name__}.group_prior must return a positive tensor of shape {shapes[0]} or "
                f"{shapes[1]}, for {self.n_groups} groups and {len(shared)} shared weights"
            )
        return self._concentrations(shared)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *others: Any) -> None:
        super()._load_from_state_dict(state_dict, prefix, *others)
        self.has_clusters = bool(self.cluster_of.max() >= 0)


class HierarchicalDirichletProcess(GroupedPrior):
    """The hierarchical Dirichlet process mixture (Teh, Jordan, Beal and Blei 2006). It needs `groups`.

    The shared weights beta have sticks Beta(1, concentration), and each group's are DP(alpha, beta).

    Args:
        concentration: Positive. Larger values give more clusters.
        group_concentration: alpha. Larger values make the groups more alike. None takes the mode of
            log alpha's posterior under a N(0, 2^2) prior, and `model_.prior.alpha` then has it.
        components: The components' family, such as `NormalWishart()`. None is diagonal Gaussians.
    """

    def __init__(
        self,
        concentration: float = 1.0,
        group_concentration: float | None = None,
        *,
        components: Components | None = None,
    ) -> None:
        super().__init__(components)
        check_positive("concentration", concentration)
        if group_concentration is not None:
            check_positive("group_concentration", group_concentration)
        self.concentration, self.group_concentration = concentration, group_concentration

    def setup(self, start: Start) -> None:
        if self.group_concentration is None:
            self.log_alpha = torch.nn.Parameter(start.latents.new_zeros(()))
        super().setup(start)

    @property
    def alpha(self) -> float:
        return self.group_concentration or float(self.log_alpha.detach().exp())

    def stick_prior(self, k: Tensor) -> tuple[Tensor | float, Tensor | float]:
        return 1.0, self.concentration

    def group_prior(self, shared: Tensor) -> Tensor:
        if self.group_concentration is not None:
            return self.group_concentration * shared
        pyro.factor("group_concentration", -(self.log_alpha / LOG_CONCENTRATION_SPREAD).square() / 2)
        return self.log_alpha.double().exp() * shared
