"""Generated look-alikes of dSprites (Matthey et al. 2017), drawn on demand on the training device."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from pyro_models.data.images.image_set import FactorGrid, ImageSet

FACTORS = ("shape", "scale", "orientation", "x", "y")
SQUARE, ELLIPSE, HEART = range(3)


class Sprites(ImageSet):
    """Generated sprites: every combination of the given classes, by default dSprites' whole grid.

    Args:
        shapes: Classes from 0 to 2: square, ellipse, heart.
        scales: Classes from 0 to 5, smallest first.
        orientations: Classes from 0 to 39, through a whole turn.
        xs: Horizontal positions, from 0 to 31.
        ys: Vertical positions, from 0 to 31.
    """

    shape = (1, 64, 64)
    generated = True

    def __init__(
        self,
        shapes: Sequence[int] = range(3),
        scales: Sequence[int] = range(6),
        orientations: Sequence[int] = range(40),
        xs: Sequence[int] = range(32),
        ys: Sequence[int] = range(32),
    ) -> None:
        self._classes = [np.asarray(values) for values in (shapes, scales, orientations, xs, ys)]
        self._sizes = [len(values) for values in self._classes]
        self.grid = FactorGrid.of_varying(FACTORS, self._sizes)
        self.description = "generated sprites (not the dSprites images)"

    def __len__(self) -> int:
        return math.prod(self._sizes)

    def batch(self, indices: Tensor, device: torch.device) -> Tensor:
        positions = np.unravel_index(indices.numpy(), self._sizes)
        shapes, *pose = (values[at] for values, at in zip(self._classes, positions, strict=True))
        poses = np.stack(pose)
        images = torch.empty(len(indices), *self.shape, device=device)
        for shape in np.unique(shapes):
            rows = np.flatnonzero(shapes == shape)
            u, v = _own_frame(torch.as_tensor(poses[:, rows], device=device))
            images[torch.as_tensor(rows, device=device), 0] = _OUTLINES[shape](u, v).float()
        return images


def sprites_xy() -> Sprites:
    """Generated: one ellipse at 32 x 32 positions."""
    return Sprites(shapes=[ELLIPSE], scales=[5], orientations=[0])


def sprites_orientation_y() -> Sprites:
    """Generated: one heart at 32 heights, through half a turn in 20 steps."""
    return Sprites(shapes=[HEART], scales=[5], orientations=range(20), xs=[16])


def _own_frame(poses: Tensor) -> tuple[Tensor, Tensor]:
    """Each pixel's (|u|, v) in the frame where the square is [-1, 1]^2, from (4, n) classes."""
    scale, orientation, x, y = poses.float()[..., None, None]
    pixels = torch.arange(64, device=poses.device)
    half_side = 9.6 * (0.5 + scale / 10)
    right = (pixels - (15.5 + x * 32 / 31)) / half_side
    up = ((15.5 + y * 32 / 31) - pixels[:, None]) / half_side
    angle = orientation * 2 * math.pi / 39
    return (right * angle.cos() + up * angle.sin()).abs(), up * angle.cos() - right * angle.sin()


def _in_square(u: Tensor, v: Tensor) -> Tensor:
    return torch.maximum(u, v.abs()) <= 1


def _in_ellipse(u: Tensor, v: Tensor) -> Tensor:
    return (u * 0.75).square() + (v / 0.75).square() <= 1


def _in_heart(u: Tensor, v: Tensor) -> Tensor:
    """The curve (sin^3 t, 13 cos t - 5 cos 2t - 2 cos 3t - cos 4t), scaled to fill the square.

    At a given u the outline is met at t and at pi - t, where the odd harmonics change sign.
    """
    c2 = 1 - (u.clamp(1e-9, 0.9999).log() * (2 / 3)).exp()  # cos^2 t; pow is several times slower
    even = 4 - c2 * (2 + 8 * c2)
    odd = c2.sqrt() * (19 - 8 * c2)
    height = 14.46 * v - 2.1  # the curve is 28.92 high; the offset matches the real hearts' centroid
    return (u <= 1) & ((height - even).abs() <= odd)


_OUTLINES = (_in_square, _in_ellipse, _in_heart)
