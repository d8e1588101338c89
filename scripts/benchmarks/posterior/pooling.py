"""Whether pooling chains gives better clusters and probabilities than one chain does."""

import warnings
from collections.abc import Sequence

import numpy as np
from sklearn.metrics import adjusted_rand_score

from benchmarks.markdown import number, table
from benchmarks.posterior.between_seeds import ROWS
from benchmarks.sets import LabelledSet
from pyro_models import NPDV
from pyro_models.metrics.clusters import error_recall
from pyro_models.npdv.posterior.partitions import Partitions
from pyro_models.npdv.posterior.pool import PooledPartitions

CHAINS = 4


def pooling(sets: Sequence[LabelledSet], seeds: Sequence[int]) -> str:
    """Each cell is the mean over lone chains, and then the mean over pools of those same chains."""
    names, scores = [], []
    for data in sets:
        with warnings.catch_warnings(action="ignore"):
            fits = [NPDV(n_chains=CHAINS, random_state=seed).fit(data.X) for seed in seeds]
        verdicts = [fit.chain_agreement_.agree for fit in fits if fit.chain_agreement_]
        alone = [
            _scores(data, c.named_partitions(), c.partitions(), c.point_of)
            for f in fits
            for c in f.pool_.chains
        ]
        pooled = [
            _scores(data, f.pool_.named_partitions(), f.pool_.partitions(), f.point_index_) for f in fits
        ]
        names.append([data.name, f"{sum(verdicts)} of {len(verdicts)}"])
        scores.append([np.mean(alone, 0), np.mean(pooled, 0)])
    names.append(["Mean", ""])
    scores.append(list(np.mean(scores, 0)))
    rows = [
        [*named, *(f"{number(one, '.3f')}, {number(pool, '.3f')}" for one, pool in zip(*both, strict=True))]
        for named, both in zip(names, scores, strict=True)
    ]
    header = ["Set", "Agree", "ARI", "Error recall", "Log loss of pairs"]
    return table(f"One chain, then {CHAINS} pooled", header, rows)


def _scores(
    data: LabelledSet,
    named: Partitions | PooledPartitions,
    drawn: Partitions | PooledPartitions,
    point_of: np.ndarray,
) -> list[float]:
    """The log loss is of `co_clustering`, kept 0.001 from certainty, against sharing a class."""
    probabilities, classes = named.probabilities()[point_of][data.scored], data.y[data.scored]
    labels = probabilities.argmax(1)
    rows = np.random.default_rng(0).permutation(np.flatnonzero(data.scored))[:ROWS]
    first, second = np.triu_indices(len(rows), 1)
    claimed = drawn.pairs_together(point_of[rows])[first, second].clip(0.001, 0.999)
    loss = -np.log(np.where(data.y[rows[first]] == data.y[rows[second]], claimed, 1 - claimed)).mean()
    return [adjusted_rand_score(classes, labels), error_recall(probabilities.max(1), labels, classes), loss]
