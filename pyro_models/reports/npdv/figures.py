"""Figures of a fitted NPDV for a paper. Each draws on the `ax` that it is given, and returns it.

Maps of over 5,000 points are rasterized inside a PDF or SVG.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, LogNorm, Normalize
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from pyro_models.errors import InputError
from pyro_models.npdv import NPDV
from pyro_models.reports.npdv.findings import resolutions
from pyro_models.reports.npdv.maps import RAMP, palette, plot_map, scatter

ENTROPIES = (1e-2, 1.0)
MAX_WRITTEN_CELLS, MAX_CLASSES = 600, 200


def plot_clusters(ax: Axes, model: NPDV, names: Sequence[str] | None = None, resolution: float = 1.0) -> Axes:
    """The map with its clusters named, by default with their numbers.

    Args:
        ax: The axes to draw on, which are returned.
        model: A fitted NPDV.
        names: One for each cluster at that resolution.
        resolution: Above 1 for finer clusters than the fit's, below 1 for coarser.
    """
    labels = model.probabilities_at(resolution).argmax(1)
    count = labels.max() + 1
    if names is not None and len(names) != count:
        raise InputError(f"there are {len(names)} names for {count} clusters")
    return plot_map(ax, model.embedding_, labels, [str(k) for k in range(count)] if names is None else names)


def plot_entropy(ax: Axes, model: NPDV, resolution: float = 1.0) -> Axes:
    """The map by assignment entropy, on a log scale.

    Args:
        ax: The axes to draw on, which are returned.
        model: A fitted NPDV.
        resolution: Above 1 for finer clusters than the fit's, below 1 for coarser.
    """
    entropy = model.assignments(resolution)["entropy"].to_numpy().clip(min=ENTROPIES[0])
    return _shaded(ax, model, entropy, LogNorm(*ENTROPIES), "assignment entropy (nats)")


def plot_outliers(ax: Axes, model: NPDV) -> Axes:
    """The map by outlier score.

    Args:
        ax: The axes to draw on, which are returned.
        model: A fitted NPDV.
    """
    scores = model.outlier_scores()
    high = float(np.nanquantile(scores, 0.995))
    return _shaded(ax, model, scores, Normalize(0, high), "outlier score (nats)")


def plot_weights(ax: Axes, model: NPDV, resolution: float = 1.0) -> Axes:
    """Each cluster's weight with its 95% credible interval.

    Args:
        ax: The axes to draw on, which are returned.
        model: A fitted NPDV.
        resolution: Above 1 for finer clusters than the fit's, below 1 for coarser.
    """
    table = model.summary(resolution)
    ax.bar(table.index, table["weight"], color=palette(len(table)))
    ax.vlines(table.index, table["weight_low"], table["weight_high"], color="black", linewidth=1)
    return _labelled(ax, "cluster", "weight")


def plot_relevance(ax: Axes, model: NPDV) -> Axes:
    """ARD relevance, highest first. Pruned latents are grey.

    Args:
        ax: The axes to draw on, which are returned.
        model: A fitted NPDV.
    """
    order, active = np.argsort(-model.relevance_, kind="stable"), model.fitted_.relevance()[1]
    ax.bar(np.arange(len(order)) + 1, model.relevance_[order], color=np.where(active[order], "C0", "0.75"))
    return _labelled(ax, "latent dimension, by rank", "ARD relevance")


def plot_n_clusters(ax: Axes, model: NPDV) -> Axes:
    """The posterior over the number of clusters. See also `plot_resolutions`.

    Args:
        ax: The axes to draw on, which are returned.
        model: A fitted NPDV.
    """
    posterior = model.n_clusters_posterior()
    ax.bar(posterior.index, posterior)
    ax.set_xlim(posterior.index.min() - 2.5, posterior.index.max() + 2.5)
    return _labelled(ax, "number of clusters", "posterior probability")


def plot_resolutions(ax: Axes, model: NPDV) -> Axes:
    """The number of clusters at each resolution.

    Args:
        ax: The axes to draw on, which are returned.
        model: A fitted NPDV.
    """
    steps = resolutions(model)
    ax.plot(steps, [model.probabilities_at(resolution).shape[1] for resolution in steps], marker="o")
    _labelled(ax, "resolution", "number of clusters").set_xscale("log", base=2)
    ax.yaxis.set_major_locator(MaxNLocator(integer=True))
    return ax


def plot_history(ax: Axes, model: NPDV, terms: Sequence[str] = ("elbo",)) -> Axes:
    """Terms of `model.history_` against the step.

    Args:
        ax: The axes to draw on, which are returned.
        model: A fitted NPDV.
        terms: Keys of `model.history_`, a line each.
    """
    for term in [terms] if isinstance(terms, str) else terms:
        if term not in model.history_:
            raise InputError(f"the history has no term {term!r}; it has {', '.join(model.history_)}")
        ax.plot(model.history_["step"], model.history_[term], label=term)
    ax.legend(frameon=False)
    return _labelled(ax, "step", "nats")


def plot_cross_table(ax: Axes, model: NPDV, labels: ArrayLike, resolution: float = 1.0) -> Axes:
    """Counts of each known class in each cluster, shaded by their share of the cluster.

    Args:
        ax: The axes to draw on, which are returned.
        model: A fitted NPDV.
        labels: (N,) the known class of each fitted row, of at most 200 classes.
        resolution: Above 1 for finer clusters than the fit's, below 1 for coarser.
    """
    classes, clusters = np.asarray(labels), model.probabilities_at(resolution).argmax(1)
    if classes.shape != clusters.shape:
        raise InputError(f"labels has shape {classes.shape}, but the model has {len(clusters)} rows")
    if (count := len(pd.unique(classes))) > MAX_CLASSES:
        raise InputError(f"labels has {count:,} classes, and a figure can show {MAX_CLASSES}")
    table = pd.crosstab(clusters, classes)
    counts = table.to_numpy()
    shares = counts / counts.sum(1, keepdims=True)
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for row, column in np.argwhere(counts) if counts.size <= MAX_WRITTEN_CELLS else ():
        colour = "white" if shares[row, column] > 0.6 else "black"
        ax.text(column, row, str(counts[row, column]), ha="center", va="center", size=7, color=colour)
    names = [str(name) for name in table.columns]
    slant: dict[str, Any] = {"rotation": 45, "ha": "right"} if max(map(len, names)) > 2 else {}
    ax.set_xticks(range(len(names)), names, parse_math=False, **slant)
    ax.set_yticks(range(len(table)), table.index)
    ax.set(xlabel="label", ylabel="cluster")
    return ax


def _shaded(ax: Axes, model: NPDV, values: np.ndarray, norm: Normalize, label: str) -> Axes:
    """The highest values are drawn last, on top."""
    order = np.argsort(values)
    dots = scatter(
        ax,
        model.embedding_[order],
        c=values[order],
        norm=norm,
        cmap=LinearSegmentedColormap.from_list("", RAMP),
    )
    ax.figure.colorbar(dots, ax=ax, label=label, shrink=0.7)
    return ax


def _labelled(ax: Axes, x: str, y: str) -> Axes:
    ax.set(xlabel=x, ylabel=y)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.spines[["top", "right"]].set_visible(False)
    return ax
