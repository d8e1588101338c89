"""Coordinates for images from their neighbour graph alone, as a guide for the latents.

Where independent factors move an image smoothly, the graph is a product of paths, and its Laplacian's
eigenvectors are cosines of single factors and products of those. Kept one by one, and only if
the earlier ones cannot predict them, they give a coordinate to each factor.
"""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh
from scipy.ndimage import gaussian_filter
from scipy.spatial.distance import cdist
from scipy.stats import rankdata
from sklearn.decomposition import PCA
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.neighbors import kneighbors_graph
from torch import Tensor

from pyro_models.data.images.image_set import conform, shrunk

Floats = NDArray[np.float64]

SIDE, BLUR = 32, 1.5 / 32
NEIGHBOURS, EIGENVECTORS = 6, 32
FALLS = (1.5, 6)
"""How fast the graph's weights fall. A sparse sample needs the wide kernel; near look-alikes, the sharp."""
FEWEST_IMAGES, MOST_COORDINATES = 100, 4
NEW_SHARE = 0.5
"""A coordinate is kept if the earlier ones leave at least this share of its variance unexplained."""
USEFUL = 2 / 3
"""A chart may leave at most this multiple of what the first principal components leave unexplained."""


class Chart(NamedTuple):
    coordinates: Floats
    """(N, k), uniform on (0, 1) and nearly independent. k is 0 if there is no useful chart."""
    unexplained: float
    """The share of the pixels' variance that an image's neighbours in the chart do not predict."""


def spectral_chart(images: Tensor, dim: int) -> Chart:
    """Of the charts with up to `dim` coordinates, under either kernel, that which best predicts the images.

    Where principal components do nearly as well, a VAE finds the layout alone and a chart only misleads it.
    """
    _, channels, height, width = images.shape
    small = conform(images, shrunk((channels, height, width), SIDE)).cpu().numpy()
    pixels, none = small.reshape(len(small), -1), Chart(np.empty((len(small), 0)), 1.0)
    if len(small) < FEWEST_IMAGES or (pixels == pixels[0]).all():
        return none
    distances = _scaled_distances(small)
    charts = [
        Chart(coordinates, _left_by_neighbours(pixels, coordinates))
        for fall in FALLS
        for coordinates in _growing_coordinates(*_eigenvectors(_graph(distances, fall)), dim)
    ]
    best = min(charts, key=lambda chart: chart.unexplained)
    linear = PCA(min(MOST_COORDINATES, pixels.shape[1]), svd_solver="randomized", random_state=0).fit(pixels)
    return best if best.unexplained < USEFUL * (1 - linear.explained_variance_ratio_.sum()) else none


def _growing_coordinates(roughness: Floats, basis: Floats, dim: int) -> Iterator[Floats]:
    """One coordinate, then two, and so on while the eigenvectors hold anything new."""
    found = basis[:, :1]
    yield _ranks(found)
    while found.shape[1] < min(dim, MOST_COORDINATES):
        if roughness[found.shape[1]] < 1.5 * roughness[0]:
            # Too smooth for a harmonic or a product. It stays whole, so that `unmixed` can part the two.
            whole = new = basis[:, found.shape[1]]
        else:
            # The combination with the most new variance for its roughness.
            residuals = _unexplained(basis, found)
            weights = eigh(residuals.T @ residuals, np.diag(roughness))[1][:, -1]
            whole, new = basis @ weights, residuals @ weights
        if new.var() < NEW_SHARE * whole.var():
            return
        found = np.column_stack([found, new / new.std()])
        yield conditional_ranks(unmixed(found, roughness @ (basis.T @ found / len(found)) ** 2))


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
        alike = _kernel(ranks[:, :k], ranks[:, :k], 0.03 * k)
        below = (1 + np.sign(ranks[:, k, None] - ranks[:, k])) / 2
        ranks[:, k] = (alike * below).sum(1) / alike.sum(1)
    return ranks


def _left_by_neighbours(pixels: Floats, coordinates: Floats) -> float:
    predicted = kneighbors_graph(coordinates, 4).astype(pixels.dtype) @ pixels / 4
    return float(np.square(pixels - predicted).mean() / pixels.var(0).mean())


def _scaled_distances(images: Floats) -> Floats:
    """Squared distances between blurred images, in units of each one's distance to its neighbours."""
    blur = BLUR * max(images.shape[2:])
    pixels = gaussian_filter(images.astype(float), (0, 0, blur, blur)).reshape(len(images), -1)
    distances = euclidean_distances(pixels, squared=True)
    # Copies of an image are no guide to the scale.
    reach = np.partition(np.where(distances > 1e-9, distances, np.inf), NEIGHBOURS - 1)[:, NEIGHBOURS - 1]
    return np.asarray(distances / reach[:, None])


def _graph(distances: Floats, fall: float) -> Floats:
    weights = np.exp(-np.minimum(fall * distances, 50))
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


def _kernel(points: Floats, centres: Floats, bandwidth: float) -> Floats:
    return np.asarray(np.exp(-cdist(points, centres, "sqeuclidean") / (2 * bandwidth**2)))


def _ranks(columns: Floats) -> Floats:
    return np.asarray(rankdata(columns, axis=0) / (len(columns) + 1))
