"""Scores of a clustering's confidence, and of its stability across seeds."""

import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import rankdata
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.cluster import contingency_matrix
from sklearn.utils import assert_all_finite, check_consistent_length


def error_recall(confidence: ArrayLike, clusters: ArrayLike, labels: ArrayLike, share: float = 0.2) -> float:
    """The share of the misassigned points that are found among the least confident.

    A point is misassigned if its label is not its cluster's majority label. The least confident are `share`
    of all points, so an uninformative `confidence` scores `share`. Points tied at the cut-off count in
    proportion, so the order of rows does not matter. NaN when every cluster is pure.
    """
    if not 0 < share <= 1:
        raise ValueError(f"share must be above 0 and at most 1, not {share}")
    check_consistent_length(confidence, clusters, labels)
    assert_all_finite(np.asarray(confidence), input_name="confidence")
    cluster, label = (np.unique(np.asarray(names), return_inverse=True)[1] for names in (clusters, labels))
    majority = np.asarray(contingency_matrix(cluster, label, sparse=True).argmax(axis=1)).ravel()
    disagrees = label != majority[cluster]
    if not disagrees.any():
        return math.nan
    below, through = rankdata(confidence, method="min") - 1, rankdata(confidence, method="max")
    inside = np.clip((share * len(label) - below) / (through - below), 0, 1)
    return float(inside[disagrees].mean())


def seed_agreement(labelings: Sequence[ArrayLike]) -> float:
    """Mean adjusted Rand index over all pairs of clusterings of the same points."""
    if len(labelings) < 2:
        raise ValueError(f"agreement needs at least two labelings, and got {len(labelings)}")
    return float(np.mean([adjusted_rand_score(a, b) for a, b in combinations(labelings, 2)]))
