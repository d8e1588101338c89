"""Tables with a row for each point, dealt among processes. Of P processes, rank r holds rows r, r + P, ...

In a process alone, the shard is the whole table and every exchange is a plain selection.

In a sharded fit a `Batch`'s `rows` are places in the process's own tables, while `neighbours`, `anchors` and
the map number all the points. `Shard` translates.
"""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from pyro_models.runtime.distributed import Ranks

BLOCK_CELLS = 2**22
GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True)
class Shard:
    """This process's part of `total` rows. All ranks must call the same methods in the same order."""

    total: int
    ranks: Ranks = field(default_factory=Ranks)

    @property
    def is_whole(self) -> bool:
        return self.ranks.size == 1

    @property
    def own(self) -> slice:
        """Selects this shard from a whole table."""
        return slice(self.ranks.rank, None, self.ranks.size)

    def numbers(self, places: Tensor) -> Tensor:
        """The numbers, among all rows, of the rows at these places in the shard."""
        return places if self.is_whole else places * self.ranks.size + self.ranks.rank

    def spaced(self, count: int, device: torch.device) -> Tensor:
        """The numbers of up to `count` rows: one of each run, at places that follow no period."""
        run = -(-self.total // count)
        runs = torch.arange(self.total // run, device=device)
        return runs * run + ((runs.double() * GOLDEN).frac() * run).long()

    def take(self, table: Tensor, numbers: Tensor) -> Tensor:
        """The rows with these `numbers`, from whichever ranks hold them. All ranks get them all."""
        if self.is_whole:
            return table.index_select(0, numbers)
        (held,) = (numbers % self.ranks.size == self.ranks.rank).nonzero(as_tuple=True)
        rows = table.new_zeros(len(numbers), *table.shape[1:])
        rows.index_copy_(0, held, table.detach().index_select(0, numbers[held] // self.ranks.size))
        return self.ranks.add_up(rows)

    def whole(self, table: Tensor) -> Tensor:
        """All the rows, on every rank."""
        if self.is_whole:
            return table
        rows = table.new_zeros(self.total, *table.shape[1:])
        rows[self.own] = table.detach()
        return self.ranks.add_up(rows)

    def blocks(self, table: Tensor, size: int) -> Iterator[tuple[int, Tensor]]:
        """All the rows, `size` at a time, each block with the number of its first."""
        for first in range(0, self.total, size):
            numbers = torch.arange(first, min(first + size, self.total), device=table.device)
            yield first, table[first : first + size] if self.is_whole else self.take(table, numbers)

    def mean(self, table: Tensor) -> Tensor:
        """Of all the rows."""
        return table.mean(0) if self.is_whole else self.ranks.add_up(table.sum(0)) / self.total

    def stored(self, table: Tensor) -> Tensor:
        """As `whole`, but on a CPU it is mapped from a temporary file, and takes memory only when read."""
        if self.is_whole or not table.is_cpu:
            return self.whole(table)
        with tempfile.TemporaryFile() as file:
            for _, block in self.blocks(table, max(1, BLOCK_CELLS // table[0].numel())):
                file.write(block.numpy().data)
            file.flush()
            shape = (self.total, *table.shape[1:])
            return torch.from_numpy(np.memmap(file, table.detach().numpy().dtype, "c", shape=shape))


def row_blocks(count: int, size: int) -> list[slice]:
    return [slice(first, min(first + size, count)) for first in range(0, count, size)]
