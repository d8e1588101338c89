"""Finding the fitted points that are near a new row, or equal to it, without comparing it with all."""

from functools import cached_property, partial

import torch
from scipy.spatial import KDTree
from torch import Tensor

from pyro_models.neighbours.distances import distances_to
from pyro_models.neighbours.inverted_file import InvertedFile
from pyro_models.neighbours.search import Shortlists
from pyro_models.npdv.program import Program
from pyro_models.runtime.parts import Batch
from pyro_models.runtime.products import inner_products
from pyro_models.runtime.seeding import seeded
from pyro_models.runtime.shards import row_blocks

SAME_ROW = 1e-10
"""The mean squared difference in the features below which two rows differ by rounding alone."""
DIRECTIONS = 8


class Twins:
    """Rows that differ by rounding alone are as near along a few directions, in which a tree is quick."""

    def __init__(self, data: Batch) -> None:
        self.data, width = data, _as_given(data.take(slice(1))).shape[1]
        generator = torch.Generator().manual_seed(0)
        directions = torch.randn(width, DIRECTIONS, generator=generator, dtype=torch.float64, device="cpu")
        self.directions = torch.linalg.qr(directions)[0].to(data.rows.device)
        blocks = row_blocks(data.total, max(1, 2**18 // width))
        self.tree = KDTree(torch.cat([self._projected(data.take(rows)) for rows in blocks]).numpy())

    def of(self, batch: Batch) -> Tensor:
        """The point that each row equals but for rounding, or -1."""
        reach = (SAME_ROW * len(self.directions)) ** 0.5
        found = self.tree.query(self._projected(batch).numpy(), distance_upper_bound=reach)[1]
        nearest = torch.from_numpy(found).to(batch.rows).clamp(max=self.data.total - 1)
        gaps = (_as_given(batch) - _as_given(self.data.take(nearest))).square().mean(1)
        return nearest.where(gaps < SAME_ROW, -1)

    def _projected(self, batch: Batch) -> Tensor:
        return torch.mm(_as_given(batch).double(), self.directions).cpu()


class GraphIndex:
    """A large fit's points, searched as the fit searched them: by an inverted file, in float32."""

    def __init__(self, program: Program, mean: Tensor) -> None:
        self.graph = program.model.graph
        self.placed = self.graph.place_all(partial(program.denoised, mean), len(mean))
        with seeded(0, mean.device):
            self.axes = self.graph.search_axes(self.placed)

    def nearest(self, anchors: Tensor, placed: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """The squared distances and numbers of the nearest points, from rows placed as the graph's are."""
        anchors, placed = anchors.float(), placed.float()
        lists = Shortlists.empty(anchors, count)
        self._cells.search([anchors, self._searched(placed)], lists)
        distances = distances_to(anchors, self.graph.anchors, lists.numbers)
        distances, order = (distances + distances_to(placed, self.placed, lists.numbers)).double().sort()
        return distances, lists.numbers.gather(1, order)

    @cached_property
    def _cells(self) -> InvertedFile:
        with seeded(0, self.placed.device):
            return InvertedFile([self.graph.anchors, self._searched(self.placed)], self.graph.shard)

    def _searched(self, placed: Tensor) -> Tensor:
        return placed if self.axes is None else inner_products(placed, self.axes)


def _as_given(batch: Batch) -> Tensor:
    return batch.features if batch.covariates is None else torch.cat([batch.features, batch.covariates], 1)
