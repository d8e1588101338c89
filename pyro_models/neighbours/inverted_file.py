"""Approximate neighbours: each query is compared with the members of the few cells nearest to it.

All queries of one cell are a single matrix product, which is several times as fast as a scan for each.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from pyro_models.neighbours.search import Shortlists, nearest
from pyro_models.runtime.shards import Shard, row_blocks

PROBES = 16
SAMPLE_PER_CELL = 32
LLOYD_STEPS = 6
BLOCK = 2**21
FEW_QUERIES, QUERIES = 2**13, 2**18
"""Queries are searched for at most QUERIES at a time, which bounds the tables of their cells."""

Columns = Sequence[Tensor]
"""Tables whose rows, side by side, are the points."""


class InvertedFile:
    """The points of a `shard` in about 2 sqrt(N) cells. Searching for all of them takes N^1.5 distances."""

    def __init__(self, points: Columns, shard: Shard) -> None:
        self.points, self.shard = points, shard
        count, device = round(2 * math.sqrt(shard.total)), points[0].device
        sample = torch.randperm(shard.total, device=device)[: SAMPLE_PER_CELL * count]
        self.centres = _centres(self._take(sample), count)
        shard.ranks.broadcast(self.centres)
        cells = shard.whole(self._cells_of(points, 1))
        self.members = _by_cell(cells, count)

    def search(self, queries: Columns, lists: Shortlists) -> None:
        """Offer each query's list the members of its cells. Each rank brings its own queries."""
        count = len(queries[0])
        pieces = -(-(count if self.shard.is_whole else self.shard.total // self.shard.ranks.size) // QUERIES)
        for places in torch.arange(count, device=self.centres.device).tensor_split(pieces):
            piece = [columns[places[0] : places[-1] + 1] for columns in queries]
            probes = self._cells_of(piece, min(PROBES, len(self.centres)))
            # With many queries the nearest cells go first, after which few other points need inserting.
            many = not self.shard.is_whole or count > FEW_QUERIES
            for cells in (probes[:, :1], probes[:, 1:]) if many else (probes,):
                for members, asking in zip(self.members, _by_cell(cells, len(self.centres)), strict=True):
                    self._compare(queries, asking + places[0], members, lists)
        self._complete(queries, lists)

    def _compare(self, queries: Columns, asking: Tensor, members: Tensor, lists: Shortlists) -> None:
        if not len(members) or (self.shard.is_whole and not len(asking)):
            return
        candidates = self._take(members)
        half_norms = candidates.square().sum(1) / 2
        for rows in asking.split(max(1, BLOCK // len(members))) if len(asking) else ():
            # Not `inner_products`, since each cell has a shape of its own.
            lists.offer(rows, members, _joined(queries, rows) @ candidates.T, half_norms)

    def _complete(self, queries: Columns, lists: Shortlists) -> None:
        """A query whose cells hold too few points is compared with all."""
        (short,) = (lists.numbers[:, -1] < 0).nonzero(as_tuple=True)
        if self.shard.ranks.any(bool(len(short)))[0]:
            lists.clear(short)
            for members in self.members:
                self._compare(queries, short, members, lists)

    def _take(self, numbers: Tensor) -> Tensor:
        return torch.cat([self.shard.take(columns, numbers) for columns in self.points], 1).float()

    def _cells_of(self, points: Columns, count: int) -> Tensor:
        cells = points[0].new_empty(len(points[0]), count, dtype=torch.int32)
        for rows in row_blocks(len(cells), 2**14):
            block = torch.cat([columns[rows] for columns in points], 1).float()
            cells[rows] = nearest(block, self.centres, count)[1]
        return cells


def _joined(points: Columns, rows: Tensor) -> Tensor:
    return torch.cat([columns.index_select(0, rows) for columns in points], 1).float()


def _centres(sample: Tensor, count: int) -> Tensor:
    centres = sample[:count]
    for _ in range(LLOYD_STEPS):
        cells = nearest(sample, centres, 1)[1][:, 0]
        sizes = cells.bincount(minlength=count)[:, None]
        centres = (torch.zeros_like(centres).index_add_(0, cells, sample) / sizes).where(sizes > 0, centres)
    return centres


def _by_cell(cells: Tensor, count: int) -> tuple[Tensor, ...]:
    """For each cell, the rows of `cells` that name it."""
    rows = cells.flatten().argsort(stable=True).div_(max(1, cells.shape[1]), rounding_mode="floor")
    return rows.split(cells.flatten().bincount(minlength=count).tolist())  # type: ignore[no-any-return]
