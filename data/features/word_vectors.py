"""Word vectors, for texts that share too few words to be compared by them.

A sentence has too few words to share many with another on its topic. The words of nearby sentences
do share a topic, so words that occur in the same runs of sentences get similar vectors. In a small
collection even long texts share few words, and the context of a word is then the text itself.

Sentences of one document are also alike in its characters' names and its own jargon. Where there are many
documents, the vectors are therefore learned from what several of them have in common.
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
MANY_DOCUMENTS = 100
DOCUMENTS_PER_DIMENSION, SHARED_DIMENSIONS = 8, 60
HALF_WEIGHT_SHARE, HALF_WEIGHT_MOST = 0.05, 25
"""A word has half its weight if it is spread over this share of the documents, or over this many."""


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
    run_counts = _summed(counts, run)
    runs = tfidf(run_counts, inverse_document_frequency(run_counts))
    rank = min(DIMENSIONS, max(1, min(runs.shape) // 2))
    _, strengths, directions = randomized_svd(runs, rank, random_state=0)
    return np.asarray(unit_rows(directions.T * strengths), dtype=np.float32)


def document_spread(counts: Matrix, documents: NDArray[np.intp]) -> NDArray[np.float64]:
    """(words,): the effective number of documents that use each word, as the inverse of Simpson's index."""
    uses = _summed(counts > 0, documents)
    return np.asarray(np.square(uses.sum(axis=0)) / uses.power(2).sum(axis=0)).ravel()


def shared_vectors(
    counts: Matrix, documents: NDArray[np.intp]
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Each word's weight, (words,), and its vector, (words, up to 60), from texts cut from many documents.

    A word's IDF is scaled by s^2 / (s^2 + h^2), for its `document_spread` s, so that one that few documents
    use counts for little. The directions are the leading ones of the documents' TF-IDF under those weights,
    and too few for a document to have its own. They are centred, so a word of no topic gets a short vector.
    """
    from sklearn.utils.extmath import randomized_svd

    whole, spread = _summed(counts, documents), document_spread(counts, documents)
    half = min(HALF_WEIGHT_SHARE * whole.shape[0], HALF_WEIGHT_MOST)
    shared = (spread**2 / (spread**2 + half**2)).astype(np.float32)
    rank = min(SHARED_DIMENSIONS, whole.shape[0] // DOCUMENTS_PER_DIMENSION, whole.shape[1])
    rows = tfidf(whole, shared * inverse_document_frequency(whole))
    _, strengths, directions = randomized_svd(rows, rank, random_state=0)
    vectors, weights = unit_rows(directions.T * strengths), shared * inverse_document_frequency(counts)
    vectors -= np.average(vectors, 0, weights * counts.getnnz(axis=0))
    return weights, np.ascontiguousarray(vectors, dtype=np.float32)


def needs_topics(counts: Matrix) -> bool:
    return counts.shape[0] in SMALL_COLLECTION and counts.shape[1] > MANY_WORDS


def topic_vectors(counts: Matrix) -> NDArray[np.float32]:
    """(words, sqrt N): the leading directions of the texts' TF-IDF, as in latent semantic analysis."""
    from sklearn.utils.extmath import randomized_svd

    rows = tfidf(counts, inverse_document_frequency(counts))
    _, _, directions = randomized_svd(rows, round(counts.shape[0] ** 0.5), random_state=0)
    return np.ascontiguousarray(directions.T, dtype=np.float32)


def _summed(counts: Matrix, groups: NDArray[np.intp]) -> Matrix:
    """The counts of each group of texts. The groups are numbered from 0, with no gaps."""
    return sparse.csr_matrix((np.ones(len(groups)), (groups, np.arange(len(groups))))) @ counts


def _cosines(rows: Matrix, lag: int) -> NDArray[np.float64]:
    """Between each text and the one `lag` further on. Repeats of a text say nothing about order."""
    cosines = np.asarray(rows[:-lag].multiply(rows[lag:]).sum(axis=1), dtype=np.float64).ravel()
    return cosines[cosines < 0.99]
