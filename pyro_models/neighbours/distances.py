"""Squared distances from each query to a list of points."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn.functional import embedding_bag

from pyro_models.runtime.compiled import loop, worth_compiling

BLOCK = 2**20


def distances_to(queries: Tensor, points: Tensor, numbers: Tensor) -> Tensor:
    """|queries[i] - points[numbers[i, j]]|^2, (B, k)."""
    width = numbers.shape[1] * points.shape[1]
    if not points.requires_grad and worth_compiling(queries, len(queries) * width // 16):
        return _ToFixedPoints.apply(queries, points, numbers)  # type: ignore[no-any-return, no-untyped-call]
    size = max(1, BLOCK * (64 if queries.is_cuda else 1) // width)
    blocks = zip(queries.split(size), numbers.split(size), strict=True)
    return torch.cat(
        [(block[:, None] - torch.embedding(points, near)).square().sum(-1) for block, near in blocks]
    )


class _ToFixedPoints(torch.autograd.Function):
    """Neither pass makes the (B, k, Q) array of differences."""

    @staticmethod
    def forward(ctx: Any, queries: Tensor, points: Tensor, numbers: Tensor) -> Tensor:
        ctx.save_for_backward(queries, points, numbers)
        distances = queries.new_empty(numbers.shape)
        _distances(len(queries), numbers.numel() * points.shape[1], queries, points, numbers, distances)
        return distances

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        queries, points, numbers = ctx.saved_tensors
        pulled = embedding_bag(numbers, points, mode="sum", per_sample_weights=grad.contiguous())
        return 2 * (grad.sum(1, keepdim=True) * queries - pulled), None, None


@loop
def _distances(start: int, stop: int, queries: Any, points: Any, numbers: Any, distances: Any) -> None:
    for i in range(start, stop):
        for place in range(numbers.shape[1]):
            j, total = numbers[i, place], np.float32(0)
            if not 0 <= j < len(points):
                raise IndexError("a neighbour's number is out of range")
            for axis in range(points.shape[1]):
                gap = queries[i, axis] - points[j, axis]
                total += gap * gap
            distances[i, place] = total
