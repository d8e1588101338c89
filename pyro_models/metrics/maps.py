"""How well a map keeps the labels, the neighbourhoods and the overall shape of its data."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.spatial import procrustes
from scipy.stats import mode
from sklearn.metrics.pairwise import euclidean_distances, paired_euclidean_distances
from sklearn.neighbors import NearestNeighbors
from sklearn.utils import check_array, check_consistent_length, gen_batches
from sklearn.utils.extmath import row_norms

_BLOCK_ENTRIES = 2**22


def knn_accuracy(embedding: ArrayLike, labels: ArrayLike, k: int = 10) -> float:
    """Share of points whose label wins the vote of their k nearest other points in the map.

    A point never votes for itself, even among duplicates. A tied vote goes to the label that sorts
    first, as in scikit-learn's classifier.

    Args:
        embedding: (N, d) positions in the map.
        labels: (N,) known classes.
        k: The number of neighbours that vote.
    """
    check_consistent_length(embedding, labels)
    codes = np.unique(np.asarray(labels), return_inverse=True)[1]
    votes = codes[_neighbours(embedding, k)]
    return float(np.mean(mode(votes, axis=1).mode == codes))


def trustworthiness(
    data: Any, embedding: ArrayLike, k: int = 10, *, max_queries: int = 2000, seed: int = 0
) -> float:
    """1 when every point's k neighbours in the map are its neighbours in the data; about 0.5 by chance.

        T = 1 - 2 / (k (2N - 3k - 1)) * mean_i sum_{j near i in the map} max(0, rank_i(j) - k)

    rank_i(j) is j's rank among all N points by Euclidean distance from i in `data`; tied points share
    the best rank.

    Args:
        data: (N, D) rows, dense or sparse.
        embedding: (N, d) positions in the map.
        k: The number of neighbours, below N / 2.
        max_queries: The most points to average over.
        seed: Seeds the choice of those points.
    """
    data = check_array(data, accept_sparse="csr", dtype=[np.float64, np.float32])
    check_consistent_length(data, embedding)
    n = data.shape[0]
    if k >= n / 2:
        raise ValueError(f"trustworthiness needs more than 2 k = {2 * k} points, and got {n}")
    if not sparse.issparse(data):
        data = data - data.mean(axis=0, dtype=np.float64)  # Distances come from dot products.
    neighbours = _neighbours(embedding, k)
    queries = np.random.default_rng(seed).permutation(n)[:max_queries]
    norms = row_norms(data, squared=True)
    excess = 0
    for block in gen_batches(len(queries), max(1, _BLOCK_ENTRIES // n)):
        rows = queries[block]
        distances = euclidean_distances(data[rows], data, Y_norm_squared=norms, squared=True)
        distances[np.arange(len(rows)), rows] = np.inf
        for to_neighbour in np.take_along_axis(distances, neighbours[rows], axis=1).T:
            ranks = 1 + np.count_nonzero(distances < to_neighbour[:, None], axis=1)
            excess += np.maximum(ranks - k, 0).sum()
    return float(1 - 2 * excess / (len(queries) * k * (2 * n - 3 * k - 1)))


def triplet_accuracy(data: Any, embedding: ArrayLike, seed: int = 0, *, n_triplets: int = 20_000) -> float:
    """Share of random triplets (i, j, l) in which map and data agree on whether j or l is nearer to i.

    Random points are mostly far apart, so this measures global layout; chance is 0.5. Triplets that
    tie in the data are left out, and one that ties only in the map counts a half.

    Args:
        data: (N, D) rows, dense or sparse.
        embedding: (N, d) positions in the map.
        seed: Seeds the choice of triplets.
        n_triplets: How many to draw.
    """
    data = check_array(data, accept_sparse="csr")
    points = check_array(embedding)
    check_consistent_length(data, points)
    anchor, first, second = np.random.default_rng(seed).integers(len(points), size=(3, n_triplets))
    in_data, in_map = (
        np.sign(_pair_distances(rows, anchor, first) - _pair_distances(rows, anchor, second))
        for rows in (data, points)
    )
    decided = (in_data != 0) & (anchor != first) & (anchor != second)
    if not decided.any():
        raise ValueError("triplet accuracy needs three points at different distances in the data")
    return float(np.mean(1 + in_data[decided] * in_map[decided]) / 2)


def procrustes_error(reference: ArrayLike, embedding: ArrayLike) -> float:
    """Share of `reference`'s variance left after the best shift, scaling, rotation and reflection of the map.

    0 is the same shape and 1 no likeness. The narrower array is padded with zero columns.
    """
    arrays = [check_array(array, dtype=np.float64) for array in (reference, embedding)]
    check_consistent_length(*arrays)
    width = max(array.shape[1] for array in arrays)
    return float(procrustes(*(np.pad(array, ((0, 0), (0, width - array.shape[1]))) for array in arrays))[2])


def _neighbours(embedding: ArrayLike, k: int) -> np.ndarray:
    # Without a query, scikit-learn leaves each point out by its index, not by its distance of zero.
    return np.asarray(NearestNeighbors(n_neighbors=k).fit(embedding).kneighbors(return_distance=False))


def _pair_distances(rows: Any, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    blocks = gen_batches(len(left), max(1, _BLOCK_ENTRIES // rows.shape[1]))
    return np.concatenate([paired_euclidean_distances(rows[left[b]], rows[right[b]]) for b in blocks])
