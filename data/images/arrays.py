"""Images held in an array, in memory or memory-mapped."""

import mmap
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pyro_models.data.images.image_set import FactorGrid, ImageSet
from pyro_models.errors import InputError

BACKDROP = 0.5
"""What shows through transparent pixels: grey, on which both black and white drawings stay visible."""


@dataclass(frozen=True)
class PixelFormat:
    """How an array stores its images."""

    dtype: str
    white: float
    """The value that stands for full intensity."""
    channel_axis: int | None

    def arrange(self, images: Tensor) -> Tensor:
        """Move the channels of a batch (n, C, H, W) to where this format has them."""
        return images[:, 0] if self.channel_axis is None else images.movedim(1, self.channel_axis)


class ArrayImages(ImageSet):
    """Images (N, H, W), (N, H, W, C) or (N, C, H, W), with C of 1, 3 or 4 (RGBA). The array is not copied.

    White is 1, 255 or (for integers) 65535: the least that no pixel exceeds. In an array of the dtype of
    `like` it is at least that format's, so that a dark image is read alone as it was among bright ones.
    `scan=False` takes it from `like` without reading the pixels.
    """

    def __init__(
        self,
        pixels: Any,
        description: str = "an array",
        *,
        grid: FactorGrid | None = None,
        like: PixelFormat | None = None,
        scan: bool = True,
    ) -> None:
        self.pixels = _as_array(pixels)
        self.description, self.grid = description, grid
        axis = _channel_axis(self.pixels.shape)
        if grid is not None and len(grid) != len(self.pixels):
            raise InputError(f"{description}: {len(self.pixels)} images, but factors for {len(grid)}")
        dtype = self.pixels.dtype.name
        white = like.white if like is not None and like.dtype == dtype else 1.0
        self.format = PixelFormat(dtype, max(white, self._find_white()) if scan else white, axis)
        height, width = self.pixels.shape[2:] if axis == 1 else self.pixels.shape[1:3]
        self.shape = (1 if axis is None else min(3, self.pixels.shape[axis]), height, width)

    def __len__(self) -> int:
        return len(self.pixels)

    def batch(self, indices: Tensor, device: torch.device) -> Tensor:
        rows = self._read(indices.numpy())
        images = torch.from_numpy(rows if rows.dtype == np.uint8 else rows.astype(np.float32))
        images = images.to(device).float() / self.format.white
        axis = self.format.channel_axis
        images = images[:, None] if axis is None else images.movedim(axis, 1)
        if images.shape[1] == 4:
            images = BACKDROP + images[:, 3:] * (images[:, :3] - BACKDROP)
        return images.clamp(0, 1)

    def _read(self, indices: NDArray[Any]) -> NDArray[Any]:
        rows = np.ascontiguousarray(self.pixels[indices])
        mapping = self.pixels.base
        if isinstance(mapping, mmap.mmap) and self.pixels.mode == "r" and hasattr(mmap, "MADV_DONTNEED"):
            # Pages once read would count towards this process for good. They stay in the system's cache.
            mapping.madvise(mmap.MADV_DONTNEED)
        return rows

    def _find_white(self) -> float:
        levels = (1.0, 255.0) if self.pixels.dtype.kind == "f" else (1.0, 255.0, 65535.0)
        highest = 0.0
        for rows in np.array_split(np.arange(len(self)), min(len(self), 1 + self.pixels.nbytes // 2**26)):
            piece = self._read(rows).reshape(len(rows), -1)
            low, high = piece.min(1).astype(float), piece.max(1).astype(float)
            # Resizing and sigmoids overshoot by a rounding error. NaN fails both comparisons.
            if (bad := np.flatnonzero(~((low >= -1e-3) & (high <= levels[-1] * 1.001)))).size:
                raise InputError(
                    f"image {rows[bad[0]]} has pixels from {low[bad[0]]:g} to {high[bad[0]]:g}; "
                    "they must be finite, and lie in [0, 1] or [0, 255]"
                )
            highest = max(highest, high.max())
            if highest > 1 and self.pixels.dtype == np.uint8:
                break
        return next(level for level in levels if highest <= level * 1.001)


def _as_array(pixels: Any) -> NDArray[Any]:
    if isinstance(pixels, Tensor):
        pixels = pixels.detach().cpu()
        pixels = (pixels.float() if pixels.dtype == torch.bfloat16 else pixels).numpy()
    try:
        array: NDArray[Any] = np.asanyarray(pixels)
    except ValueError:
        raise InputError("the images differ in size; resize them, or read them with read_images") from None
    if array.dtype.kind not in "buif":
        raise InputError(f"images must be an array of numbers, not of {array.dtype}")
    return array


def _channel_axis(shape: tuple[int, ...]) -> int | None:
    if 0 in shape:
        raise InputError(f"there are no images: the array has shape {shape}")
    if len(shape) == 3:
        if shape[2] in (3, 4) and shape[1] >= 16:
            raise InputError(f"shape {shape} looks like one colour image; add a first axis for the images")
        return None
    if len(shape) == 4:
        for axis in (3, 1):
            if shape[axis] in (1, 3, 4):
                return axis
    raise InputError(
        f"images must have shape (N, H, W), (N, H, W, C) or (N, C, H, W) with C of 1, 3 or 4, not {shape}"
    )
