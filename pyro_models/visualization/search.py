"""Nearest neighbours: exact for few points, by an inverted file for many."""

import math
from typing import Any

import torch
from torch import Tensor

EXACT_LIMIT = 20_000
"""Rows up to which all pairs are compared on a CPU. A GPU does so at ten times as many."""
BLOCK = 2**23
PROBES = 16


def nearest(queries: Tensor, points: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The squared distances and numbers of each query's k nearest points, both (B, k), nearest first."""
    half_norms = points.square().sum(1) / 2
    found = [
        torch.addmm(half_norms, block, points.T, alpha=-1).topk(k, largest=False)
        for block in queries.split(max(1, BLOCK // len(points)))
    ]
    scores, numbers = (torch.cat(parts) for parts in zip(*found, strict=True))
    return (2 * scores + queries.square().sum(1, keepdim=True)).clamp(min=0), numbers


def neighbours(points: Tensor, k: int) -> Tensor:
    """The k nearest other points of each point, (N, k), nearest first."""
    if len(points) <= EXACT_LIMIT * (10 if points.is_cuda else 1):
        found = nearest(points, points, k + 1)[1]
    else:
        found = _approximate(points, k + 1)
    # Among equal points, a point need not come first in its own list.
    own = found == torch.arange(len(points), device=points.device)[:, None]
    return found.gather(1, own.to(torch.uint8).argsort(dim=1, stable=True)[:, :k])


def _approximate(points: Tensor, k: int) -> Tensor:
    """Each point is compared with those of a few of about 2 sqrt(N) cells: N^1.5 distances in all."""
    import faiss

    array = points.float().cpu().contiguous().numpy()
    cells = round(2 * math.sqrt(len(array)))
    index: Any = faiss.index_factory(array.shape[1], f"IVF{cells},Flat")
    index.cp.niter, index.cp.min_points_per_centroid, index.cp.max_points_per_centroid = 8, 1, 48
    index.train(array)
    index.add(array)
    index.nprobe = PROBES
    found = torch.from_numpy(index.search(array, k)[1]).to(points.device)
    if (short := (found < 0).any(1)).any():
        found[short] = nearest(points[short], points, k)[1]
    return found
