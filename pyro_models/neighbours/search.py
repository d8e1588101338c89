"""Exact nearest neighbours, from matrix products."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pyro_models.runtime.compiled import loop, worth_compiling
from pyro_models.runtime.products import inner_products

BLOCK = 2**22
RUN = 32
"""Candidates are screened this many at a time, in a loop that vectorises."""


def nearest(queries: Tensor, points: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The squared distances and indices of each query's k nearest points, both (B, k), nearest first."""
    lists = Shortlists.empty(queries, k)
    lists.offer_all(queries, points)
    return (2 * lists.scores + queries.square().sum(1, keepdim=True)).clamp(min=0), lists.numbers


@dataclass(frozen=True)
class Shortlists:
    """Each query's k nearest points so far, nearest first. The tables are written in place.

    Args:
        scores: |point|^2 / 2 - <query, point>, which ranks points as their distance does, (B, k).
        numbers: The points' numbers, (B, k). -1 fills a list until k have been offered.
        barred: A point that each query may not choose, which is itself, or -1, (B,).
    """

    scores: Tensor
    numbers: Tensor
    barred: Tensor

    @classmethod
    def empty(cls, queries: Tensor, k: int) -> "Shortlists":
        numbers = queries.new_full((len(queries), k), -1, dtype=torch.long)
        return cls(queries.new_full(numbers.shape, torch.inf), numbers, numbers[:, 0].clone())

    def clear(self, rows: Tensor | slice = slice(None)) -> None:
        self.scores[rows], self.numbers[rows] = torch.inf, -1

    def offer_all(self, queries: Tensor, points: Tensor) -> None:
        numbers, places = (torch.arange(len(table), device=table.device) for table in (points, queries))
        half_norms, size = points.square().sum(1) / 2, BLOCK * (16 if points.is_cuda else 1) // len(points)
        for rows, block in zip(places.split(max(1, size)), queries.split(max(1, size)), strict=True):
            self.offer(rows, numbers, inner_products(block, points), half_norms)

    @torch.no_grad()
    def offer(self, rows: Tensor, numbers: Tensor, products: Tensor, half_norms: Tensor) -> None:
        """Offer the points with these `numbers` to the queries at these `rows`, given their products."""
        if worth_compiling(self.scores, len(self.scores) * len(numbers)):
            tables = self.scores, self.numbers, self.barred
            _keep_best(len(rows), products.numel(), products, half_norms, rows, numbers, *tables)
            return
        offered = torch.sub(half_norms, products).masked_fill_(self.barred[rows, None] == numbers, torch.inf)
        offered, places = offered.topk(min(self.scores.shape[1], len(numbers)), largest=False)
        scores, best = torch.cat([self.scores[rows], offered], 1).sort(stable=True)
        found = torch.cat([self.numbers[rows], numbers[places].to(self.numbers)], 1).gather(1, best)
        self.scores[rows] = scores[:, : self.scores.shape[1]].to(self.scores)
        self.numbers[rows] = found[:, : self.scores.shape[1]]


@loop
def _keep_best(
    start: int,
    stop: int,
    products: Any,
    half: Any,
    rows: Any,
    columns: Any,
    scores: Any,
    found: Any,
    barred: Any,
) -> None:
    """Insert each row's candidates into its sorted list."""
    last, width = scores.shape[1] - 1, len(half)
    for i in range(start, stop):
        row = rows[i]
        worst = scores[row, last]
        for first in range(0, width, RUN):
            if first + RUN <= width:
                hopeful = 0
                for offset in range(RUN):
                    j = np.uint64(first + offset)
                    hopeful += half[j] - products[i, j] < worst
                if not hopeful:
                    continue
            for column in range(first, min(first + RUN, width)):
                score = half[column] - products[i, column]
                if score < worst and columns[column] != barred[row]:
                    place = last
                    while place > 0 and scores[row, place - 1] > score:
                        scores[row, place], found[row, place] = scores[row, place - 1], found[row, place - 1]
                        place -= 1
                    scores[row, place], found[row, place] = score, columns[column]
                    worst = scores[row, last]
