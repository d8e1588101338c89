"""Inference for each group's weights, with the components and their clusters fixed."""

import numpy as np
import torch
from torch import Tensor

from pyro_models.clustering.trees import Floats, Indices
from pyro_models.priors.groups import GroupedPrior

ROUNDS, SWEEPS = 4, 8
BURN_IN = 30
CANDIDATES = 8


@torch.no_grad()
def fit_group_weights(prior: GroupedPrior, cluster_of: Tensor, components: Tensor, logits: Tensor) -> Tensor:
    """Fit the groups' weights, and return what they add to log q(z), (N, m).

    By Bayes' rule each cluster's probability is multiplied by its weight in the point's group, over its
    pooled weight. The group's weights are integrated out given its other points (CVB0, Asuncion et al. 2009).

    Args:
        prior: With its components fitted.
        cluster_of: Each component's cluster, (K,).
        components: Those that each point may be in, (N, m).
        logits: log q(z) for them under the pooled weights, (N, m).
    """
    prior.adopt(cluster_of)
    clusters, width = prior.cluster_of[components], prior.size + 1
    slots = torch.searchsorted(clusters.sort(1).values, clusters)  # Equal for components of one cluster.
    log_weights = prior.log_weights()
    pooled = (log_weights - prior.within_clusters(log_weights))[components]
    (points, groups), tilts = prior.memberships, torch.zeros_like(pooled)

    def by_group(values: Tensor) -> Tensor:
        cells = (groups[:, None] * width + clusters[points]).flatten()
        sums = values.new_zeros(prior.n_groups * width).index_add_(0, cells, values[points].flatten())
        return sums.view(-1, width)

    def shares() -> tuple[Tensor, Tensor]:
        """q(z), and each point's probability of each candidate's whole cluster."""
        q = (logits + tilts).softmax(1)
        return q, torch.zeros_like(q).scatter_add_(1, slots, q).gather(1, slots)

    for _ in range(ROUNDS):
        q, own = shares()
        log_absent = by_group(q / own.clamp(min=1e-300) * (-own.clamp(max=1 - 1e-12)).log1p())
        prior.learn_shared(by_group(q), -log_absent.expm1())
        concentrations = prior.concentrations()
        for _ in range(SWEEPS):
            q, own = shares()
            counts, cells = by_group(q), (prior.groups[:, None], clusters)
            others = concentrations[cells] + (counts[cells] - own).clamp(min=0)
            totals = (concentrations + counts).sum(1)[prior.groups, None] - 1
            tilts = ((others / totals).log() - pooled).where(prior.groups[:, None] >= 0, 0)
    prior.group_counts.zero_()[:, :width] = by_group(shares()[0])
    return tilts


def sample_group_weights(
    prior: GroupedPrior,
    groups: slice,
    components: Tensor,
    logits: Tensor,
    partitions: Indices,
    n_clusters: int,
    rng: np.random.Generator,
) -> Floats:
    """(S, G', `n_clusters`): draws of the weights of some `groups`, one for each of the `partitions`.

    Gibbs sampling alternates the groups' weights and their points' components. So the draws are wider than
    the guide's Dirichlet where clusters overlap. A cluster that a partition lacks gets 0.

    Args:
        components: Those that each point may be in, (N, m).
        logits: log q(z) for them under the pooled weights, (N, m).
        partitions: (S, K'): the clusters of the first K' components, numbered alike in every draw, or -1.
    """
    concentrations, log_weights = prior.concentrations()[groups].cpu().numpy(), prior.log_weights().detach()
    within, atom_of = prior.within_clusters(log_weights), prior.cluster_of.cpu().numpy()
    points, group_of = prior.memberships[:, (prior.memberships[1] >= groups.start)]
    points, group_of = points[group_of < groups.stop], group_of[group_of < groups.stop] - groups.start
    logits, places = logits[points].double().topk(min(CANDIDATES, logits.shape[1]))
    components, alone = components[points].gather(1, places), (prior.groups[points] >= 0)[:, None]
    likelihoods = (logits - alone * (log_weights - within)[components]).softmax(1)
    tensors = (components, likelihoods, alone, group_of, within.exp())
    choices, chances, tilted, rows, shares = (tensor.cpu().numpy() for tensor in tensors)

    count, width = concentrations.shape[0], n_clusters + 1
    found = np.empty((len(partitions), count, n_clusters))
    cells = rows[:, None] * concentrations.shape[1] + atom_of[choices]
    weights = concentrations + prior.group_counts[groups, : concentrations.shape[1]].cpu().numpy()
    for step in range(-BURN_IN, len(partitions)):
        running = (chances * np.where(tilted, weights.ravel()[cells] + 1e-300, 1)).cumsum(1)
        chosen = np.arange(len(rows)), (running < rng.random((len(rows), 1)) * running[:, -1:]).sum(1)
        weights = rng.gamma(
            concentrations + np.bincount(cells[chosen], minlength=weights.size).reshape(count, -1)
        )
        if step >= 0:
            clusters = np.full(len(atom_of), width - 1)  # The last stands for all that are not reported.
            clusters[: partitions.shape[1]] = partitions[step] % width
            split = np.zeros((concentrations.shape[1], width))
            np.add.at(split, (atom_of, clusters), shares)
            counts = np.bincount(rows * width + clusters[choices[chosen]], minlength=count * width)
            drawn = rng.gamma(concentrations @ split + counts.reshape(count, width))
            found[step] = drawn[:, :-1] / drawn.sum(1, keepdims=True)
    return found
