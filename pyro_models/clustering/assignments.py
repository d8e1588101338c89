"""The contract of a posterior over assignments, and the evidence that it is fitted to."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyro
import torch
from scipy import sparse
from sklearn.cluster import KMeans, kmeans_plusplus
from sklearn.exceptions import ConvergenceWarning
from torch import Tensor
from torch.nn.functional import one_hot

from pyro_models.clustering.distributions import SparseCategorical
from pyro_models.clustering.side.group_weights import fit_group_weights
from pyro_models.clustering.trees import Floats, Indices
from pyro_models.errors import InputError
from pyro_models.neighbours.edges import OrderedEdges
from pyro_models.neighbours.graph import NeighbourGraph
from pyro_models.priors import GroupedPrior, MixturePrior
from pyro_models.priors.components import BLOCK, Statistics
from pyro_models.priors.members import Members
from pyro_models.runtime.distributed import Ranks
from pyro_models.runtime.parts import ALONE, Batch, Part, Start

SAMPLE_PER_CELL, SEEDING_PER_CELL = 30, 8
NEGLIGIBLE_LOGIT = -60.0
"""Log probabilities are floored here, so that none is denormal in float32."""
Near = Callable[[], tuple[Tensor, Tensor]]
"""Finds new points' neighbours among the fitted ones, and their affinities for them, both (B, k)."""


@dataclass(frozen=True)
class Evidence:
    """The rest of the posterior, as an update of q(z) sees it."""

    prior: MixturePrior
    mean: Tensor
    variance: Tensor
    graph: NeighbourGraph
    embedding: Tensor | None
    """The map, if it keeps neighbours together."""
    ranks: Ranks = ALONE

    def statistics(self, responsibilities: Tensor) -> Statistics:
        """Each rank sums over its share of the points, and all get the total."""
        own = Statistics.of(*map(self.ranks.share, (responsibilities, self.mean, self.variance)))
        return Statistics(*self.ranks.sum(own.counts, own.sums, own.squares))

    def update_prior(self, responsibilities: Tensor) -> None:
        """Fit the mixture's posterior to q(z), (N, K)."""
        self.prior.update(self.statistics(responsibilities))
        if family := self.prior.given_components:
            family.fit(
                Members(sparse.csr_array(responsibilities.double().cpu().numpy()), self.mean, self.variance)
            )

    def logits(self, temperature: float = 1.0, field: Tensor | None = None) -> Tensor:
        """The optimal log q(z) for the mixture as it is, (N, K), a block of points at a time."""
        logits = self.mean.new_empty(len(self.mean), len(self.prior.counts))
        size = BLOCK * (64 if logits.is_cuda else 1)
        for rows in (slice(first, first + size) for first in range(0, len(logits), size)):
            block = self.prior.logits(self.mean[rows], self.variance[rows])
            block = block.sub_(block.amax(1, keepdim=True)).to(logits).div_(temperature)
            logits[rows] = normalised(block if field is None else block.add_(field[rows]))
        return logits

    def cells(self, count: int, clusters: Tensor | None = None) -> Tensor:
        """(N,): the points cut by k-means into `count` cells, none of which spans two of the `clusters`.

        They come out purer from a neighbour map than from the latents.
        """
        points = self.graph.weighted(self.mean) if self.embedding is None else self.embedding
        if clusters is not None:
            apart = one_hot(clusters.unique(return_inverse=True)[1]).to(points)
            points = torch.cat([points, apart.mul_(5 * points.var(0).mean().sqrt())], 1)
        seed = int(torch.randint(2**31, (), device=points.device))
        array, most = points.cpu().numpy(), SAMPLE_PER_CELL * max(count, 200)
        sample = array if len(array) <= most else np.random.default_rng(seed).choice(array, most, False)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            start: Any = "k-means++"
            if len(sample) > (few := SEEDING_PER_CELL * max(count, 300)):  # Seeding is the slower part.
                some = np.random.default_rng(seed).permutation(sample)[:few].astype(np.float64)
                start = kmeans_plusplus(some, count, random_state=seed)[0]
            found = (
                KMeans(count, init=start, n_init=1, max_iter=30, random_state=seed).fit(sample).predict(array)
            )
        cells = torch.from_numpy(found).to(points.device, torch.long)
        self.ranks.broadcast(cells)
        return cells

    @cached_property
    def affinities(self) -> Tensor:
        return self.graph.affinities()

    @cached_property
    def walk(self) -> OrderedEdges:
        positions = self.graph.anchors[:, :8] if self.embedding is None else self.embedding
        return OrderedEdges(self.graph.neighbours, self.affinities, positions)


class Assignments(Part):
    """The base of a posterior over each point's component z, and over how the K components make clusters.

    `cluster_of`, (K,), is the grouping that `labels_` reports.
    """

    cluster_of: Tensor
    tilts: Tensor
    """What each point's group adds to log q(z), shaped as `candidates`. Only a fit with groups has it."""
    moves_latents = True
    """Whether the components are fitted before the joint rounds, and so pull on the latents."""
    counts_new_clusters = False
    """Whether a fitted point may be in a group of components that is no point's likeliest."""

    def default_truncation(self, points: int) -> int:
        return 100

    def setup(self, start: Start) -> None:
        self.register_buffer("cluster_of", torch.arange(start.truncation, device=start.latents.device))

    def restored(self) -> None:
        """Called when the buffers have been overwritten, from a file or from another rank."""

    def sample_partition(self, prior: MixturePrior) -> Tensor | None:
        """The sites of the components' partition. Returns their known classes, for `observe_labels`."""
        return None

    def guide_partition(self) -> None:
        """The guide's sites for the partition."""

    def forward(self, z: Tensor, rows: Tensor) -> None:
        """Factors on z, inside the model's plate."""

    def observe_labels(self, classes: Tensor | None, z: Tensor, batch: Batch) -> None:
        """The known labels' site, inside the model's plate. `classes` are from `sample_partition`."""

    def guide(self, rows: Tensor) -> None:
        """The site "z", inside the guide's plate."""
        pyro.sample("z", SparseCategorical(*self.candidates(rows), len(self.cluster_of)))

    def candidates(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The components that these points may be in, and log q(z) for them, both (B, m)."""
        raise NotImplementedError

    def seed(self, evidence: Evidence) -> None:
        """The start of q(z), once the latents and the map have taken shape."""

    def update(self, evidence: Evidence) -> None:
        """Improve q(z), `cluster_of` and the mixture's posterior, with q(x) fixed."""

    def conclude(self, evidence: Evidence) -> None:
        """Called once, when the latents are final."""

    def weigh_groups(self, prior: MixturePrior, logits: Tensor) -> None:
        """Fit the groups' weights, if the prior has any, and add them to `logits`, as in `candidates`."""
        if isinstance(prior, GroupedPrior):
            components = self.candidates(torch.arange(len(logits), device=logits.device))[0]
            tilted = logits + fit_group_weights(prior, self.cluster_of, components, logits)
            self.tilts.copy_(tilted.log_softmax(1) - logits)
            logits.add_(self.tilts).clamp_(min=NEGLIGIBLE_LOGIT)

    def partitions(self) -> Indices:
        """(S, K'): draws of the clusters of the first K' components, which hold the points."""
        return self.cluster_of[None].cpu().numpy()

    def named_partitions(self, resolution: float, sizes: Floats) -> Indices:
        """`partitions`, numbered alike in every draw. `sizes`, (K,), count the components' points."""
        if resolution != 1:
            raise InputError(f"{type(self).__name__} makes each component a cluster, so it has no resolution")
        return self.partitions()

    def tree(self) -> Indices:
        """The merges of a tree over the components of `partitions`: see `trees`."""
        raise InputError(f"{type(self).__name__} has no posterior over splits; use PartitionPosterior")

    def new_logits(self, prior: MixturePrior, mean: Tensor, variance: Tensor, near: Near) -> Tensor:
        """log q(z) of new points, (B, K), up to a constant, from the moments of their q(x)."""
        return prior.logits(mean, variance)

    def new_cluster_log_odds(self, prior: MixturePrior, mean: Tensor) -> Tensor:
        """(B,): that each new point is in none of the fitted clusters. NaN if the clustering cannot say."""
        return torch.full_like(mean[:, 0], torch.nan)


def normalised(logits: Tensor) -> Tensor:
    return logits.log_softmax(1).clamp_(min=NEGLIGIBLE_LOGIT)
