"""An undirected weighted graph as a list of edges, and the random walk on it."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

NEGLIGIBLE = 3e-3
"""As a share of a point's strongest affinity."""


@dataclass(frozen=True)
class Walk:
    """A row-stochastic sparse matrix in compressed rows."""

    columns: Tensor
    offsets: Tensor
    weights: Tensor

    def average(self, values: Tensor, steps: int = 1) -> Tensor:
        """The mean of `values` (N, C) where a walk from each point is after `steps` steps."""
        weights = self.weights.to(values)
        for _ in range(steps):
            values = embedding_bag(
                self.columns, values.contiguous(), self.offsets, mode="sum", per_sample_weights=weights
            )
        return values


@dataclass(frozen=True)
class Edges:
    """Each pair once, with `first` < `second`."""

    first: Tensor
    second: Tensor
    weights: Tensor

    @classmethod
    def symmetrised(cls, neighbours: Tensor, affinities: Tensor) -> "Edges":
        """Weights (p(j | i) + p(i | j)) / N, which sum to 1."""
        first, second, forth, back = _pairs(neighbours, affinities)
        return cls(first, second, (forth + back) / (forth + back).sum())

    @classmethod
    def mutual(cls, neighbours: Tensor, affinities: Tensor) -> "Edges":
        """Weights sqrt(p(j | i) p(i | j)). An outlier chooses neighbours, but is not chosen by them."""
        first, second, forth, back = _pairs(neighbours, affinities)
        both = forth * back > 0
        return cls(first[both], second[both], (forth * back)[both].sqrt())

    def walk(self, count: int) -> Walk:
        rows, order = torch.cat([self.first, self.second]).sort(stable=True)
        weights = self.weights.repeat(2)[order]
        degrees = weights.new_zeros(count).scatter_add_(0, rows, weights)
        offsets = torch.searchsorted(rows, torch.arange(count, device=rows.device))
        return Walk(torch.cat([self.second, self.first])[order], offsets, weights / degrees[rows])

    def between(self, groups: Tensor, count: int) -> Tensor:
        """The weight between each two of `count` groups: symmetric, in float64, and summing to 1."""
        cells = groups[self.first] * count + groups[self.second]
        weights = self.weights.double()
        table = weights.new_zeros(count**2).scatter_add_(0, cells, weights).view(count, count)
        return (table + table.T) / (2 * table.sum())

    def attraction(self, points: Tensor) -> Tensor:
        """The gradient of sum_e weight_e log(1 + |v_first - v_second|^2), (N, dims)."""
        axes = points.T.contiguous()
        offsets = torch.stack([a.index_select(0, self.first) - a.index_select(0, self.second) for a in axes])
        forces = offsets.mul_(2 * self.weights / offsets.square().sum(0).add_(1))
        pulls = torch.zeros_like(axes).scatter_add_(1, self.second.expand_as(forces), forces)
        return pulls.neg_().scatter_add_(1, self.first.expand_as(forces), forces).T


def _pairs(neighbours: Tensor, affinities: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """i < j, p(j | i) and p(i | j) for each pair with either."""
    count = len(neighbours)
    rows, columns = (affinities > NEGLIGIBLE * affinities.amax(1, keepdim=True)).nonzero(as_tuple=True)
    others = neighbours[rows, columns]
    pairs, place = (rows.minimum(others) * count + rows.maximum(others)).unique(return_inverse=True)
    both = affinities.new_zeros(2, len(pairs))
    both[(rows > others).long(), place] = affinities[rows, columns]
    return pairs // count, pairs % count, both[0], both[1]
