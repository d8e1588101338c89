"""What the neighbour graph says about a partition of the components."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from pyro_models.clustering.assignments import Evidence
from pyro_models.clustering.trees import Floats, Indices
from pyro_models.neighbours.affinities import growth_dimension
from pyro_models.neighbours.graph import DIMENSION_SAMPLE, NeighbourGraph
from pyro_models.neighbours.survey import Survey
from pyro_models.priors.members import Members
from pyro_models.runtime.shards import row_blocks

CONTACT = 0.8
"""Components touch if their edges weigh over CONTACT / max(d, 2)^2 in d dimensions. A point's weigh 1."""
CONTACT_SHARE = 0.1
"""They also touch by this share of either one's edges, since the vote may leave it only a point or two."""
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
BLOCK = 4096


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

    @cached_property
    def contact_lists(self) -> Any:
        return sparse.csr_array(self.contacts)

    def couplings(self, resolution: float, pairs: Any = ...) -> Floats:
        return self.weights[pairs] * (1 - resolution * self.valleys[pairs])  # type: ignore[no-any-return]

    def log_factor(self, partition: Indices, resolution: float) -> float:
        same = partition[:, None] == partition
        if connected_components(sparse.csr_array(self.contacts & same))[0] > len(np.unique(partition)):
            return -math.inf
        by_chance = (self.volumes @ same @ self.volumes) ** POWER
        return float(self.couplings(resolution)[same].sum() / 2 - resolution * self.repulsion * by_chance)


def measure_links(
    evidence: Evidence,
    survey: Survey,
    components: Tensor,
    cells: int,
    *,
    strength: float,
    valley: float,
    cut: float,
) -> Links:
    """Sum the graph over the fitted components. The keywords are `PartitionPosterior`'s.

    A valley's depth is how much wider neighbourhoods are where two components meet than inside them, in logs,
    over `valley`. To that is added (s^2 - JOINED^2 / rho) / (APART^2 - JOINED^2) for components s standard
    deviations apart, as far as they have proved Gaussian by absorbing many starting cells.

    Args:
        evidence: With its prior fitted.
        survey: Of the evidence's graph.
        components: Each point's likeliest component, (N,).
        cells: The number of components that the fit started from.
    """
    graph, prior, points = evidence.graph, evidence.prior, evidence.graph.shard.total
    sample = slice(None, None, -(-len(components) // DIMENSION_SAMPLE))
    sizes, dimension = (
        prior.counts[prior.counts > 0].cpu().numpy(),
        graph.pooled(growth_dimension(graph.distances(sample))),
    )
    members = _by_vote(graph, survey.affinities, components, len(sizes))
    mutual, mutual_radii, chosen, chooser_radii, chosen_radii = _sums(graph, survey, members, len(sizes))
    # Outliers have no mutual edges even among themselves, which is no sign of a cluster. Their own serve.
    outliers = mutual.sum(1) < LEAST_DEGREE * members.bincount(minlength=len(sizes)).cpu().numpy()
    halves = outliers[:, None] / 2
    weights = mutual / 2 + halves * chosen
    weights += weights.T
    volumes = weights.sum(1) + 1e-9

    radii = mutual_radii + halves * chooser_radii + (halves * chosen_radii).T
    inside = radii.sum(1) / volumes
    # The mean over a few edges is noisy, so it is shrunk to 0 as by a prior that weighs one point.
    widening = (radii + radii.T - weights * (inside[:, None] + inside)) / 2 / (weights + 1)
    scarcity = PROVEN_GAUSSIAN * points / cells * (1 / sizes[:, None] + 1 / sizes) / 2
    own = sparse.eye_array(len(sizes), format="csr")[components.cpu().numpy()]
    fitted = Members(own, evidence.mean, evidence.variance.new_zeros(()))
    separations = prior.family.separations(fitted).cpu().numpy()
    trust = (1 - len(sizes) / cells) ** 2 / (1 + scarcity**2)
    gaussian = trust / (APART**2 - JOINED**2)
    overlap = 1 + gaussian * JOINED**2  # The edges between Gaussians that overlap count for more.
    valleys = (widening / valley + gaussian * separations**2) / overlap

    scale, total = strength * points, volumes.sum()
    least = np.minimum(CONTACT / max(dimension, 2) ** 2, CONTACT_SHARE * np.minimum.outer(volumes, volumes))
    touching = (weights > least) & ~np.eye(len(weights), dtype=bool)
    thinning = math.exp(-THINNING / dimension**2) * (1 + points / MANY_POINTS) ** (-1 / dimension)
    repulsion = scale * cut * thinning / POWER
    return Links(2 * scale * touching * overlap * weights / total, valleys, volumes / total, repulsion)


def _sums(graph: NeighbourGraph, survey: Survey, members: Tensor, count: int) -> Floats:
    """(5, K, K): sums over the edges from each component to each.

    They are of the mutual weights sqrt(p(j | i) p(i | j)), and of those times i's log radius; and of
    p(j | i), and that times i's and j's log radius. An edge is not mutual if both ends chose it only because
    their own group was too small.
    """
    sums, places = (
        survey.table.new_zeros(5, count**2, dtype=torch.float64),
        torch.arange(len(survey.affinities), device=members.device),
    )
    for rows in row_blocks(len(places), BLOCK):
        numbers, others = graph.shard.numbers(places[rows])[:, None], graph.neighbours[rows]
        own, theirs, distances, forth = (
            survey.at(numbers),
            survey.at(others),
            graph.distances(rows),
            survey.affinities[rows],
        )
        short = distances <= LONGEST_EDGE**2 * own.fifth.maximum(theirs.fifth)
        mutual = (forth * theirs.affinities(distances)).sqrt_() * short
        pairs = (members[numbers] * count + members[others]).flatten()
        terms = mutual, mutual * own.log_radius, forth, forth * own.log_radius, forth * theirs.log_radius
        for total, term in zip(sums, terms, strict=True):
            total.scatter_add_(0, pairs, term.flatten().double())
    return graph.shard.ranks.add_up(sums).view(5, count, count).cpu().numpy()


def _by_vote(graph: NeighbourGraph, affinities: Tensor, components: Tensor, count: int) -> Tensor:
    """For all the points, their neighbours' commonest component, so that a stray one links no two shapes.

    A component that would be left empty keeps its points.
    """
    components, voted = graph.shard.whole(components), torch.empty_like(components)
    for rows in row_blocks(len(voted), BLOCK // 4):
        theirs = components[graph.neighbours[rows]]
        votes = affinities.new_zeros(len(theirs), count).scatter_add_(1, theirs, affinities[rows])
        voted[rows] = theirs.gather(1, votes.gather(1, theirs).argmax(1, keepdim=True))[:, 0]
    voted = graph.shard.whole(voted)
    return voted.where(voted.bincount(minlength=count)[components] > 0, components)
