"""The figure of `NPDV.clusters_by`."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from pyro_models.reports.npdv.maps import palette

MOST_PANELS, MOST_BARS, COLUMNS = 24, 30, 4


def plot_clusters_by(table: pd.DataFrame, names: Sequence[str] | None = None, title: str = "") -> Figure:
    """A panel for each of the 24 largest clusters: its share by value or over time, with the intervals.

    Args:
        table: What `NPDV.clusters_by` returned. Of more than 30 values, the commonest are drawn.
        names: The panels' titles, by cluster. None gives their numbers.
        title: What the values are.
    """
    sizes = table.groupby("cluster")["size"].sum()
    clusters, colours = sorted(sizes.nlargest(MOST_PANELS).index), palette(len(sizes))
    values = table["value"].to_numpy()[:: len(sizes)]
    totals = table["size"].to_numpy().reshape(len(values), -1).sum(1)
    if timed := isinstance(values[0], pd.Period):
        shown = np.flatnonzero(pd.notna(values))
    else:
        shown = np.sort(np.argsort(-totals, kind="stable")[:MOST_BARS])
    labels = ["(none)" if value is None else str(value)[:24] for value in values[shown]]
    columns, rows = min(COLUMNS, len(clusters)), -(-len(clusters) // COLUMNS)
    height = 2.2 if timed else 0.9 + 0.2 * len(shown)
    figure = Figure(figsize=(3.3 * columns + 1, height * rows + 0.5), layout="constrained")
    figure.suptitle(f"Each cluster's share by {title or 'value'}, with 95% intervals", parse_math=False)
    for place, cluster in enumerate(clusters):
        ax, colour = figure.add_subplot(rows, columns, place + 1), colours[cluster]
        own = table[table["cluster"] == cluster].iloc[shown]
        ax.set_title(names[cluster] if names else str(cluster), fontsize=10, parse_math=False)
        if timed:
            times = np.array([period.ordinal for period in values[shown]])
            ax.fill_between(times, own["share_low"], own["share_high"], color=colour, alpha=0.25, linewidth=0)
            ax.plot(times, own["share"], ".-", color=colour)
            ticks = np.unique(np.linspace(0, len(times) - 1, 3).round().astype(int))
            ax.set_xticks(times[ticks], [labels[tick][:10] for tick in ticks], fontsize=8)
            ax.set_ylim(bottom=0)
        else:
            ax.hlines(range(len(own)), own["share_low"], own["share_high"], color=colour)
            ax.plot(own["share"], range(len(own)), "o", color=colour, markersize=4)
            written = labels if place % columns == 0 else [""] * len(own)
            ax.set_yticks(range(len(own)), written, fontsize=8, parse_math=False)
            ax.set(xlim=(0, None), ylim=(len(own) - 0.5, -0.5))
        shares = ax.yaxis if timed else ax.xaxis
        shares.set(major_locator=MaxNLocator(4), major_formatter=PercentFormatter(1))
    return figure
