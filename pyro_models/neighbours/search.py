"""Nearest neighbours: exact for few points, by an inverted file for many."""

import torch
from torch import Tensor

from pyro_models.neighbours.inverted_file import approximate_neighbours

EXACT_LIMIT = 20_000
"""Rows up to which all pairs are compared on a CPU. A GPU does so at ten times as many."""
BLOCK = 2**22


def nearest(queries: Tensor, points: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The squared distances and indices of each query's k nearest points, both (B, k), nearest first."""
    half_norms = points.square().sum(1) / 2
    found = [
        torch.addmm(half_norms, block, points.T, alpha=-1).topk(k, largest=False)
        for block in queries.split(max(1, BLOCK * (16 if points.is_cuda else 1) // len(points)))
    ]
    scores, numbers = (torch.cat(parts) for parts in zip(*found, strict=True))
    return (2 * scores + queries.square().sum(1, keepdim=True)).clamp(min=0), numbers


def neighbours(points: Tensor, k: int) -> Tensor:
    """The k nearest other points of each point, (N, k), nearest first."""
    if len(points) <= EXACT_LIMIT * (10 if points.is_cuda else 1):
        found = nearest(points, points, k + 1)[1]
    else:
        found = approximate_neighbours(points.float(), k + 1, nearest)
    # Among equal points, a point need not come first in its own list.
    own = found == torch.arange(len(points), device=points.device)[:, None]
    return found.gather(1, own.to(torch.uint8).argsort(dim=1, stable=True)[:, :k])
