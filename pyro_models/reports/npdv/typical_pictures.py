"""A contact sheet with a row of typical pictures for each cluster."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from pyro_models.data.dataset import PicturedDataset
from pyro_models.npdv import NPDV
from pyro_models.reports.npdv.maps import MAX_NAMES, palette
from pyro_models.reports.npdv.tables import typical_members

TYPICAL_FILE = "typical-pictures.png"
ACROSS, INCHES = 12, 0.72
CAPTION, PICTURE = 2.8, 0.92
"""Widths, in cells of the sheet."""


def typical_figure(data: PicturedDataset, model: NPDV, names: Sequence[str]) -> Figure:
    """The largest clusters, each with its colour on the map, its size and its commonest label."""
    members = typical_members(data, model, ACROSS)[:MAX_NAMES]
    figure = Figure(figsize=(INCHES * (CAPTION + ACROSS), INCHES * (len(members) + 0.6)), dpi=130)
    ax = figure.add_axes((0, 0, 1, 1))
    ax.set_axis_off()
    which = (
        f"the {len(members)} largest of {len(names)} clusters"
        if len(members) < len(names)
        else "each cluster"
    )
    ax.text(0, -0.25, f"Typical pictures of {which}, the most typical first", va="center", size=11)
    for k, (rows, colour) in enumerate(zip(members, palette(len(members)), strict=True)):
        for place, row in enumerate(rows):
            ax.imshow(data.pictures[row], extent=(place, place + PICTURE, k + PICTURE, k))
        ax.fill_between([-0.2, -0.08], k, k + PICTURE, color=colour, linewidth=0)
        caption = "\n".join([f"Cluster {names[k][:18]}", *_facts(data, model.labels_ == k)])
        ax.text(-0.3, k + PICTURE / 2, caption, ha="right", va="center", size=9, parse_math=False)
    ax.set(xlim=(-CAPTION, ACROSS), ylim=(len(members), -0.6))
    return figure


def _facts(data: PicturedDataset, inside: np.ndarray) -> list[str]:
    size = int(inside.sum())
    labels = Counter(() if data.labels is None else filter(None, data.labels[inside]))
    shares = [f"{count / size:.0%} {label[:18]}" for label, count in labels.most_common(1)]
    return [f"{size:,} picture{'s' * (size != 1)}", *shares]
