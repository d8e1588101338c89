"""Word vectors, for texts that share too few words to be compared by them.

A sentence has too few words to share many with another on its topic. The words of nearby sentences
do share a topic, so words that occur in the same runs of sentences get similar vectors. In a small
collection even long texts share few words, and the context of a word is then the text itself.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from pyro_models.data.dataset import Matrix
from pyro_models.data.features.tfidf import inverse_document_frequency, tfidf, unit_rows

DIMENSIONS = 100
MIN_TEXTS = 1000
MAX_RUN = 20
RUN_WORDS = 160
"""About twenty English sentences, once stop words are gone."""
SMALL_COLLECTION = range(100, 3000)
MANY_WORDS = 1000


def run_length(counts: Matrix) -> int:
    """How many consecutive texts make one context."""
    return int(min(MAX_RUN, round(RUN_WORDS * counts.shape[0] / max(1, counts.sum()))))


def needs_context(counts: Matrix) -> bool:
    """Whether the texts are many, short and in a running order.

    In running text, neighbours are more alike than texts a run apart. In a shuffled file they are not,
    nor in one sorted by class, whose order would otherwise leak the labels into the features.
    """
    if counts.shape[0] < MIN_TEXTS or run_length(counts) < 4:
        return False
    rows = tfidf(counts, inverse_document_frequency(counts))
    near, far = _cosines(rows, 1), _cosines(rows, MAX_RUN)
    if min(len(near), len(far)) < MIN_TEXTS // 2:
        return False
    error = np.sqrt(near.var() / len(near) + far.var() / len(far))
    return bool(near.mean() > 1.5 * far.mean() and near.mean() - far.mean() > 4 * error)


def context_vectors(counts: Matrix, documents: NDArray[np.intp] | None = None) -> NDArray[np.float32]:
    """Unit vectors (words x up to 100) from the SVD of the TF-IDF of runs of texts.

    documents: (N,) the document of each text, if known. No run crosses from one to the next.
    """
    from sklearn.utils.extmath import randomized_svd

    position = np.arange(counts.shape[0])
    if documents is not None:
        starts = np.diff(documents, prepend=-1) != 0
        position = position - np.maximum.accumulate(position * starts)
    run = np.cumsum(position % run_length(counts) == 0) - 1
    membership = sparse.csr_matrix((np.ones_like(run), (run, np.arange(len(run)))))
    run_counts = membership @ counts
    runs = tfidf(run_counts, inverse_document_frequency(run_counts))
    rank = min(DIMENSIONS, max(1, min(runs.shape) // 2))
    _, strengths, directions = randomized_svd(runs, rank, random_state=0)
    return np.asarray(unit_rows(directions.T * strengths), dtype=np.float32)


def needs_topics(counts: Matrix) -> bool:
    return counts.shape[0] in SMALL_COLLECTION and counts.shape[1] > MANY_WORDS


def topic_vectors(counts: Matrix) -> NDArray[np.float32]:
    """(words, sqrt N): the leading directions of the texts' TF-IDF, as in latent semantic analysis."""
    from sklearn.utils.extmath import randomized_svd

    rows = tfidf(counts, inverse_document_frequency(counts))
    _, _, directions = randomized_svd(rows, round(counts.shape[0] ** 0.5), random_state=0)
    return np.ascontiguousarray(directions.T, dtype=np.float32)


def _cosines(rows: Matrix, lag: int) -> NDArray[np.float64]:
    """Between each text and the one `lag` further on. Repeats of a text say nothing about order."""
    cosines = np.asarray(rows[:-lag].multiply(rows[lag:]).sum(axis=1), dtype=np.float64).ravel()
    return cosines[cosines < 0.99]
