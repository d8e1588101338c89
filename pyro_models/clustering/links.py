"""What the neighbour graph says about a partition of the components."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from pyro_models.clustering.assignments import Evidence
from pyro_models.clustering.trees import Floats, Indices
from pyro_models.neighbours.affinities import growth_dimension, log_radii
from pyro_models.neighbours.edges import directed_matrix, mutual_matrix
from pyro_models.priors.members import Members

CONTACT = 0.8
"""Components touch if their edges weigh over CONTACT / max(d, 2)^2 in d dimensions. A point's weigh 1."""
THINNING, MANY_POINTS = 9.0, 5000
"""A cut crosses a smaller share of the edges in fewer dimensions d, and among more points N. So the null
model is weighted by exp(-THINNING / d^2) (1 + N / MANY_POINTS)^(-1 / d)."""
POWER = 0.25
"""At 1 the null model is modularity's, and towards 0 that of a planted partition with a fixed leak."""
LEAST_DEGREE = 0.05
"""A component whose points' mutual edges weigh less than this, on average, is made of outliers."""
LONGEST_EDGE = 3.0
"""As a multiple of the distance to the fifth neighbour."""
JOINED, APART = 2.3, 3.0
"""The standard deviations between true Gaussians at which their edges count in full, and for nothing."""
PROVEN_GAUSSIAN = 13
"""A component that has absorbed this many starting cells is half trusted to be truly Gaussian."""


@dataclass(frozen=True)
class Links:
    """The factor that the graph puts on a partition c of K components. In nats, at the resolution rho,

        sum_{a < b, c_a = c_b} weights_ab (1 - rho valleys_ab) - rho repulsion (sum_j V_j^2)^POWER,

    if the components of each cluster touch in one piece, and minus infinity if not. V_j is the sum of
    `volumes` over cluster j. The first term rewards keeping edges inside clusters, unless they cross a
    valley in the density. The second is what chance would keep inside clusters of those sizes.

    Args:
        weights: The weight of the edges between each two components, (K, K); 0 if they do not touch.
        valleys: The depth of the valley between them, (K, K). At 1 their edges count for nothing.
        volumes: Each component's share of all the edges' weight, (K,).
        repulsion: The weight of the null model.
    """

    weights: Floats
    valleys: Floats
    volumes: Floats
    repulsion: float

    @cached_property
    def contacts(self) -> NDArray[np.bool_]:
        return self.weights > 0

    def couplings(self, resolution: float) -> Floats:
        return self.weights * (1 - resolution * self.valleys)

    def log_factor(self, partition: Indices, resolution: float) -> float:
        same = partition[:, None] == partition
        if connected_components(sparse.csr_array(self.contacts & same))[0] > len(np.unique(partition)):
            return -math.inf
        by_chance = (self.volumes @ same @ self.volumes) ** POWER
        return float(self.couplings(resolution)[same].sum() / 2 - resolution * self.repulsion * by_chance)


def measure_links(
    evidence: Evidence, components: Indices, cells: int, *, strength: float, valley: float, cut: float
) -> Links:
    """Sum the graph over the fitted components. The keywords are `PartitionPosterior`'s.

    Args:
        evidence: With its prior fitted.
        components: Each point's likeliest component, (N,).
        cells: The number of components that the fit started from.
    """
    graph, prior, distances = evidence.graph, evidence.prior, evidence.graph.distances()
    sizes, dimension = prior.counts[prior.counts > 0].cpu().numpy(), growth_dimension(distances)
    affinities = directed_matrix(graph.neighbours, evidence.affinities)
    members, edges = (
        _by_vote(affinities, components, len(sizes)),
        _edges(graph.neighbours, evidence.affinities, distances),
    )
    # Outliers have no mutual edges even among themselves, which is no sign of a cluster. Their own serve.
    outliers = members @ (members.T @ edges.sum(1) < LEAST_DEGREE * members.sum(0))
    chosen = affinities.multiply(outliers[:, None]) / 2
    reach = (edges + chosen + chosen.T) @ members
    weights = (members.T @ reach).toarray()
    volumes = weights.sum(1) + 1e-9

    radii = (members.multiply(log_radii(distances).cpu().numpy()[:, None]).T @ reach).toarray()
    inside = radii.sum(1) / volumes
    # The mean over a few edges is noisy, so it is shrunk to 0 as by a prior that weighs one point.
    widening = (radii + radii.T - weights * (inside[:, None] + inside)) / 2 / (weights + 1)
    scarcity = PROVEN_GAUSSIAN * len(components) / cells * (1 / sizes[:, None] + 1 / sizes) / 2
    own = sparse.eye_array(len(sizes), format="csr")[components]
    fitted = Members(own, evidence.mean, evidence.variance.new_zeros(()))
    separations = prior.family.separations(fitted).cpu().numpy()
    trust = (1 - len(sizes) / cells) ** 2 / (1 + scarcity**2)
    gaussian = trust / (APART**2 - JOINED**2)
    overlap = 1 + gaussian * JOINED**2  # The edges between Gaussians that overlap count for more.
    valleys = (widening / valley + gaussian * separations**2) / overlap

    scale, total = strength * len(components), volumes.sum()
    touching = (weights > CONTACT / max(dimension, 2) ** 2) & ~np.eye(len(weights), dtype=bool)
    thinning = math.exp(-THINNING / dimension**2) * (1 + len(components) / MANY_POINTS) ** (-1 / dimension)
    repulsion = scale * cut * thinning / POWER
    return Links(2 * scale * touching * overlap * weights / total, valleys, volumes / total, repulsion)


def _edges(neighbours: Tensor, affinities: Tensor, distances: Tensor) -> Any:
    """The mutual edges, less those that both ends chose only because their own group was too small."""
    fifth = distances.kthvalue(min(5, distances.shape[1]), keepdim=True).values
    short = directed_matrix(neighbours, (distances <= LONGEST_EDGE**2 * fifth).float())
    return mutual_matrix(neighbours, affinities).multiply(short + short.T > 0)


def _by_vote(affinities: Any, components: Indices, count: int) -> Any:
    """(N, K): each point in its neighbours' commonest component, so that a stray one links no two shapes.

    A component that would be left empty keeps its points.
    """
    one_hot = sparse.eye_array(count, format="csr")
    voted = (affinities @ one_hot[components]).argmax(1)
    return one_hot[np.where(np.isin(components, voted), voted, components)]
