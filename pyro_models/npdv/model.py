"""NPDV as a Pyro program: the model and its guide."""

from typing import Any

import pyro
import pyro.distributions as dist
from gpytorch.kernels import Kernel
from torch import Tensor, nn
from torch.distributions import Distribution, MixtureSameFamily

from pyro_models.clustering.assignments import Assignments
from pyro_models.guides import LatentGuide
from pyro_models.likelihoods import SparseGP
from pyro_models.npdv.predictive import guides_simulation, simulates
from pyro_models.priors import MixturePrior, Prior
from pyro_models.priors.mixture import Mixture
from pyro_models.runtime.parts import Batch
from pyro_models.visualization import NeighbourGraph, Visualization

PENALTIES = ("map", "agreement", "tempering")
"""The terms of `history_` that are in the objective but not in the ELBO. "map" includes "map_shared"."""


class NPDVModel(nn.Module):
    """NPDV's Pyro model. Called with no batch, it and the guide use all of `data`."""

    def __init__(
        self,
        data: Batch,
        kernel: Kernel,
        prior: Prior,
        likelihood: SparseGP,
        visualization: Visualization,
        graph: NeighbourGraph,
        clustering: Assignments,
    ) -> None:
        super().__init__()
        self.data, self.kernel, self.prior, self.likelihood = data, kernel, prior, likelihood
        self.visualization, self.graph, self.clustering = visualization, graph, clustering

    @simulates
    def bare(self, batch: Batch | None = None) -> tuple[Tensor | None, Tensor, pyro.plate]:
        """The generative process (NN-iWMM), without the map's and the clustering's factors.

        Returns:
            z, (B,), or None if the prior is not a mixture; x, (B, Q); and the plate over the rows.
        """
        batch = batch or self.data
        mixture = self.prior()  # The sticks, and each component's parameters.
        with (points := batch.plate()):
            z, component = choose_component(mixture, batch.groups)
            x = pyro.sample("x", component)
            self.likelihood(self.kernel, x, batch)  # y ~ GP(0, k(x, x')) + noise.
        if batch.y is not None:
            pyro.factor("inducing", -self.likelihood.kl())
        return z, x, points

    @simulates
    def forward(self, batch: Batch | None = None) -> None:
        """NN-iWMM times exp(-lambda R(X, V)), with lambda = weight N D, and the clustering's factors."""
        batch, prior = batch or self.data, self.prior
        z, x, points = self.bare(batch)
        # rho ~ LogNormal; c ~ the prior's partition of the components; the factor links(c, rho).
        classes = self.clustering.sample_partition(prior) if isinstance(prior, MixturePrior) else None
        weight = self.visualization.weight * batch.features.shape[1]  # lambda / N
        with points:
            self._map_factor(weight, x, batch)
            if z is not None:
                self.clustering(z, batch.rows)  # The factors "agreement" and "tempering".
                self.clustering.observe_labels(classes, z, batch)  # "votes" and "known".
        self._shared_map_factor(weight, batch)

    def _map_factor(self, weight: float, x: Tensor, batch: Batch) -> None:
        """Each row's part of -lambda R."""
        if weight:
            pyro.factor("map", -weight * self.visualization.point_loss(x, batch.rows, self.graph))

    def _shared_map_factor(self, weight: float, batch: Batch) -> None:
        """The part of -lambda R that depends on V alone."""
        if weight:
            cached = self.visualization.frozen_loss
            shared = self.visualization.shared_loss() if cached is None else cached
            pyro.factor("map_shared", -weight * batch.total * shared)


class NPDVGuide(nn.Module):
    """q(sticks) q(means, precisions) q(resolution, partition) prod_n q(z_n) q(x_n)."""

    def __init__(self, data: Batch, prior: Prior, clustering: Assignments, latents: LatentGuide) -> None:
        super().__init__()
        self.data, self.prior, self.clustering, self.latents = data, prior, clustering, latents

    @guides_simulation
    def forward(self, batch: Batch | None = None) -> None:
        self.prior.guide()
        self.clustering.guide_partition()
        self.points(batch or self.data)

    def points(self, batch: Batch) -> None:
        """The sites inside the plate."""
        with batch.plate():
            if isinstance(self.prior, MixturePrior):
                self.clustering.guide(batch.rows)
            pyro.sample("x", self.latents(batch))


def choose_component(mixture: Distribution, groups: Tensor | None = None) -> tuple[Tensor | None, Any]:
    """Sample z, and return it with p(x | z). A prior that is no mixture has no z."""
    if not isinstance(mixture, MixtureSameFamily):
        return None, mixture
    weights = mixture.weights(groups) if isinstance(mixture, Mixture) else mixture.mixture_distribution
    z = pyro.sample("z", weights, infer={"enumerate": "parallel"})  # type: ignore[arg-type]
    if isinstance(mixture, Mixture):
        return z, mixture.chosen(z)
    normals = mixture.component_distribution  # `check_declared_density` has seen that they are.
    return z, dist.Normal(normals.mean[z], normals.stddev[z]).to_event(1)
