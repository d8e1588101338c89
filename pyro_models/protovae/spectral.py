"""Coordinates for images from their neighbour graph alone, as a guide for the latents.

Where independent factors move an image smoothly, the graph is a product of paths, and its Laplacian's
eigenvectors are cosines of single factors and products of those. Kept one by one, and only if
the earlier ones cannot predict them, they give a coordinate to each factor.
"""

from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh
from scipy.ndimage import gaussian_filter
from scipy.spatial.distance import cdist
from scipy.stats import rankdata
from sklearn.metrics.pairwise import euclidean_distances
from torch import Tensor

from pyro_models.data.images import conform, shrunk

Floats = NDArray[np.float64]

SIDE, BLUR = 32, 1.5 / 32
NEIGHBOURS, FALL, EIGENVECTORS = 6, 3, 32
FEWEST_IMAGES, MOST_COORDINATES = 100, 4
NEW_SHARE = 0.5
"""A coordinate is kept if the earlier ones leave at least this share of its variance unexplained."""


def spectral_coordinates(images: Tensor, dim: int) -> Floats:
    """(N, k), uniform on (0, 1) and nearly independent. k is at most `dim`, and 0 for too few images."""
    if len(images) < FEWEST_IMAGES:
        return np.empty((len(images), 0))
    roughness, basis = _eigenvectors(_neighbour_graph(images))
    found = basis[:, :1]
    while found.shape[1] < min(dim, MOST_COORDINATES):
        if roughness[found.shape[1]] < 1.5 * roughness[0]:
            # Too smooth for a harmonic or a product. It stays whole, so that `unmixed` can part the two.
            whole = new = basis[:, found.shape[1]]
        else:
            # The combination with the most new variance for its roughness.
            residuals = _unexplained(basis, found)
            weights = eigh(residuals.T @ residuals, np.diag(roughness))[1][:, -1]
            whole, new = basis @ weights, residuals @ weights
        if new.var() < NEW_SHARE * whole.var() or _follows(new, found):
            break
        found = np.column_stack([found, new / new.std()])
    return conditional_ranks(unmixed(found, roughness @ (basis.T @ found / len(found)) ** 2))


def unmixed(coordinates: Floats, roughness: Floats) -> Floats:
    """Equally smooth coordinates come in any mixture. Turn each such pair to its least fourth moment."""
    coordinates, angles = coordinates.copy(), np.radians(np.arange(-45, 45, 0.5))[:, None]
    for i, j in combinations(range(len(roughness)), 2):
        if 0.5 < roughness[i] / roughness[j] < 2:
            turned = (coordinates[:, i] + 1j * coordinates[:, j]) * np.exp(1j * angles)
            best = turned[(turned.real**4 + turned.imag**4).mean(1).argmin()]
            coordinates[:, i], coordinates[:, j] = best.real, best.imag
    return coordinates


def conditional_ranks(coordinates: Floats) -> Floats:
    """Each coordinate's rank among the rows whose earlier coordinates are alike, which squares a barrel."""
    ranks = _ranks(coordinates)
    for k in range(1, ranks.shape[1]):
        alike = _alike(ranks[:, :k])
        below = (1 + np.sign(ranks[:, k, None] - ranks[:, k])) / 2
        ranks[:, k] = (alike * below).sum(1) / alike.sum(1)
    return ranks


def _neighbour_graph(images: Tensor) -> Floats:
    """Gaussian weights between blurred images, at the scale of each one's distance to its neighbours."""
    _, channels, height, width = images.shape
    small = conform(images, shrunk((channels, height, width), SIDE)).cpu().numpy()
    blur = BLUR * max(small.shape[2:])
    pixels = gaussian_filter(small.astype(float), (0, 0, blur, blur)).reshape(len(small), -1)
    distances = euclidean_distances(pixels, squared=True)
    # Copies of an image are no guide to the scale.
    reach = np.partition(np.where(distances > 1e-9, distances, np.inf), NEIGHBOURS - 1)[:, NEIGHBOURS - 1]
    weights = np.exp(-np.minimum(FALL * distances / reach[:, None], 50))
    weights = weights + weights.T
    # Dividing by the density at both ends keeps clumps in the sample from bending the coordinates.
    return np.asarray(weights / np.outer(weights.sum(1), weights.sum(1)))


def _eigenvectors(graph: Floats) -> tuple[Floats, Floats]:
    """The random walk's slowest modes: their Laplacian eigenvalues (K,), and themselves, standardised."""
    scale = graph.sum(1) ** -0.5
    constant = 1 / scale / np.linalg.norm(1 / scale)
    # The constant is moved to the far end, since a graph in pieces has other modes as smooth as it.
    laplacian = np.eye(len(graph)) - scale[:, None] * graph * scale + 2 * np.outer(constant, constant)
    count = min(EIGENVECTORS, len(graph) // 20)  # finer waves than the points resolve would pass for factors
    values, vectors = eigh(laplacian, subset_by_index=(0, count - 1))
    modes = scale[:, None] * vectors
    return values.clip(min=1e-6), (modes - modes.mean(0)) / modes.std(0)


def _unexplained(columns: Floats, known: Floats) -> Floats:
    """What is left of `columns` after a kernel regression on `known`."""
    ranks, count = _ranks(known), known.shape[1]
    centres = np.random.default_rng(0).permutation(ranks)[: 64 * count]
    features = np.column_stack([_kernel(ranks, centres, 0.08 * count**1.5), np.ones(len(ranks))])
    gram = features.T @ features + 1e-4 * np.eye(features.shape[1])
    return np.asarray(columns - features @ np.linalg.solve(gram, features.T @ columns))


def _follows(column: Floats, known: Floats) -> bool:
    """Whether local means predict `column`. They catch waves too fine for the kernel regression."""
    alike = _alike(_ranks(known))
    np.fill_diagonal(alike, 1e-12)
    return bool((column - alike @ column / alike.sum(1)).var() < NEW_SHARE * column.var())


def _alike(ranks: Floats) -> Floats:
    return _kernel(ranks, ranks, 0.03 * ranks.shape[1])


def _kernel(points: Floats, centres: Floats, bandwidth: float) -> Floats:
    return np.asarray(np.exp(-cdist(points, centres, "sqeuclidean") / (2 * bandwidth**2)))


def _ranks(columns: Floats) -> Floats:
    return np.asarray(rankdata(columns, axis=0) / (len(columns) + 1))
