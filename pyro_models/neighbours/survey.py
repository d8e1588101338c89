"""The graph's affinities, with a few numbers for each point from which any edge's reverse follows.

Distances are symmetric, so p(i | j) is a function of d_ij and of j's bandwidth. No transpose is needed, which
spares its memory and, under torchrun, an exchange of all the edges.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from pyro_models.neighbours.affinities import log_radii, precisions
from pyro_models.neighbours.edges import NEGLIGIBLE, without_negligible
from pyro_models.neighbours.graph import BLOCK, NeighbourGraph
from pyro_models.runtime.shards import row_blocks

ROUNDING = 1e-4


class Bandwidths(NamedTuple):
    """p(j | i) = peak_i exp(-beta_i (d_ij - nearest_i)), for squared distances d_ij up to farthest_i."""

    peak: Tensor
    beta: Tensor
    nearest: Tensor
    farthest: Tensor
    fifth: Tensor
    """The squared distance to the fifth neighbour."""
    log_radius: Tensor

    def affinities(self, distances: Tensor) -> Tensor:
        shares = (-self.beta * (distances - self.nearest).clamp(min=0)).clamp(min=-40).exp()
        return self.peak * shares * ((shares > NEGLIGIBLE) & (distances <= self.farthest * (1 + ROUNDING)))


class Survey(NamedTuple):
    affinities: Tensor
    """p(j | i) for the shard's points, with 0 for the negligible ones, (n, k)."""
    table: Tensor
    """The fields of `Bandwidths` side by side, for all the points."""

    @classmethod
    def of(cls, graph: NeighbourGraph) -> "Survey":
        affinities = torch.empty_like(graph.data_distances)
        table = affinities.new_empty(len(affinities), len(Bandwidths._fields))
        for rows in row_blocks(len(affinities), BLOCK):
            distances = graph.distances(rows)
            nearest, farthest = distances.aminmax(dim=1, keepdim=True)
            beta = precisions(distances - nearest, graph.usable_perplexity)
            found = (beta * (nearest - distances)).clamp_(min=-40).softmax(1)
            fifth = distances.topk(min(5, distances.shape[1]), largest=False).values[:, -1:]
            fields = (
                found.amax(1, keepdim=True),
                beta,
                nearest,
                farthest,
                fifth,
                log_radii(distances)[:, None],
            )
            affinities[rows], table[rows] = without_negligible(found), torch.cat(fields, 1)
        return cls(affinities, graph.shard.whole(table))

    def at(self, numbers: Tensor) -> Bandwidths:
        """Of the points with these numbers. Each field has the shape of `numbers`."""
        return Bandwidths(*torch.embedding(self.table, numbers).movedim(-1, 0).contiguous())
