"""`extend` beside a refit, when a fifth of the classes and a tenth of the other rows come late."""

import time
from collections.abc import Sequence

import numpy as np
from sklearn.metrics import adjusted_rand_score

from benchmarks.markdown import number, table
from benchmarks.sets import LabelledSet
from pyro_models import NPDV

LATE_CLASSES, LATE_ROWS = 0.2, 0.1
HEADER = (
    *("Set", "ARI", "ARI of a refit", "Late classes' rows in new clusters", "Other rows in new clusters"),
    *("Old rows that keep their cluster", "Shift in the map", "Time over a refit's"),
)


def growth(sets: Sequence[LabelledSet], seeds: Sequence[int]) -> str:
    """The shift is the old points' root mean square, over the map's radius. Times are the processor's."""
    means = [np.mean([_scores(data, seed) for seed in seeds], 0) for data in sets]
    rows = [[data.name, *(number(x, ".2f") for x in mean)] for data, mean in zip(sets, means, strict=True)]
    return table("Extending a fit", HEADER, rows)


def _scores(data: LabelledSet, seed: int) -> list[float]:
    rng, classes = np.random.default_rng(seed), np.unique(data.y)
    unseen = np.isin(data.y, rng.choice(classes, round(LATE_CLASSES * len(classes)), replace=False))
    late = unseen | (rng.random(len(unseen)) < LATE_ROWS)
    order, old = np.argsort(late, kind="stable"), np.count_nonzero(~late)
    model = NPDV(random_state=seed).fit(data.X[~late])
    labels, positions, started = model.labels_, model.embedding_, time.process_time()
    model.extend(data.X[late])
    extended = time.process_time()
    refit = NPDV(random_state=seed).fit(data.X[order])
    share = (extended - started) / (time.process_time() - extended)
    new = np.isin(model.labels_, model.new_clusters_)
    return [
        *(adjusted_rand_score(data.y[order], fit.labels_) for fit in (model, refit)),
        new[unseen[order]].mean(),
        new[~unseen[order]].mean(),
        np.mean(model.labels_[:old] == labels),
        np.sqrt(((model.embedding_[:old] - positions) ** 2).sum(1).mean() / positions.var(0).sum()),
        share,
    ]
