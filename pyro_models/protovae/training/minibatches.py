"""Which images each step sees: a function of the seed and the step alone, so a run can resume anywhere."""

import hashlib
import math
import warnings
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from pyro_models.data.images import ImageSet
from pyro_models.data.images.image_set import Shape, conform

RESIDENT_PIXELS = 2**23
"""A set of up to this many values is always resized once and kept on the device."""
MAX_CPU_BYTES = 2**31
"""The bytes that a larger set may take when asked to stay on a CPU. On a GPU, half of what is free."""
HASHED_PIXELS = 2**27


class Minibatches:
    """Each epoch is a fresh shuffle, cut into whole batches."""

    def __init__(
        self,
        images: ImageSet,
        shape: Shape,
        size: int,
        seed: int,
        device: torch.device,
        resident: bool = False,
    ) -> None:
        self.images, self.shape, self.seed, self.device = images, shape, seed, device
        self.size = min(size, len(images))
        small = len(images) * math.prod(shape) <= RESIDENT_PIXELS
        self._resident = torch.cat([*self._pieces()]) if small else self._stored() if resident else None
        self._epoch, self._order, self._order_on_device = -1, torch.empty(0), torch.empty(0)

    def draw(self, step: int) -> tuple[Tensor, Tensor]:
        """The images (B, C, H, W) and their indices (B,) for a step, counted from 0."""
        epoch, position = divmod(step, len(self.images) // self.size)
        if epoch != self._epoch:
            order = np.random.default_rng([self.seed, epoch]).permutation(len(self.images))
            self._epoch, self._order = epoch, torch.from_numpy(order)
            self._order_on_device = self._order.to(self.device)
        places = slice(position * self.size, (position + 1) * self.size)
        indices = self._order_on_device[places]
        if self._resident is None:
            return read_resized(self.images, self._order[places], self.shape, self.device), indices
        images = self._resident.index_select(0, indices)
        return images if images.is_floating_point() else images / 255, indices

    def _pieces(self) -> Iterator[Tensor]:
        return (conform(piece, self.shape) for piece in self.images.batches(self.device))

    def _stored(self) -> Tensor | None:
        """All the images, as bytes if that loses nothing."""
        room = torch.cuda.mem_get_info(self.device)[0] // 2 if self.device.type == "cuda" else MAX_CPU_BYTES
        for dtype in (torch.uint8, torch.float32):
            fits = len(self.images) * math.prod(self.shape) * dtype.itemsize <= room
            if fits and (stored := self._stored_as(dtype)) is not None:
                return stored
        warnings.warn(f"the images do not fit on {self.device}, so each batch is read in turn", stacklevel=2)
        return None

    def _stored_as(self, dtype: torch.dtype) -> Tensor | None:
        stored, start = torch.empty(len(self.images), *self.shape, dtype=dtype, device=self.device), 0
        for piece in self._pieces():
            values = (255 * piece).round() if dtype == torch.uint8 else piece
            if dtype == torch.uint8 and not torch.equal(values / 255, piece):
                return None
            stored[start : start + len(piece)] = values
            start += len(piece)
        return stored


def some_indices(images: ImageSet, count: int) -> Tensor:
    """Up to `count` distinct random indices, the same ones every time."""
    return torch.from_numpy(np.random.default_rng(0).choice(len(images), min(count, len(images)), False))


def read_resized(images: ImageSet, indices: Tensor, shape: Shape, device: torch.device) -> Tensor:
    """The images at `indices` as one batch, (len(indices), *shape)."""
    return torch.cat([conform(piece, shape) for piece in images.batches(device, indices)])


def fingerprint(images: ImageSet) -> str:
    """Tells data sets apart by their size and their images: all of them, or 256 of a large set."""
    count = len(images) if len(images) * math.prod(images.shape) <= HASHED_PIXELS else 256
    digest = hashlib.sha256(f"{len(images)} {images.shape}".encode())
    for piece in images.batches(torch.device("cpu"), some_indices(images, count)):
        digest.update((255 * piece).round().byte().numpy().tobytes())
    return digest.hexdigest()[:16]
