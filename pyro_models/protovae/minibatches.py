"""Which images each step sees: a function of the seed and the step alone, so a run can resume anywhere."""

import hashlib
import math

import numpy as np
import torch
from torch import Tensor

from pyro_models.data.images import ImageSet, Shape, conform

RESIDENT_PIXELS = 2**23
"""A set of up to this many values is resized once and kept on the device."""


class Minibatches:
    """Each epoch is a fresh shuffle, cut into whole batches."""

    def __init__(self, images: ImageSet, shape: Shape, size: int, seed: int, device: torch.device) -> None:
        self.images, self.shape, self.seed, self.device = images, shape, seed, device
        self.size = min(size, len(images))
        small = len(images) * math.prod(shape) <= RESIDENT_PIXELS
        self._resident = self._read(None) if small else None
        self._epoch, self._order = -1, np.empty(0, np.int64)

    def draw(self, step: int) -> tuple[Tensor, Tensor]:
        """The images (B, C, H, W) and their indices (B,) for a step, counted from 0."""
        epoch, position = divmod(step, len(self.images) // self.size)
        if epoch != self._epoch:
            self._epoch = epoch
            self._order = np.random.default_rng([self.seed, epoch]).permutation(len(self.images))
        indices = torch.from_numpy(self._order[position * self.size :][: self.size])
        on_device = indices.to(self.device)
        return self._read(indices) if self._resident is None else self._resident[on_device], on_device

    def _read(self, indices: Tensor | None) -> Tensor:
        return torch.cat([conform(piece, self.shape) for piece in self.images.batches(self.device, indices)])


def some_indices(images: ImageSet, count: int) -> Tensor:
    """Up to `count` distinct random indices, the same ones every time."""
    return torch.from_numpy(np.random.default_rng(0).choice(len(images), min(count, len(images)), False))


def fingerprint(images: ImageSet) -> str:
    """Tells data sets apart by their size and 256 of their images."""
    digest = hashlib.sha256(f"{len(images)} {images.shape}".encode())
    for piece in images.batches(torch.device("cpu"), some_indices(images, 256)):
        digest.update((255 * piece).round().byte().numpy().tobytes())
    return digest.hexdigest()[:16]
