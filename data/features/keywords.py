"""The words that name each cluster."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from pyro_models.data.dataset import Matrix
from pyro_models.errors import InputError

PRIOR_WEIGHT = 0.1
"""The prior's size, as a share of an average cluster's."""


def cluster_keywords(
    term_counts: Matrix, vocabulary: Sequence[str], labels: ArrayLike, count: int = 10
) -> list[list[str]]:
    """For each cluster 0..K-1, up to `count` words, the most distinctive first.

    The score is the z-score of a word's log-odds in the cluster against the rest, under a Dirichlet
    prior shaped like the whole corpus (Monroe, Colaresi and Quinn 2008). A word counts once per text,
    so that one long text cannot name a cluster. Rows with a negative label are ignored.

    Args:
        term_counts: (N, V) word counts, dense or sparse.
        vocabulary: (V,) the words counted.
        labels: (N,) each text's cluster.
        count: The most words for a cluster.
    """
    labels = np.asarray(labels)
    if term_counts.shape != (len(labels), len(vocabulary)):
        raise InputError(
            f"term_counts has shape {term_counts.shape}, for {len(labels)} labels and {len(vocabulary)} words"
        )
    rows = np.flatnonzero(labels >= 0)
    shape = (labels.max(initial=-1) + 1, len(labels))
    membership = sparse.csr_matrix((np.ones(len(rows)), (labels[rows], rows)), shape)
    by_cluster = (membership @ sparse.csr_matrix(term_counts > 0)).toarray()
    total = by_cluster.sum(axis=0)
    prior = PRIOR_WEIGHT * (total + 1) / max(1, len(by_cluster))

    keywords = []
    for inside in by_cluster:
        here, rest = inside + prior, total - inside + prior
        if inside.sum() == total.sum() or len(vocabulary) == 1:  # Nothing to compare with.
            score, distinctive = inside, inside > 0
        else:
            log_odds = np.log(here / (here.sum() - here)) - np.log(rest / (rest.sum() - rest))
            score = log_odds / np.sqrt(1 / here + 1 / rest)
            # In a large corpus a function word can differ slightly yet significantly, so rank those last.
            distinctive = log_odds > np.log(2)
        order = np.lexsort((-score, ~distinctive))
        keywords.append([vocabulary[word] for word in order[((inside > 0) & (score > 0))[order]][:count]])
    return keywords
