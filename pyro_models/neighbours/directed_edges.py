"""The edges of a large graph, as each point's own short list: little work, and easy to shard."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from pyro_models.neighbours.graph import NeighbourGraph
from pyro_models.runtime.compiled import loop, worth_compiling
from pyro_models.runtime.shards import GOLDEN, row_blocks

BLOCK = 2**14
MOST_PARTS = 8
STRONGEST, DRAWN = 8, 4


class DirectedEdges:
    """An unbiased estimate of `Edges.symmetrised`, for a graph's shard. Each edge pulls on both its ends."""

    def __init__(self, graph: NeighbourGraph, perplexity_scale: Tensor, local_scales: Tensor | None) -> None:
        self.shard, (count, width) = graph.shard, graph.neighbours.shape
        self.sources = self.shard.numbers(torch.arange(count, device=graph.neighbours.device))
        self.targets = graph.neighbours.new_empty(count, min(width, STRONGEST + DRAWN), dtype=torch.int32)
        self.weights = graph.data_distances.new_empty(self.targets.shape)
        for rows in row_blocks(count, BLOCK):
            affinities = graph.affinities(perplexity_scale, rows, local_scales)
            chosen, self.weights[rows] = thinned(affinities / self.shard.total, self.sources[rows])
            self.targets[rows] = graph.neighbours[rows].gather(1, chosen)

    def attraction(self, points: Tensor) -> Tensor:
        """This shard's part of the gradient of sum_e weight_e log(1 + |v_i - v_j|^2), (N, dims)."""
        return self._pulls(points, 1.0).mul_(2)

    def average(self, values: Tensor, steps: int = 1) -> Tensor:
        """The mean of `values` (N, C) where a random walk from each point is after `steps` steps."""
        degrees = self.weights.new_zeros(len(values)).index_add_(0, self.sources, self.weights.sum(1))
        for rows in row_blocks(len(self.sources), BLOCK):
            degrees.scatter_add_(0, self.targets[rows].flatten().long(), self.weights[rows].flatten())
        degrees = self.shard.ranks.add_up(degrees)[:, None]
        for _ in range(steps):
            values = values - self.shard.ranks.add_up(self._pulls(values, 0.0)) / degrees
        return values

    def _pulls(self, points: Tensor, bend: float) -> Tensor:
        """At each point, the sum over its edges of weight (v_i - v_j) / (1 + bend |v_i - v_j|^2)."""
        if points.shape[1] == 2 and worth_compiling(points, 4 * self.weights.numel()):
            parts, lists = (
                min(torch.get_num_threads(), MOST_PARTS),
                (self.sources, self.targets, self.weights),
            )
            sums = points.new_zeros(parts, *points.shape)
            _along_lists(parts, self.weights.numel(), points, *lists, np.float32(bend), sums)
            for part in sums[1:]:
                sums[0] += part
            return sums[0]
        pulls = points.new_zeros(points.shape)
        for rows in row_blocks(len(self.sources), BLOCK * (64 if points.is_cuda else 1)):
            gaps = points[self.sources[rows], None] - points[self.targets[rows]]
            forces = gaps * (self.weights[rows] / (1 + bend * gaps.square().sum(2)))[..., None]
            pulls.index_add_(0, self.sources[rows], forces.sum(1))
            pulls.index_add_(0, self.targets[rows].flatten(), forces.flatten(0, 1), alpha=-1)
        return pulls


def thinned(affinities: Tensor, numbers: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's strongest edges, and a systematic sample of the rest that carries their weight.

    The rows' `numbers`, (B,), take the place of random ones, so that a resumed fit has the same edges.

    Returns:
        The chosen columns of `affinities`, and their weights.
    """
    weights, columns = affinities.topk(min(STRONGEST + DRAWN, affinities.shape[1]), sorted=True)
    if weights.shape == affinities.shape:
        return columns, weights
    running = affinities.scatter(1, columns[:, :STRONGEST], 0).cumsum(1)
    offsets = (numbers[:, None].double() * GOLDEN).frac() + torch.arange(DRAWN, device=numbers.device)
    weights[:, STRONGEST:] = step = running[:, -1:] / DRAWN
    drawn = torch.searchsorted(running, offsets.to(step) * step, right=True)
    columns[:, STRONGEST:] = drawn.clamp(max=running.shape[1] - 1)
    return columns, weights


@loop
def _along_lists(
    start: int, stop: int, points: Any, sources: Any, targets: Any, weights: Any, bend: Any, sums: Any
) -> None:
    """In two dimensions. Each part of the lists has a table of sums to itself, as targets overlap."""
    count, width = targets.shape
    for part in range(start, stop):
        pulls = sums[part]
        for row in range(count * part // len(sums), count * (part + 1) // len(sums)):
            i, across, down = np.uint32(sources[row]), np.float32(0), np.float32(0)
            x, y = points[i, 0], points[i, 1]
            for edge in range(width):
                j = np.uint32(targets[row, edge])
                dx, dy = x - points[j, 0], y - points[j, 1]
                force = weights[row, edge] / (np.float32(1) + bend * (dx * dx + dy * dy))
                across, down = across + force * dx, down + force * dy
                pulls[j, 0] -= force * dx
                pulls[j, 1] -= force * dy
            pulls[i, 0] += across
            pulls[i, 1] += down
