"""The figures of `npdv compare`."""

import math
import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from pyro_models.cli.npdv.compare.results import CREDIBLE, Result, count_summary
from pyro_models.reports.npdv.maps import palette, plot_map
from pyro_models.runtime.names import printable

CURVES = {
    "n_clusters": f"Number of clusters\nposterior mean, {CREDIBLE:.0%} interval",
    "log_density": "Held-out log density (nats a row)",
    "ari": "Adjusted Rand index",
}


def maps_figure(results: Sequence[Result]) -> Figure:
    """The first seed's maps: a column for each prior and a row for each guide, or else rows of five."""
    priors, guides = ([*dict.fromkeys(getattr(r, role) for r in results)] for role in ("prior", "guide"))
    varied = any(result.setting for result in results)
    is_grid = min(len(priors), len(guides)) > 1 and not varied
    columns = len(priors) if is_grid else min(len(results), 5)
    rows = math.ceil(len(results) / columns)
    figure = Figure(figsize=(4 * columns, 4.3 * rows), dpi=110, layout="constrained")
    for place, result in enumerate(sorted(results, key=lambda result: guides.index(result.guide))):
        ax = figure.add_subplot(rows, columns, place + 1)
        title = textwrap.fill(result.title, 44)
        if result.runs:
            run = result.runs[0]
            plot_map(ax, run.embedding, run.labels)
            clusters = run.scores["clusters"]
            title += f"\n{run.log_densities.mean():.1f} nats, {clusters} cluster{'s' * (clusters != 1)}"
        else:
            reason = textwrap.fill(printable(result.problem), 40)
            ax.text(0.5, 0.5, reason, ha="center", va="center", color="0.4", parse_math=False)
            ax.set_axis_off()
        ax.set_title(title, size=11, parse_math=False)
    return figure


def counts_figure(results: Sequence[Result]) -> Figure:
    """The posteriors over the number of clusters, one above another. A dot is one seed's probability."""
    done, colours = [result for result in results if result.runs], _colours(results)
    figure = Figure(figsize=(8, 0.9 + 1.05 * len(done)), dpi=110, layout="constrained")
    axes = figure.subplots(len(done), sharex=True, squeeze=False)[:, 0]
    for ax, result in zip(axes, done, strict=True):
        counts = result.counts
        ax.bar(counts.index, counts, color=colours[result.pair], alpha=0.7)
        for run in result.runs if len(result.runs) > 1 else ():
            ax.plot(counts.index, run.counts.reindex(counts.index, fill_value=0), ".", color="0.2", ms=3)
        ax.set_title(textwrap.shorten(result.title, 90), size=10, loc="left", parse_math=False)
        ax.spines[["top", "right"]].set_visible(False)
    low, high = axes[-1].get_xlim()
    axes[-1].set_xlim(max(0.3, low - 0.5), high + 0.5)
    axes[-1].xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    dotted = any(len(result.runs) > 1 for result in done)
    axes[-1].set_xlabel("Number of clusters" + " (bars pool the seeds, and a dot is one seed)" * dotted)
    figure.supylabel("Probability", size=10)
    return figure


def sensitivity_figure(results: Sequence[Result], name: str) -> Figure:
    """A curve for each pair against the varied option. A pair that lacks the option is a dashed line."""
    done, colours = [result for result in results if result.runs], _colours(results)
    shown = [score for score in CURVES if score == "n_clusters" or score in done[0].scores]
    values = sorted({result.setting.value for result in results if result.setting})
    figure = Figure(figsize=(4.4 * len(shown), 4.4), dpi=110, layout="constrained")
    for ax, score in zip(figure.subplots(1, len(shown)), shown, strict=True):
        for pair, colour in colours.items():
            if own := [result for result in done if result.pair == pair]:
                _plot_curve(ax, own, score, values, colour)
        if values[0] > 0 and values[-1] >= 10 * values[0]:
            ax.set_xscale("log")
        ax.minorticks_off()
        if score == "n_clusters":
            ax.yaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        if len(values) <= 8:
            ax.set_xticks(values, [f"{value:g}" for value in values])
        ax.set_xlabel(printable(name), parse_math=False)
        ranged = score != "n_clusters" and any(len(result.runs) > 1 for result in done)
        ax.set_title(CURVES[score] + "\nmean and range over seeds" * ranged, size=11)
        ax.spines[["top", "right"]].set_visible(False)
    lines = figure.axes[0].get_lines()
    pairs = [pair for pair in colours if any(result.pair == pair for result in done)]
    legend = figure.legend(lines, pairs, loc="outside lower center", ncols=3, frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure


def _plot_curve(
    ax: Axes, results: Sequence[Result], score: str, values: Sequence[float], colour: str
) -> None:
    if score == "n_clusters":
        spans = [list(count_summary(result.counts).values()) for result in results]
    else:
        spans = [result.scores[score].agg(["mean", "min", "max"]).tolist() for result in results]
    x = [result.setting.value for result in results if result.setting]
    mean, low, high = np.transpose(spans if x else 2 * spans)
    ax.plot(x or [values[0], values[-1]], mean, "o-" if x else "--", color=colour, ms=4)
    ax.fill_between(x or [values[0], values[-1]], low, high, color=colour, alpha=0.15, linewidth=0)


def _colours(results: Sequence[Result]) -> dict[str, str]:
    pairs = list(dict.fromkeys(result.pair for result in results))
    return dict(zip(pairs, palette(len(pairs)), strict=True))
