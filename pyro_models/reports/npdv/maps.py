"""The map as a figure, with its clusters named on it."""

from collections.abc import Sequence
from functools import cache
from itertools import compress
from typing import Any

import colorcet
import numpy as np
from matplotlib import patheffects
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from pyro_models.reports.npdv.pictures import draw_pictures

MAX_NAMES = 60
RAMP = ("#d3d9e2", "#b4c4e0", "#97a8dc", "#9484d2", "#a85cb8", "#c63f8a", "#d42f4f", "#8f0d25")
"""For quantities: it darkens steadily from a grey that still shows on white."""


def palette(count: int) -> list[str]:
    """Distinguishable colours (Glasbey et al. 2007) as #rrggbb, the most distinct first."""
    colours = _legible_colours()
    return [colours[number % len(colours)] for number in range(count)]


@cache
def _legible_colours() -> list[str]:
    """Grey stands for no cluster. As small dots on white, pale colours vanish and dark ones look alike."""
    names = colorcet.b_glasbey_category10
    rgb = np.array([to_rgb(name) for name in names])
    luma = rgb @ [0.299, 0.587, 0.114]
    return list(compress(names, (luma > 0.2) & (luma < 0.74) & (np.ptp(rgb, axis=1) > 0.2)))


def scatter(ax: Axes, points: np.ndarray, **style: Any) -> PathCollection:
    """The first two columns as dots sized to their number. Many are rasterized, to keep a PDF small."""
    x, y = np.pad(points, ((0, 0), (0, 1)))[:, :2].T
    size = float(np.clip(60_000 / len(points), 1.2, 22)) * (ax.bbox.width / ax.figure.dpi / 10)
    ax.set_axis_off()
    return ax.scatter(x, y, s=size, linewidths=0, alpha=0.8, rasterized=len(points) > 5000, **style)


def plot_map(
    ax: Axes,
    embedding: ArrayLike,
    labels: ArrayLike,
    names: Sequence[str] | None = None,
    pictures: np.ndarray | None = None,
) -> Axes:
    """Scatter the map's first two dimensions, coloured by `labels` (0, 1, ...; negative ones are grey).

    `names[k]` is written by the densest part of cluster k, wherever it covers no other name.
    Of `pictures` (N, H, W, 3), as many are drawn as fit.
    """
    points, labels = np.asarray(embedding, dtype=float), np.asarray(labels)
    points = np.pad(points, ((0, 0), (0, 1)))[:, :2]
    colours = np.array([to_rgb(colour) for colour in [*palette(labels.max() + 1), "0.8"]])
    order = np.random.default_rng(0).permutation(len(points))
    scatter(ax, points[order], c=colours[np.maximum(labels[order], -1)])
    if pictures is not None:
        draw_pictures(ax, points, pictures, colours[np.maximum(labels, -1)])
    if names is not None:
        largest = [k for k in np.argsort(-np.bincount(labels[labels >= 0]), kind="stable") if k in labels]
        anchors = {k: densest_point(points[labels == k]) for k in largest[:MAX_NAMES]}
        _write_names(ax, [(names[k], anchor, 0.55 * colours[k]) for k, anchor in anchors.items()])
    return ax


def map_figure(
    embedding: ArrayLike,
    labels: ArrayLike,
    names: Sequence[str],
    title: str,
    pictures: np.ndarray | None = None,
) -> Figure:
    figure = Figure(figsize=(11, 10), dpi=130)
    figure.suptitle(title, y=0.985, parse_math=False)
    ax = figure.add_axes((0.01, 0.01, 0.98, 0.95))
    ax.margins(0.03)
    plot_map(ax, embedding, labels, names, pictures)
    return figure


def densest_point(points: np.ndarray) -> np.ndarray:
    """The densest of the points. Unlike the mean, it lies on the cluster even if that is a ring."""
    sample = points[:: -(-len(points) // 400)]
    distances = np.linalg.norm(sample[:, None] - sample, axis=-1)
    return np.asarray(sample[np.quantile(distances, 0.3, axis=1).argmin()])


def _write_names(ax: Axes, entries: Sequence[tuple[str, np.ndarray, np.ndarray]]) -> None:
    """Each name takes the first free place on a spiral round its anchor."""
    ax.autoscale_view()
    halo = [patheffects.withStroke(linewidth=3, foreground="white", alpha=0.9)]
    turns = np.arange(300)
    spiral = 5 * np.sqrt(turns)[:, None] * np.column_stack([np.cos(2.4 * turns), np.sin(2.4 * turns)])
    taken: list[Any] = []
    for name, anchor, colour in entries:
        style: dict[str, Any] = {
            "ha": "center",
            "va": "center",
            "weight": "bold",
            "size": 9,
            "path_effects": halo,
        }
        # A cluster's name is the user's text, in which a dollar sign is no formula.
        label = ax.annotate(
            name, tuple(anchor), (0, 0), textcoords="offset points", color=colour, parse_math=False, **style
        )
        centred = label.get_window_extent().padded(2)
        for offset in spiral:
            box = centred.translated(*(offset * ax.figure.dpi / 72))
            if ax.bbox.contains(*box.min) and ax.bbox.contains(*box.max) and not box.count_overlaps(taken):
                label.set_position(tuple(offset))
                taken.append(box)
                break
        else:
            label.remove()
