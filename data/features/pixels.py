"""Pictures as rows of numbers, from their pixels alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image

SIDE, COLOUR_GRID, EDGE_GRID, DIRECTIONS = 32, 8, 4, 9
FAINT = 0.02
"""Gradients well below this, in shares of white, are noise and are not scaled up."""
COLOUR_WEIGHT = 0.5
"""Shapes say more of a subject than colours do."""


@dataclass(frozen=True)
class PixelFeaturizer:
    """A picture's colours on a coarse grid, and its histograms of oriented gradients (Dalal and Triggs 2005).

    Nothing is fitted, so each row depends on its own picture alone.
    """

    kind: ClassVar[str] = "pixels"
    description: ClassVar[str] = "the pixels' colours and edges; --embedder groups photographs by subject"

    def transform(self, pictures: Sequence[Image.Image]) -> NDArray[np.float32]:
        """(N, 336) for pictures of any size, which are stretched to a square."""
        squares = [
            picture.convert("RGB").resize((SIDE, SIDE), Image.Resampling.BICUBIC) for picture in pictures
        ]
        pixels = np.stack([np.asarray(square) for square in squares]) / 255
        parts = COLOUR_WEIGHT * _cell_means(pixels, COLOUR_GRID), _edges(pixels)
        # Each part is scaled so that its share of a distance does not depend on its number of columns.
        rows = [part.reshape(len(pixels), -1) / np.sqrt(part[0].size) for part in parts]
        return np.hstack(rows, dtype=np.float32)

    def state(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        """A config for JSON, and arrays for safetensors."""
        return {"kind": self.kind}, {}

    @classmethod
    def from_state(cls, config: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> "PixelFeaturizer":
        return cls()


def _edges(pixels: NDArray[np.float64]) -> NDArray[np.float64]:
    """(N, cells, cells, DIRECTIONS): the root of each direction's share of a cell's gradient."""
    down, across = np.gradient(pixels.mean(3), axis=(1, 2))
    direction = np.arctan2(down, across)[..., None] / np.pi * DIRECTIONS
    # A gradient is split between its two nearest directions, and counts as its opposite does.
    apart = abs((direction - np.arange(DIRECTIONS) + DIRECTIONS / 2) % DIRECTIONS - DIRECTIONS / 2)
    histograms = _cell_means(np.hypot(down, across)[..., None] * (1 - apart).clip(min=0), EDGE_GRID)
    return np.asarray(np.sqrt(histograms / (histograms.sum(3, keepdims=True) + FAINT)))


def _cell_means(values: NDArray[np.float64], cells: int) -> NDArray[np.float64]:
    return np.asarray(
        values.reshape(len(values), cells, SIDE // cells, cells, SIDE // cells, -1).mean((2, 4))
    )
