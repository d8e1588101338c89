"""The interface of an image set, and its grid of ground-truth factors."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from pyro_models.errors import InputError

Shape = tuple[int, int, int]
"""Channels, height, width."""


@dataclass(frozen=True)
class FactorGrid:
    """The true factors of a set that holds every combination once, the last factor changing fastest.

    Args:
        names: The k factors' names.
        sizes: The number of classes of each.
    """

    names: tuple[str, ...]
    sizes: tuple[int, ...]

    @classmethod
    def of_varying(cls, names: Sequence[str], sizes: Sequence[int]) -> "FactorGrid":
        """Leave out the factors that have one value, which changes no image's index."""
        varying = [k for k, size in enumerate(sizes) if size > 1]
        return cls(tuple(names[k] for k in varying), tuple(int(sizes[k]) for k in varying))

    @classmethod
    def from_table(cls, names: Sequence[str], table: NDArray[Any], source: str) -> "FactorGrid":
        """Recognise a grid or subgrid from each image's factor values, shape (N, k)."""
        if table.ndim != 2 or table.shape[1] != len(names) or not len(table):
            raise InputError(f"{source}: expected {len(names)} factors per image, found shape {table.shape}")
        classes = [np.unique(column, return_inverse=True)[1] for column in table.T]
        sizes = [int(column.max()) + 1 for column in classes]
        complete = math.prod(sizes) == len(table)
        if not complete or (np.ravel_multi_index(classes, sizes) != np.arange(len(table))).any():
            raise InputError(f"{source}: the factors do not list every combination once, in ascending order")
        return cls.of_varying(names, sizes)

    def __len__(self) -> int:
        return math.prod(self.sizes)

    def factors(self) -> NDArray[np.int64]:
        """Every image's factor classes, (N, k), as the metrics take them."""
        return np.indices(self.sizes, dtype=np.int64).reshape(len(self.sizes), -1).T

    def index(self, factors: NDArray[np.int64]) -> Tensor:
        """The image with each row of factor classes: (n, k) to (n,)."""
        return torch.as_tensor(np.ravel_multi_index(tuple(factors.T), self.sizes))


class ImageSet(ABC):
    """Images of one shape, read a batch at a time.

    A subclass sets `shape`, (channels, height, width), and implements `__len__` and `batch`. With a `grid`
    of ground-truth factors it can also be scored.
    """

    shape: Shape
    description: str = "images"
    generated: bool = False
    grid: FactorGrid | None = None
    """For scoring only: training never reads it."""
    names: Sequence[str] | None = None
    """Each image's file, if it had one."""
    skipped: Sequence[str] = ()
    """The files that could not be read."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def batch(self, indices: Tensor, device: torch.device) -> Tensor:
        """The images at `indices` (on the CPU), as float32 in [0, 1] of shape (n, *shape) on `device`."""

    def batches(self, device: torch.device, indices: Tensor | None = None) -> Iterator[Tensor]:
        """The images at `indices`, or all of them, in pieces of at most about a million pixels."""
        indices = torch.arange(len(self), device="cpu") if indices is None else indices
        for piece in indices.split(max(1, min(256, 2**20 // math.prod(self.shape[1:])))):
            yield self.batch(piece, device)


def shrunk(shape: Shape, side: int) -> Shape:
    """`shape` with its longer side cut to at most `side`, in proportion."""
    channels, height, width = shape
    ratio = min(1.0, side / max(height, width))
    return channels, max(1, round(height * ratio)), max(1, round(width * ratio))


def conform(images: Tensor, shape: Shape) -> Tensor:
    """Resize a batch to `shape`, between grey and colour if need be."""
    channels, height, width = shape
    ratio = images.shape[2] // height
    if ratio > 1 and images.shape[2:] == (ratio * height, ratio * width):
        images = _block_means(images, ratio)
    elif images.shape[2:] != (height, width):
        smaller = height <= images.shape[2] and width <= images.shape[3]
        images = functional.interpolate(images, (height, width), mode="area" if smaller else "bilinear")
    if images.shape[1] != channels:
        images = images.mean(1, keepdim=True).expand(-1, channels, -1, -1)
    return images


def _block_means(images: Tensor, side: int) -> Tensor:
    """What "area" interpolation gives. On a CPU, adding slices is several times quicker than pooling."""
    rows = reduce(add, (images[:, :, k::side] for k in range(side)))
    means: Tensor = reduce(add, (rows[..., k::side] for k in range(side))) / side**2
    return means
