"""TF-IDF weights of sparse word counts."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from pyro_models.data.dataset import Matrix


def inverse_document_frequency(counts: Matrix) -> NDArray[np.float32]:
    """1 + log((1 + N) / (1 + the number of rows that hold the word)), as in scikit-learn."""
    return np.asarray(1 + np.log((1 + counts.shape[0]) / (1 + counts.getnnz(axis=0))), dtype=np.float32)


def tfidf(counts: Matrix, idf: NDArray[np.float32]) -> Matrix:
    """(1 + log count) x idf, with rows of unit length."""
    weights = counts.astype(np.float32)
    weights.data = (1 + np.log(weights.data)) * idf[weights.indices]
    return unit_rows(weights)


def unit_rows(rows: Matrix) -> Matrix:
    """Dense or sparse rows scaled to length 1. A row of zeros stays one."""
    squares = rows.multiply(rows) if sparse.issparse(rows) else rows * rows
    lengths = np.sqrt(np.asarray(squares.sum(axis=1)).ravel())
    return sparse.diags(1 / np.where(lengths > 0, lengths, 1)) @ rows
