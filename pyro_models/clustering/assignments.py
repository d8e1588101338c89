"""q(z): the contract, and what all versions share."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from torch import Tensor
from torch.nn.functional import one_hot

from pyro_models.errors import InputError
from pyro_models.neighbours.edges import OrderedEdges
from pyro_models.neighbours.graph import NeighbourGraph
from pyro_models.priors import MixturePrior
from pyro_models.priors.components import BLOCK, Statistics
from pyro_models.runtime.distributed import Ranks
from pyro_models.runtime.parts import ALONE, Part, Start

POINTS_PER_COMPONENT = 12
SAMPLE_PER_COMPONENT = 60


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

    def logits(self, temperature: float = 1.0, field: Tensor | None = None) -> Tensor:
        """The optimal log q(z) for the mixture as it is, (N, K), a block of points at a time."""
        logits = self.mean.new_empty(len(self.mean), len(self.prior.counts))
        size = BLOCK * (64 if logits.is_cuda else 1)
        for rows in (slice(first, first + size) for first in range(0, len(logits), size)):
            block = self.prior.logits(self.mean[rows], self.variance[rows])
            block = block.sub_(block.amax(1, keepdim=True)).to(logits).div_(temperature)
            logits[rows] = normalised(block if field is None else block.add_(field[rows]))
        return logits

    @cached_property
    def affinities(self) -> Tensor:
        return self.graph.affinities()

    @cached_property
    def walk(self) -> OrderedEdges:
        positions = self.graph.anchors[:, :8] if self.embedding is None else self.embedding
        return OrderedEdges(self.graph.neighbours, self.affinities, positions)


class Assignments(Part):
    """The base of a posterior over assignments.

    q(z_n = k) = softmax(logits[n])_k over the mixture's K components, which `cluster_of` groups.
    """

    logits: Tensor
    cluster_of: Tensor

    def setup(self, start: Start) -> None:
        self.register_buffer("logits", start.latents.new_empty(len(start.latents), start.truncation))
        self.register_buffer("cluster_of", torch.arange(start.truncation, device=start.latents.device))
        self.assign(self.cluster_of.new_zeros(len(start.latents)))

    def guide(self, rows: Tensor) -> None:
        pyro.sample("z", _Categorical(logits=self.logits.index_select(0, rows)))

    def forward(self, z: Tensor, rows: Tensor) -> None:
        """Factors on z, inside the model's plate."""

    def assign(self, components: Tensor) -> None:
        self.logits = torch.full_like(self.logits, -60.0).scatter_(1, components[:, None], 0.0)

    def responsibilities(self) -> Tensor:
        return self.logits.softmax(1)

    def seed(self, evidence: Evidence) -> None:
        """The start of q(z), once the latents and the map have taken shape."""
        self.scatter(evidence)

    def scatter(self, evidence: Evidence, clusters: Tensor | None = None) -> None:
        """Cut the points into many small components, none of which spans two of the given clusters.

        They come out purer from a neighbour map than from the latents.
        """
        points = evidence.graph.weighted(evidence.mean) if evidence.embedding is None else evidence.embedding
        if clusters is not None:
            apart = one_hot(clusters.unique(return_inverse=True)[1]).to(points)
            points = torch.cat([points, apart.mul_(5 * points.var(0).mean().sqrt())], 1)
        count = min(len(self.cluster_of), max(len(points) // POINTS_PER_COMPONENT, min(8, len(points) // 2)))
        seed = int(torch.randint(2**31, (), device=points.device))
        array, most = points.cpu().numpy(), SAMPLE_PER_COMPONENT * max(count, 100)
        sample = array if len(array) <= most else np.random.default_rng(seed).choice(array, most, False)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            cells = KMeans(count, n_init=1, max_iter=30, random_state=seed).fit(sample).predict(array)
        components = torch.from_numpy(cells).to(self.cluster_of)
        evidence.ranks.broadcast(components)
        self.assign(components)

    def update(self, evidence: Evidence) -> None:
        """Improve q(z), `cluster_of` and the mixture's posterior, with q(x) fixed."""
        raise NotImplementedError

    def conclude(self, evidence: Evidence) -> None:
        """Called once, when training is over."""

    def regrouped(self, resolution: float) -> Tensor:
        """`cluster_of` with more (above 1) or fewer (below 1) clusters."""
        raise InputError(f"{type(self).__name__} makes each component a cluster, so it has no resolution")

    def new_logits(self, mixture_logits: Tensor, neighbours: Tensor, affinities: Tensor) -> Tensor:
        """log q(z) of new points, up to a constant, given their neighbours among the fitted ones."""
        return mixture_logits


def normalised(logits: Tensor) -> Tensor:
    """Log probabilities, floored so that none is denormal in float32."""
    return logits.log_softmax(1).clamp_(min=-60)


class _Categorical(dist.Categorical):
    """Draws one random number a point. torch.multinomial draws K, which takes a tenth of a step."""

    def sample(self, sample_shape: Any = ()) -> Tensor:
        running = self.probs.cumsum(-1)
        shape = (*sample_shape, *running.shape[:-1], 1)
        levels = torch.rand(shape, dtype=running.dtype, device=running.device) * running[..., -1:]
        return torch.searchsorted(running.expand(*shape[:-1], -1).contiguous(), levels)[..., 0]
