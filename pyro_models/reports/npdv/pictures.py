"""Thumbnails on the map, for rows that describe pictures."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.offsetbox import AnnotationBbox, OffsetImage
from numpy.typing import NDArray

from pyro_models.data.dataset import PicturedDataset as PicturedDataset  # Released under this module.

ACROSS, SIDE_IN_POINTS = 18, 26


def spread_out(points: np.ndarray, across: int = ACROSS) -> list[int]:
    """Rows, no two of which are within 1 / `across` of the map's extent in both directions."""
    cells = across * (points - points.min(0)) / np.ptp(points, axis=0).clip(min=1e-12)
    free, chosen = np.random.default_rng(0).permutation(len(cells)), []
    while len(free):
        chosen.append(int(free[0]))
        free = free[abs(cells[free] - cells[free[0]]).max(1) >= 1]
    return chosen


def draw_pictures(ax: Axes, points: np.ndarray, pictures: NDArray[np.uint8], frames: np.ndarray) -> None:
    """As many of the `pictures` as fit, each at its point (N, 2) and framed in its colour (N, 3)."""
    for row in spread_out(points):
        image = OffsetImage(pictures[row], zoom=SIDE_IN_POINTS / max(pictures.shape[1:3]))
        frame = {"edgecolor": frames[row], "linewidth": 2}
        ax.add_artist(AnnotationBbox(image, tuple(points[row]), pad=0.05, bboxprops=frame, zorder=2))
