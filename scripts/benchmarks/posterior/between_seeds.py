"""Whether one fit's probabilities say what a fit with another seed will find.

Each fit's 90% interval for the number of clusters, and its probabilities for the pairs of `ROWS` rows, are
tested on the other seeds' central partitions.
"""

from collections.abc import Mapping, Sequence
from itertools import permutations
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.markdown import number, table
from pyro_models import NPDV

BINS = np.array([0, 0.02, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.98, 1.0001])
ROWS = 1000
SURE = 0.9


def between_seeds(sets: Mapping[str, np.ndarray], seeds: Sequence[int], figure: Path) -> str:
    names, scores, curves = [], [], {}
    for name, values in sets.items():
        fits = [NPDV(random_state=seed).fit(values) for seed in seeds]
        intervals = [interval(fit) for fit in fits]
        pairs = permutations(zip(intervals, fits, strict=True), 2)
        covered = [low <= other.n_clusters_ <= high for ((low, high), _), (_, other) in pairs]
        curves[name] = claimed, found = pair_outcomes(fits)
        shown = ", ".join(
            f"{m.n_clusters_} ({low}-{high})" for m, (low, high) in zip(fits, intervals, strict=True)
        )
        names.append([name, shown])
        scores.append([np.mean(covered), found[claimed >= SURE].mean()])
    names.append(["Mean", ""])
    scores.append(list(np.mean(scores, axis=0)))
    plot_reliability(curves, figure)
    header = [
        "Set",
        "Clusters (90% interval)",
        "Holds another seed's",
        f"Pairs at {SURE} that another seed joins",
    ]
    rows = [[*named, *(number(x, ".2f") for x in row)] for named, row in zip(names, scores, strict=True)]
    return table("Between seeds", header, rows)


def interval(fit: NPDV) -> tuple[int, int]:
    running = fit.n_clusters_posterior().cumsum()
    return int(running.index[running.searchsorted(0.05)]), int(running.index[running.searchsorted(0.95)])


def pair_outcomes(fits: Sequence[NPDV]) -> tuple[np.ndarray, np.ndarray]:
    """For pairs of rows and of fits: one fit's `co_clustering`, and whether the other's labels agree."""
    chosen = np.random.default_rng(0).permutation(len(fits[0].labels_))[:ROWS]
    first, second = np.triu_indices(len(chosen), 1)
    claimed = [fit.co_clustering(chosen)[first, second] for fit in fits]
    joined = [fit.labels_[chosen[first]] == fit.labels_[chosen[second]] for fit in fits]
    pairs = list(permutations(range(len(fits)), 2))
    return np.concatenate([claimed[a] for a, _ in pairs]), np.concatenate([joined[b] for _, b in pairs])


def plot_reliability(curves: Mapping[str, tuple[np.ndarray, np.ndarray]], path: Path) -> None:
    figure = Figure(figsize=(7.5, 4.8), layout="constrained")
    ax = figure.subplots()
    pooled = tuple(map(np.concatenate, zip(*curves.values(), strict=True)))
    for name, (claimed, found) in {**curves, "all": pooled}.items():
        bins = np.digitize(claimed, BINS)
        filled = np.flatnonzero(np.bincount(bins) >= 200)
        points = [(claimed[bins == b].mean(), found[bins == b].mean()) for b in filled]
        style = {"color": "black", "linewidth": 2.5, "marker": "o"} if name == "all" else {"linewidth": 1}
        ax.plot(*zip(*points, strict=True), label=name, **style)
    ax.plot([0, 1], [0, 1], ":", color="grey")
    ax.set(xlabel="Probability that two rows share a cluster", ylabel="Share that do, in another seed's fit")
    figure.legend(loc="outside right upper", frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)
