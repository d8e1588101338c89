"""The clustering of the first release: q(z) with a neighbour field, and a vote on the grouping."""

import numpy as np
import pyro
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from pyro_models.clustering import grouping
from pyro_models.clustering.assignments import Evidence, Near, normalised
from pyro_models.clustering.dense import DenseAssignments
from pyro_models.clustering.trees import Floats, Indices
from pyro_models.errors import InputError
from pyro_models.neighbours.edges import Edges
from pyro_models.priors import MixturePrior
from pyro_models.runtime.options import check_not_negative, check_positive
from pyro_models.runtime.parts import Start

VOTES = 7
SWEEPS = 4
COMPONENT_STEPS = 2
THRESHOLD_PER_DIMENSION = 0.035
MANY_DIMENSIONS = 13
FEW_POINTS, MANY_POINTS = 5000, 10_000
APART, CONTINUUM = 0.04, 0.08
"""Shares of the edges' weight that cross between clusters."""
BELL_SAMPLE = 20_000
OPINION_SHARPNESS = 4
SOFTENING_STEPS = 3


class NeighbourAgreement(DenseAssignments):
    """The first release's clustering: neighbours share components, and a vote fixes which make a cluster.

    The grouping is a point estimate that the prior does not enter, and its probabilities are smoothed.

    q(z_n = k) is proportional to exp(mixture logit / temperature + field[n, k]).

    The field is `strength` times the chance that a short walk on the neighbour graph ends in component k.
    Real classes are not Gaussian, and over dozens of dimensions the mixture is far too sure that they are:
    hence the temperature. A higher `resolution` gives more clusters.

    Args:
        resolution: A multiplier of the threshold above which linked components join.
        strength: The weight of the field.
        temperature: The mixture's logits are divided by this.
        doubt: The share of the final q(z) that comes from one round Gaussian for each cluster. Below 0.5.
    """

    field: Tensor
    links: Tensor
    threshold: Tensor

    def __init__(
        self,
        resolution: float = 1.0,
        strength: float = 12.0,
        *,
        temperature: float = 8.0,
        doubt: float = 0.4,
    ) -> None:
        super().__init__()
        check_not_negative("resolution", resolution)
        check_not_negative("strength", strength)
        check_positive("temperature", temperature)
        if not 0 <= doubt < 0.5:
            raise InputError(f"doubt must be at least 0 and below 0.5, not {doubt!r}")
        self.resolution, self.strength, self.doubt = resolution, strength, doubt
        self.temperature = temperature

    def setup(self, start: Start) -> None:
        super().setup(start)
        self.register_buffer("field", torch.zeros_like(self.logits))
        self.register_buffer("links", self.logits.new_zeros((start.truncation,) * 2, dtype=torch.float64))
        self.register_buffer("threshold", self.logits.new_ones(()))

    def forward(self, z: Tensor, rows: Tensor) -> None:
        """With these two factors, the q(z) of the class docstring maximises the objective."""
        pyro.factor("agreement", self.temperature * self.field[rows, z])
        pyro.factor("tempering", (1 - self.temperature) * self.logits[rows, z])

    def seed(self, evidence: Evidence) -> None:
        """Cut, group and reassign several times, and keep together what most of those rounds did.

        Each round cuts along the last one's clusters, so that no component is left straddling two.
        The grouping then stays: once the latents are drawn to their components, the links between those
        weaken, and every cut would seem to confirm itself.
        """
        graph = evidence.graph
        mutual = Edges.mutual(graph.neighbours, evidence.affinities)
        dimension = graph.dimension()
        votes: list[Tensor] = []
        for _ in range(VOTES + 1):
            self.scatter(evidence, votes[-1] if votes else None)
            self._sweeps(evidence)
            components = self.logits.argmax(1)
            self.links = mutual.between(components, len(self.links))
            if len(votes) < VOTES:
                self._group(graph.weighted(evidence.mean), dimension)
            else:
                groups = grouping.consensus(
                    components.cpu().numpy(), torch.stack(votes).cpu().numpy(), len(self.links)
                )
                self.cluster_of = torch.from_numpy(groups).to(self.cluster_of)
            if len(components) <= FEW_POINTS:  # With more, it would cost too much time.
                self._sweeps(evidence)
            votes.append(self.cluster_of[self.logits.argmax(1)])

    def update(self, evidence: Evidence) -> None:
        self._sweeps(evidence)

    def conclude(self, evidence: Evidence) -> None:
        """Soften q(z), since neighbours that confirm each other end up sure of nearly everything.

        A share `doubt` goes to a second opinion: one round Gaussian for each cluster. The result is then
        averaged over a short walk. Labels hardly change; points near a boundary or far out lose certainty.
        """
        if not self.doubt:
            return
        members = one_hot(self.cluster_of).to(self.logits)
        points, clusters = evidence.graph.anchors, self.responsibilities() @ members
        sizes = clusters.sum(0)
        distances = torch.cdist(points, clusters.T @ points / sizes[:, None].clamp(min=1e-9)).square()
        usual = (clusters * distances).sum(1).mean().clamp(min=1e-12)
        opinion = (-OPINION_SHARPNESS * distances / usual).masked_fill(sizes < 1, -torch.inf).softmax(1)
        shares = 1 - self.doubt + self.doubt * opinion / clusters.clamp(min=1e-30)
        pooled = self.responsibilities().mul_(shares[:, self.cluster_of])
        self.logits = normalised(evidence.walk.average(pooled, SOFTENING_STEPS).log_())

    def named_partitions(self, resolution: float, sizes: Floats) -> Indices:
        if resolution == 1:
            return self.partitions()
        links, groups = self.links.cpu().numpy(), self.cluster_of.cpu().numpy()
        return grouping.nested(links, groups, resolution * float(self.threshold), finer=resolution > 1)[None]

    def new_logits(self, prior: MixturePrior, mean: Tensor, variance: Tensor, near: Near) -> Tensor:
        neighbours, affinities = near()
        if self.doubt:
            return (affinities[..., None] * self.logits[neighbours].exp()).sum(1).log()
        field = (affinities[..., None] * self.field[neighbours]).sum(1)
        return prior.logits(mean, variance) / self.temperature + field

    def _group(self, latents: Tensor, dimension: float) -> None:
        """Join components whose link, relative to chance, is above a threshold.

        A cut crosses a larger share of the edges in more dimensions, and chance explains less of a link
        between smaller clusters. So the threshold rises with the dimension and with the number of clusters.
        With many points every cut is thin, so the threshold falls; but not in a continuum, where many edges
        cross between clusters and all would join.
        """
        links = self.links.cpu().numpy()
        base = self.resolution * THRESHOLD_PER_DIMENSION * min(dimension, MANY_DIMENSIONS)
        threshold, groups = base, grouping.group(links, base)
        if len(latents) > MANY_POINTS:
            fall = np.interp(links[groups[:, None] != groups].sum(), [APART, CONTINUUM], [0.4, 0.0])
            base *= float(min(len(latents) / MANY_POINTS, 10) ** -fall)
            groups = grouping.group(links, base)
        for _ in range(2):
            effective_clusters = 1 / np.square(np.bincount(groups, links.sum(1))).sum().clip(min=1e-9)
            threshold = base * (effective_clusters / 10) ** 0.4
            groups = grouping.group(links, threshold)
        if dimension < MANY_DIMENSIONS:
            rows = slice(None, None, -(-len(latents) // BELL_SAMPLE))
            points, components = latents[rows].double(), self.logits[rows].argmax(1)
            sample = points.cpu().numpy(), components.cpu().numpy()
            groups = grouping.join_bells(groups, links, *sample, len(latents), dimension)
        self.threshold.fill_(threshold)
        self.cluster_of = torch.from_numpy(groups).to(self.cluster_of)

    def _sweeps(self, evidence: Evidence) -> None:
        for _ in range(SWEEPS):
            responsibilities = self.responsibilities()
            evidence.update_prior(responsibilities)
            self.field = evidence.walk.average(responsibilities, COMPONENT_STEPS).mul_(self.strength)
            del responsibilities  # One (N, K) table fewer at the peak.
            self.logits = evidence.logits(self.temperature, self.field)
