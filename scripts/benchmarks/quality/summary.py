"""Results averaged over seeds, and the table of each score."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from benchmarks.markdown import number, table
from benchmarks.quality.results import Result
from pyro_models.metrics.clusters import seed_agreement

SCORES = {
    "knn10": ("10-NN accuracy in the map", ".3f"),
    "knn20": ("20-NN accuracy in the map", ".3f"),
    "knn30": ("30-NN accuracy in the map", ".3f"),
    "trustworthiness": ("Trustworthiness, k = 10", ".3f"),
    "triplets": ("Random-triplet accuracy", ".3f"),
    "ari": ("Adjusted Rand index", ".3f"),
    "ami": ("Adjusted mutual information", ".3f"),
    "clusters": ("Number of clusters", ".1f"),
    "agreement": ("Agreement between seeds (ARI)", ".3f"),
    "error_recall": ("Error recall: share of the misassigned points in the least confident fifth", ".3f"),
    "cpu_seconds": ("CPU seconds", ".1f"),
    "wall_seconds": ("Wall-clock seconds", ".1f"),
}


def over_seeds(results: Sequence[Result], scored: np.ndarray) -> dict[str, float]:
    """The mean of each score that the results have, and their clusterings' agreement on `scored` rows."""
    rows = [{**r.scores, "cpu_seconds": r.cpu_seconds, "wall_seconds": r.wall_seconds} for r in results]
    means: dict[str, float] = pd.DataFrame(rows).mean().to_dict()
    labelings = [r.output.labels[scored] for r in results if r.output.labels is not None]
    if len(labelings) > 1:
        means["agreement"] = seed_agreement(labelings)
    return means


@dataclass(frozen=True)
class Summary:
    """`cells[method, set]` holds the scores averaged over seeds."""

    cells: Mapping[tuple[str, str], Mapping[str, float]]

    @property
    def methods(self) -> list[str]:
        return list(dict.fromkeys(method for method, _ in self.cells))

    @property
    def sets(self) -> list[str]:
        return list(dict.fromkeys(name for _, name in self.cells))

    def by_set(self, score: str, method: str) -> np.ndarray:
        return np.array([self.cells.get((method, name), {}).get(score, math.nan) for name in self.sets])

    def mean(self, score: str, method: str) -> float:
        """NaN if a set has not been run. A set where the score is undefined is skipped."""
        if any(score not in self.cells.get((method, name), {}) for name in self.sets):
            return math.nan
        return float(pd.Series(self.by_set(score, method)).mean())


def score_tables(summary: Summary) -> list[str]:
    tables = []
    for score, (title, style) in SCORES.items():
        rows = [
            [method, *(number(value, style) for value in (*values, summary.mean(score, method)))]
            for method in summary.methods
            if not np.isnan(values := summary.by_set(score, method)).all()
        ]
        if rows:
            tables.append(table(title, ["Method", *summary.sets, "mean"], rows))
    return tables
