"""Approximate neighbours: each point is compared with the members of the few cells nearest to it.

All queries of one cell are a single matrix product, which is several times as fast as a scan for each.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from pyro_models.runtime.compiled import loop, worth_compiling

PROBES = 16
SAMPLE_PER_CELL = 32
LLOYD_STEPS = 6
BLOCK = 2**21

Nearest = Callable[[Tensor, Tensor, int], tuple[Tensor, Tensor]]


def approximate_neighbours(points: Tensor, k: int, nearest: Nearest) -> Tensor:
    """(N, k), nearest first and each point among its own, for float32 points.

    With about 2 sqrt(N) cells that takes N^1.5 distances. `nearest` is the exact search.
    """
    centres = _centres(points, round(2 * math.sqrt(len(points))), nearest)
    probes = nearest(points, centres, min(PROBES, len(centres)))[1]
    members, half_norms = _by_cell(probes[:, :1], len(centres)), points.square().sum(1) / 2
    scores = points.new_full((len(points), k), torch.inf)
    found = torch.full_like(scores, -1, dtype=torch.long)
    # The nearest cells go first, after which few points of the others need to be inserted.
    for queries_by_cell in (members, _by_cell(probes[:, 1:], len(centres))):
        for own, queries in zip(members, queries_by_cell, strict=True):
            candidates = points.index_select(0, own).T
            for rows in queries.split(max(1, BLOCK // max(1, len(own)))):
                block = torch.addmm(half_norms[own], points.index_select(0, rows), candidates, alpha=-1)
                if worth_compiling(points, points.numel()):
                    _keep_best(len(rows), block.numel(), block, rows, own, scores, found)
                else:
                    scores[rows], places = torch.cat([scores[rows], block], 1).topk(k, largest=False)
                    found[rows] = torch.cat([found[rows], own.expand_as(block)], 1).gather(1, places)
    if (short := (found < 0).any(1)).any():
        found[short] = nearest(points[short], points, k)[1]
    return found


def _centres(points: Tensor, count: int, nearest: Nearest) -> Tensor:
    sample = points[torch.randperm(len(points), device=points.device)[: SAMPLE_PER_CELL * count]]
    centres = sample[:count]
    for _ in range(LLOYD_STEPS):
        cells = nearest(sample, centres, 1)[1][:, 0]
        sizes = cells.bincount(minlength=count)[:, None]
        centres = (torch.zeros_like(centres).index_add_(0, cells, sample) / sizes).where(sizes > 0, centres)
    return centres


def _by_cell(cells: Tensor, count: int) -> tuple[Tensor, ...]:
    """For each cell, the rows of `cells` that name it."""
    rows = cells.flatten().argsort(stable=True).div_(cells.shape[1], rounding_mode="floor")
    return rows.split(cells.flatten().bincount(minlength=count).tolist())  # type: ignore[no-any-return]


@loop
def _keep_best(start: int, stop: int, block: Any, rows: Any, columns: Any, scores: Any, found: Any) -> None:
    """Insert the block's scores into each row's sorted list."""
    last = scores.shape[1] - 1
    for i in range(start, stop):
        row = rows[i]
        worst = scores[row, last]
        for j in range(block.shape[1]):
            score = block[i, j]
            if score < worst:
                place = last
                while place > 0 and scores[row, place - 1] > score:
                    scores[row, place], found[row, place] = scores[row, place - 1], found[row, place - 1]
                    place -= 1
                scores[row, place], found[row, place] = score, columns[j]
                worst = scores[row, last]
