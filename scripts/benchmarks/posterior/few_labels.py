"""What a few known labels do for the clusters of the other rows."""

import warnings
from collections.abc import Sequence

import numpy as np
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import normalize
from sklearn.semi_supervised import LabelSpreading

from benchmarks.markdown import number, table
from benchmarks.sets import LabelledSet
from pyro_models import NPDV

SHARE = 0.05


def few_labels(sets: Sequence[LabelledSet], seeds: Sequence[int]) -> str:
    """Means over the seeds, each of which draws its own known rows."""
    scores = [np.mean([_scores(data, seed) for seed in seeds], 0) for data in sets]
    named = zip([*(data.name for data in sets), "Mean"], [*scores, np.mean(scores, 0)], strict=True)
    rows = [[name, *(number(value, ".3f") for value in values)] for name, values in named]
    header = ["Set", "No labels", "Known labels", "Label spreading", "Rows with no name"]
    return table(f"ARI on the rest, with {SHARE:.0%} of the labels", header, rows)


def _scores(data: LabelledSet, seed: int) -> list[float]:
    # Not the stream of `seed` itself, by which a set's rows may have been shuffled.
    chosen = np.random.default_rng(seed).spawn(1)[0].permutation(len(data.y)) < SHARE * len(data.y)
    known = np.where(chosen & data.scored, np.unique(data.y, return_inverse=True)[1], -1)
    with warnings.catch_warnings(action="ignore"):
        plain, told = (NPDV(random_state=seed).fit(data.X, known_labels=given) for given in (None, known))
        peer = LabelSpreading("knn", n_neighbors=15, alpha=0.8).fit(normalize(data.X), known)
    rest, unnamed = data.scored & ~chosen, np.array([name is None for name in told.cluster_names_])
    found = plain.labels_, told.labels_, peer.transduction_
    scores = [adjusted_rand_score(data.y[rest], labels[rest]) for labels in found]
    return [*scores, unnamed[told.labels_[rest]].mean()]
