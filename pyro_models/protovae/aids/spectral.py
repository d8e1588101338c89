"""A spectral embedding of images (Laplacian eigenmaps), with one coordinate to each factor.

Where independent factors move an image smoothly, the graph is a product of paths, and its Laplacian's
eigenvectors are cosines of single factors and products of those. To skip the harmonics and the products, a
coordinate is kept only if a regression on the earlier ones cannot predict it.
"""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh
from scipy.ndimage import gaussian_filter
from scipy.sparse import diags
from scipy.sparse.linalg import eigsh
from scipy.spatial.distance import cdist
from scipy.stats import rankdata, zscore
from sklearn.decomposition import PCA
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.neighbors import kneighbors_graph
from torch import Tensor

from pyro_models.data.images.image_set import conform, shrunk

Floats = NDArray[np.float64]

SIDE, BLUR = 32, 1.5 / 32
NEIGHBOURS, EIGENVECTORS = 6, 32
DECAY_RATES = (1.5, 6)
"""Of the affinities with distance: slow for a sparse sample, fast where distant factor values look alike."""
SPARSE_NEIGHBOURS, SPARSE_COMPONENTS = 100, 64
MIN_IMAGES, MIN_LOOP_IMAGES, MAX_COORDINATES = 100, 50, 4
MIN_RESIDUAL_VARIANCE = 0.5
"""A coordinate is kept if the earlier ones leave at least this share of its variance unexplained."""
MAX_ERROR_RATIO = 2 / 3
"""An embedding's unexplained variance may be at most this multiple of the first principal components'."""


class SpectralEmbedding(NamedTuple):
    coordinates: Floats
    """(N, k), uniform on (0, 1) and nearly independent, or a circle with those moments. k may be 0."""
    unexplained: float
    """The share of the pixels' variance that an image's neighbours in the embedding do not predict."""


def spectral_embedding(images: Tensor, dim: int, loops: bool = True) -> SpectralEmbedding:
    """Embed images (N, C, H, W) in at most `dim` coordinates.

    The number of coordinates and the decay rate are those with the least nearest-neighbour regression error.
    The result is empty where PCA does nearly as well: a VAE then needs no anchors, and is misled by them.
    """
    small = _small(images)
    pixels, empty = small.reshape(len(small), -1), SpectralEmbedding(np.empty((len(small), 0)), 1.0)
    if len(small) < MIN_LOOP_IMAGES or (pixels == pixels[0]).all():
        return empty
    distances = _scaled_distances(small)
    found: list[Floats] = []
    for decay in DECAY_RATES:
        spectrum = _eigenvectors(_affinities(distances, decay))
        if len(small) >= MIN_IMAGES:
            found += map(conditional_ranks, _nested_embeddings(*spectrum, dim))
        if loops and dim >= 2:
            found += _loop(*spectrum)
    candidates = [SpectralEmbedding(coordinates, _knn_error(pixels, coordinates)) for coordinates in found]
    best = min(candidates, key=lambda embedding: embedding.unexplained, default=empty)
    linear = PCA(min(MAX_COORDINATES, pixels.shape[1]), svd_solver="randomized", random_state=0).fit(pixels)
    left_by_pca = 1 - linear.explained_variance_ratio_.sum()
    return best if best.unexplained < MAX_ERROR_RATIO * left_by_pca else empty


def sparse_embedding(images: Tensor, dim: int) -> Floats:
    """Up to `dim` coordinates of many images, from their nearest neighbours alone.

    The sampling noise that bends the coordinates falls with the number of images.
    """
    points = PCA(min(SPARSE_COMPONENTS, images[0].numel()), random_state=0).fit_transform(
        _blurred(_small(images))
    )
    graph = kneighbors_graph(points, SPARSE_NEIGHBOURS)
    graph = graph + graph.T
    density = diags(1 / graph.sum(1).A1)
    graph = density @ graph @ density
    scale = diags(graph.sum(1).A1 ** -0.5)
    start = np.random.default_rng(0).normal(size=len(points))
    values, vectors = eigsh(scale @ graph @ scale, EIGENVECTORS + 1, which="LA", v0=start, tol=1e-5)
    modes = (scale @ vectors)[:, -2::-1]
    *_, found = _nested_embeddings((1 - values[-2::-1]).clip(min=1e-6), zscore(modes), dim)
    return conditional_ranks(found)


def unexplained_variance(images: Tensor, coordinates: Floats) -> float:
    return _knn_error(_small(images).reshape(len(images), -1), coordinates)


def _small(images: Tensor) -> Floats:
    _, channels, height, width = images.shape
    return conform(images, shrunk((channels, height, width), SIDE)).cpu().numpy()


def _blurred(images: Floats) -> Floats:
    blur = BLUR * max(images.shape[2:])
    return np.asarray(gaussian_filter(images, (0, 0, blur, blur)).reshape(len(images), -1))


def _loop(eigenvalues: Floats, basis: Floats) -> Iterator[Floats]:
    """The images evenly round a circle, if the first eigenvectors are a closed curve's cosine and sine.

    Those have equal eigenvalues, and go all the way round a hole. An open curve's make a parabola, and
    those of two factors fill a square.
    """
    angles = np.arctan2(basis[:, 1], basis[:, 0])
    widest_gap = np.diff(np.sort(angles), append=angles.min() + 2 * np.pi).max()
    radii = np.hypot(basis[:, 0], basis[:, 1])
    if eigenvalues[1] < 2 * eigenvalues[0] and widest_gap < np.pi / 3 and radii.min() > radii.mean() / 2:
        angles = 2 * np.pi * _ranks(angles)
        yield 0.5 + np.column_stack([np.cos(angles), np.sin(angles)]) / 6**0.5


def _nested_embeddings(eigenvalues: Floats, basis: Floats, dim: int) -> Iterator[Floats]:
    """Embeddings of one coordinate, then two, and so on until the eigenvectors are all predictable."""
    found = basis[:, :1]
    yield found
    while found.shape[1] < min(dim, MAX_COORDINATES):
        if eigenvalues[found.shape[1]] < 1.5 * eigenvalues[0]:
            # This eigenvalue is too small for a harmonic or a product, so the eigenvector mixes two
            # factors. It is kept as it is, for `minimise_kurtosis` to separate them.
            candidate = residual = basis[:, found.shape[1]]
        else:
            # The combination with the largest ratio of residual variance to Dirichlet energy.
            residuals = _residuals(basis, found)
            weights = eigh(residuals.T @ residuals, np.diag(eigenvalues))[1][:, -1]
            candidate, residual = basis @ weights, residuals @ weights
        if residual.var() < MIN_RESIDUAL_VARIANCE * candidate.var():
            return
        found = np.column_stack([found, residual / residual.std()])
        yield minimise_kurtosis(found, eigenvalues @ (basis.T @ found / len(found)) ** 2)


def minimise_kurtosis(coordinates: Floats, eigenvalues: Floats) -> Floats:
    """Rotate each pair of coordinates with similar eigenvalues to its least fourth moment, as ICA does.

    An eigensolver returns an arbitrary rotation of such a pair.
    """
    coordinates, angles = coordinates.copy(), np.radians(np.arange(-45, 45, 0.5))[:, None]
    for i, j in combinations(range(len(eigenvalues)), 2):
        if 0.5 < eigenvalues[i] / eigenvalues[j] < 2:
            rotated = (coordinates[:, i] + 1j * coordinates[:, j]) * np.exp(1j * angles)
            best = rotated[(rotated.real**4 + rotated.imag**4).mean(1).argmin()]
            coordinates[:, i], coordinates[:, j] = best.real, best.imag
    return coordinates


def conditional_ranks(coordinates: Floats) -> Floats:
    """The Rosenblatt transform: each coordinate's kernel-estimated CDF, given the earlier ones.

    It maps coordinates (N, k) to nearly independent uniform ones.
    """
    ranks = _ranks(coordinates)
    for k in range(1, ranks.shape[1]):
        pieces = []
        for rows in np.array_split(ranks, -(-len(ranks) // 64)):
            weights = _gaussian_kernel(rows[:, :k], ranks[:, :k], 0.03 * k)
            below = (1 + np.sign(rows[:, k, None] - ranks[:, k])) / 2
            pieces.append((weights * below).sum(1) / weights.sum(1))
        ranks[:, k] = np.concatenate(pieces)
    return ranks


def _knn_error(pixels: Floats, coordinates: Floats) -> float:
    """The share of the pixels' variance left when each image is predicted by its four neighbours' mean."""
    predicted = kneighbors_graph(coordinates, 4).astype(pixels.dtype) @ pixels / 4
    return float(np.square(pixels - predicted).mean() / pixels.var(0).mean())


def _scaled_distances(images: Floats) -> Floats:
    """Squared distances between blurred images, in units of each one's distance to its neighbours."""
    distances = euclidean_distances(_blurred(images.astype(float)), squared=True)
    # Duplicates are left out, or the scale could be 0.
    scale = np.partition(np.where(distances > 1e-9, distances, np.inf), NEIGHBOURS - 1)[:, NEIGHBOURS - 1]
    return np.asarray(distances / scale[:, None])


def _affinities(distances: Floats, decay: float) -> Floats:
    weights = np.exp(-np.minimum(decay * distances, 50))
    weights = weights + weights.T
    # The diffusion map's density normalisation, so that uneven sampling does not distort the coordinates.
    return np.asarray(weights / np.outer(weights.sum(1), weights.sum(1)))


def _eigenvectors(graph: Floats) -> tuple[Floats, Floats]:
    """The normalised Laplacian's smallest eigenvalues (K,), and standardised eigenvectors (N, K)."""
    scale = graph.sum(1) ** -0.5
    constant = 1 / scale / np.linalg.norm(1 / scale)
    # The constant eigenvector is deflated, not dropped by index: a disconnected graph has more eigenvalues 0.
    laplacian = np.eye(len(graph)) - scale[:, None] * graph * scale + 2 * np.outer(constant, constant)
    # Eigenvectors of higher frequency than the sample resolves would be mistaken for factors.
    count = min(EIGENVECTORS, len(graph) // 20)
    values, vectors = eigh(laplacian, subset_by_index=(0, count - 1))
    modes = scale[:, None] * vectors
    return values.clip(min=1e-6), zscore(modes)


def _residuals(columns: Floats, known: Floats) -> Floats:
    """The residuals of a kernel ridge regression of `columns` on `known`."""
    ranks, count = _ranks(known), known.shape[1]
    centres = np.random.default_rng(0).permutation(ranks)[: 64 * count]
    features = np.column_stack([_gaussian_kernel(ranks, centres, 0.08 * count**1.5), np.ones(len(ranks))])
    gram = features.T @ features + 1e-4 * np.eye(features.shape[1])
    return np.asarray(columns - features @ np.linalg.solve(gram, features.T @ columns))


def _gaussian_kernel(points: Floats, centres: Floats, bandwidth: float) -> Floats:
    return np.asarray(np.exp(-cdist(points, centres, "sqeuclidean") / (2 * bandwidth**2)))


def _ranks(columns: Floats) -> Floats:
    return np.asarray(rankdata(columns, axis=0) / (len(columns) + 1))
