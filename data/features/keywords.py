"""The words that name each cluster."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from pyro_models.data.dataset import Matrix
from pyro_models.errors import InputError

PRIOR_WEIGHT = 0.1
"""The prior's size, as a share of an average cluster's."""
PHRASE_SHARE = 0.5
"""A phrase stands for one of its words if over this share of a cluster's texts with the word have it."""


def cluster_keywords(
    term_counts: Matrix, vocabulary: Sequence[str], labels: ArrayLike, count: int = 10
) -> list[list[str]]:
    """For each cluster 0..K-1, up to `count` words, the most distinctive first.

    The score is the z-score of a word's log-odds in the cluster against the rest, under a Dirichlet
    prior shaped like the whole corpus (Monroe, Colaresi and Quinn 2008). A word counts once per text,
    so that one long text cannot name a cluster. Rows with a negative label are ignored. A term with
    a space is a phrase, and takes the place of a word that seldom occurs without it.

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

    keywords, phrases = [], _phrases(vocabulary)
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
        ranked = _standing_for(phrases, inside)[order[((inside > 0) & (score > 0))[order]]]
        keywords.append(_listed((vocabulary[term] for term in ranked), count))
    return keywords


def _phrases(vocabulary: Sequence[str]) -> NDArray[np.intp]:
    """(2, M): the numbers of a phrase and of a word in it, for each such pair."""
    number = {term: k for k, term in enumerate(vocabulary)}
    pairs = [(k, number[w]) for term, k in number.items() if " " in term for w in term.split() if w in number]
    return np.array(pairs, np.intp).reshape(-1, 2).T


def _standing_for(phrases: NDArray[np.intp], inside: NDArray[np.float64]) -> NDArray[np.intp]:
    """(V,): each term itself, or for a word the commonest of the phrases that stand for it."""
    phrase, word = phrases
    shown = np.arange(len(inside))
    for k in np.flatnonzero((inside[phrase] > PHRASE_SHARE * inside[word]) & (inside[phrase] > 1)):
        if shown[word[k]] == word[k] or inside[phrase[k]] > inside[shown[word[k]]]:
            shown[word[k]] = phrase[k]
    return shown


def _listed(terms: Iterable[str], count: int) -> list[str]:
    """Each once. Of "new york" and "york times", which overlap in the text, only the first."""
    listed: list[str] = []
    for term in terms:
        if len(listed) >= count:
            break
        first, _, last = term.partition(" ")
        phrases = (other.partition(" ") for other in listed if last and " " in other)
        if term not in listed and not any(first == end or last == start for start, _, end in phrases):
            listed.append(term)
    return listed
