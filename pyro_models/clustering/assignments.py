"""q(z): the contract, and what all versions share."""

import warnings
from dataclasses import dataclass
from typing import Any

import pyro
import pyro.distributions as dist
import torch
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from torch import Tensor
from torch.nn.functional import one_hot

from pyro_models.errors import InputError
from pyro_models.priors import MixturePrior
from pyro_models.runtime.parts import Part, Start
from pyro_models.visualization import NeighbourGraph

POINTS_PER_COMPONENT = 12


@dataclass(frozen=True)
class Evidence:
    """The rest of the posterior, as an update of q(z) sees it."""

    prior: MixturePrior
    mean: Tensor
    variance: Tensor
    graph: NeighbourGraph
    embedding: Tensor | None
    """The map, if it keeps neighbours together."""


class Assignments(Part):
    """q(z_n = k) = softmax(logits[n])_k over the mixture's K components, which `cluster_of` groups."""

    logits: Tensor
    cluster_of: Tensor

    def setup(self, start: Start) -> None:
        self.register_buffer("logits", start.latents.new_empty(len(start.latents), start.truncation))
        self.register_buffer("cluster_of", torch.arange(start.truncation, device=start.latents.device))
        self.assign(self.cluster_of.new_zeros(len(start.latents)))

    def guide(self, rows: Tensor) -> None:
        pyro.sample("z", _Categorical(logits=self.logits[rows]))

    def forward(self, z: Tensor, rows: Tensor) -> None:
        """Factors on z, inside the model's plate."""

    def assign(self, components: Tensor) -> None:
        self.logits = 60.0 * (one_hot(components, len(self.cluster_of)).to(self.logits) - 1)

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
            apart = 5 * points.var(0).mean().sqrt() * one_hot(clusters.unique(return_inverse=True)[1])
            points = torch.cat([points, apart], 1)
        count = min(len(self.cluster_of), max(len(points) // POINTS_PER_COMPONENT, min(8, len(points) // 2)))
        seed = int(torch.randint(2**31, (), device=points.device))
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            cells = KMeans(count, n_init=1, max_iter=30, random_state=seed).fit_predict(points.cpu().numpy())
        self.assign(torch.from_numpy(cells).to(self.cluster_of))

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
    return logits.log_softmax(1).clamp(min=-60)


class _Categorical(dist.Categorical):
    """Draws one random number a point. torch.multinomial draws K, which takes a tenth of a step."""

    def sample(self, sample_shape: Any = ()) -> Tensor:
        running = self.probs.cumsum(-1)
        shape = (*sample_shape, *running.shape[:-1], 1)
        levels = torch.rand(shape, dtype=running.dtype, device=running.device) * running[..., -1:]
        return (running < levels).sum(-1)
