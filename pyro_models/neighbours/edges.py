"""An undirected weighted graph: the pull along its edges, and the random walk on it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy import sparse
from scipy.spatial import KDTree
from torch import Tensor
from torch.nn.functional import embedding_bag

from pyro_models.runtime.compiled import loop, worth_compiling

NEGLIGIBLE = 3e-3
"""As a share of a point's strongest affinity."""


@dataclass(frozen=True)
class Edges:
    """A symmetric sparse matrix in compressed rows, so each edge is listed from both of its ends."""

    offsets: Tensor
    columns: Tensor
    weights: Tensor

    @classmethod
    def symmetrised(cls, neighbours: Tensor, affinities: Tensor) -> "Edges":
        """Weights (p(j | i) + p(i | j)) / N, which sum to 1 over the edges."""
        forth = directed_matrix(neighbours, affinities)
        forth.data /= forth.data.sum(dtype=np.float64)
        return cls._of(forth + forth.T, affinities.device)

    @classmethod
    def mutual(cls, neighbours: Tensor, affinities: Tensor) -> "Edges":
        """The edges of `mutual_matrix`."""
        return cls._of(mutual_matrix(neighbours, affinities), affinities.device)

    @cached_property
    def rows(self) -> Tensor:
        return torch.repeat_interleave(self.offsets.diff().long())

    def average(self, values: Tensor, steps: int = 1) -> Tensor:
        """The mean of `values` (N, C) where a random walk from each point is after `steps` steps."""
        for _ in range(steps):
            values = self._sum(values).div_(self._degrees)
        return values

    def between(self, groups: Tensor, count: int) -> Tensor:
        """The weight between each two of `count` groups: symmetric, in float64, and summing to 1."""
        cells = groups.index_select(0, self.rows) * count + groups.index_select(0, self.columns)
        weights = self.weights.double()
        table = weights.new_zeros(count**2).scatter_add_(0, cells, weights).view(count, count)
        return (table + table.T) / (2 * table.sum())

    def attraction(self, points: Tensor) -> Tensor:
        """The gradient of sum_e weight_e log(1 + |v_i - v_j|^2), (N, dims)."""
        if points.shape[1] == 2 and worth_compiling(points, 4 * len(self.columns)):
            pulls, matrix = points.new_empty(points.shape), (self.offsets, self.columns, self.weights)
            _attraction(len(points), len(self.columns), points, *matrix, pulls)
            return pulls
        axes = points.T.contiguous()
        gaps = torch.stack(
            [axis.index_select(0, self.rows) - axis.index_select(0, self.columns) for axis in axes]
        )
        forces = gaps.mul_(2 * self.weights / gaps.square().sum(0).add_(1))
        return torch.zeros_like(axes).scatter_add_(1, self.rows.expand_as(forces), forces).T

    @classmethod
    def _of(cls, matrix: Any, device: torch.device) -> "Edges":
        return cls(
            *(torch.from_numpy(part).to(device) for part in (matrix.indptr, matrix.indices, matrix.data))
        )

    @cached_property
    def _degrees(self) -> Tensor:
        return self._sum(self.weights.new_ones(len(self.offsets) - 1, 1))

    def _sum(self, values: Tensor) -> Tensor:
        weights = self.weights.to(values)
        return embedding_bag(
            self.columns, values.contiguous(), self.offsets[:-1], mode="sum", per_sample_weights=weights
        )


class OrderedEdges:
    """`Edges.symmetrised`, with the points taken in an order that keeps neighbours in the cache.

    `positions` (N, a few) need only put neighbours near each other. They do not change the result.
    """

    def __init__(self, neighbours: Tensor, affinities: Tensor, positions: Tensor) -> None:
        self.order = torch.from_numpy(KDTree(positions.cpu().numpy()).indices).to(neighbours)
        self.places = self.order.argsort()
        self.edges = Edges.symmetrised(self.places[neighbours[self.order]], affinities[self.order])

    def average(self, values: Tensor, steps: int = 1) -> Tensor:
        values = values.index_select(0, self.order)
        for _ in range(steps):  # Here, so that each step's table is freed by the next.
            values = self.edges.average(values)
        return values.index_select(0, self.places)

    def attraction(self, points: Tensor) -> Tensor:
        return self.edges.attraction(points.index_select(0, self.order)).index_select(0, self.places)


def mutual_matrix(neighbours: Tensor, affinities: Tensor) -> Any:
    """sqrt(p(j | i) p(i | j)) as a SciPy matrix. An outlier chooses neighbours, but is not chosen by them."""
    forth = directed_matrix(neighbours, affinities)
    return (forth * forth.T).sqrt()


def directed_matrix(neighbours: Tensor, affinities: Tensor) -> Any:
    """p(j | i) as a SciPy matrix, whose transposes and sums need no sorting."""
    matrix = listed_matrix(
        neighbours.to(torch.int32, copy=True), without_negligible(affinities), len(neighbours)
    )
    matrix.eliminate_zeros()
    return matrix


def listed_matrix(columns: Tensor, values: Tensor, width: int) -> Any:
    """A SciPy matrix with these entries in each row, both (B, k). It may share their memory."""
    count, length = columns.shape
    kind = np.int32 if count * length < 2**31 else np.int64
    offsets = np.arange(0, count * length + 1, length, dtype=kind)
    parts = values.cpu().numpy().ravel(), columns.cpu().numpy().astype(kind, copy=False).ravel(), offsets
    return sparse.csr_array(parts, shape=(count, width))


def without_negligible(affinities: Tensor) -> Tensor:
    return affinities * (affinities > NEGLIGIBLE * affinities.amax(1, keepdim=True))


@loop
def _attraction(
    start: int, stop: int, points: Any, offsets: Any, columns: Any, weights: Any, pulls: Any
) -> None:
    """In two dimensions. The other ends are gathered first, so that the arithmetic can vectorise."""
    longest = np.max(offsets[start + 1 : stop + 1] - offsets[start:stop]) if stop > start else 0
    dx, dy = np.empty(longest, np.float32), np.empty(longest, np.float32)
    for i in range(start, stop):
        first, count = np.uint64(offsets[i]), np.uint64(offsets[i + 1] - offsets[i])
        x, y = points[i, 0], points[i, 1]
        for edge in range(count):
            j = np.uint32(columns[first + edge])
            dx[edge], dy[edge] = x - points[j, 0], y - points[j, 1]
        x = y = np.float32(0)
        for edge in range(count):
            force = weights[first + edge] / (np.float32(1) + dx[edge] * dx[edge] + dy[edge] * dy[edge])
            x, y = x + force * dx[edge], y + force * dy[edge]
        pulls[i, 0], pulls[i, 1] = 2 * x, 2 * y
