"""Generated data: the warped shapes of the iWMM experiments, and a lift into many dimensions.

The shapes are of the kinds that Iwata, Duvenaud and Ghahramani (2013) used, not their very points.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from benchmarks.sets import LabelledSet


def two_curves(n: int = 100, seed: int = 0) -> LabelledSet:
    """Two parabolas, one inside the other."""
    rng, y = np.random.default_rng(seed), np.arange(n) % 2
    t = rng.uniform(-1, 1, n)
    return _noisy("two-curves", t, t**2 + 0.7 * y, y, rng)


def three_semicircles(n: int = 300, seed: int = 0) -> LabelledSet:
    """Three interlocking half circles, the middle one upside down."""
    rng, y = np.random.default_rng(seed), np.arange(n) % 3
    angle = rng.uniform(0, np.pi, n)
    height = np.where(y == 1, 0.4 - np.sin(angle), np.sin(angle))
    return _noisy("three-semicircles", np.cos(angle) + 1.3 * y, height, y, rng)


def two_circles(n: int = 100, seed: int = 0) -> LabelledSet:
    """Two concentric circles."""
    rng, y = np.random.default_rng(seed), np.arange(n) % 2
    angle, radius = rng.uniform(0, 2 * np.pi, n), 1 + y
    return _noisy("two-circles", radius * np.cos(angle), radius * np.sin(angle), y, rng)


def pinwheel(n: int = 250, seed: int = 0) -> LabelledSet:
    """Five arms that bend more the further out they reach."""
    rng, y = np.random.default_rng(seed), np.arange(n) % 5
    radius = rng.uniform(0.5, 2, n)
    angle = 2 * np.pi * y / 5 + 0.4 * radius**2
    return _noisy("pinwheel", radius * np.cos(angle), radius * np.sin(angle), y, rng)


def warped_classes(n: int, classes: int = 20, seed: int = 0) -> LabelledSet:
    """Gaussian classes of uneven size in 10 dimensions, some of which touch, lifted to 50 columns."""
    rng = np.random.default_rng(seed)
    centres, spreads = 2 * rng.normal(size=(classes, 10)), rng.uniform(0.3, 1.3, (classes, 10))
    y = rng.choice(classes, n, p=rng.dirichlet(np.full(classes, 4.0)))
    points = centres[y] + spreads[y] * rng.normal(size=(n, 10))
    return LabelledSet("generated", lift(points, (64, 50), noise=0.1, seed=seed), y)


def planted(rows: int, dims: int, layer: str, seed: int = 0) -> np.ndarray:
    """`dims` Gaussian latents in 100 columns with 10% noise, through a layer of "tanh" or of "relu" units."""
    rng = np.random.default_rng([seed, dims])
    latents = rng.normal(size=(rows, dims))
    if layer == "relu":
        return lift(latents, (200, 100), noise=0.1, seed=seed)
    values = np.tanh(latents @ rng.normal(size=(dims, 100)) / dims**0.5)
    return np.asarray(values / values.std() + 0.1 * rng.normal(size=values.shape))


def lift(
    points: np.ndarray, widths: Sequence[int] = (100, 100, 100), noise: float = 0.01, seed: int = 0
) -> np.ndarray:
    """Pass points through a random network with layers of these widths and ReLUs between, and add noise.

    The points are centred and scaled as a whole, which keeps their shape. `noise` is relative to the
    spread of the output.
    """
    rng = np.random.default_rng(seed)
    h = points - points.mean(axis=0)
    h = h / h.std()
    for depth, (n_in, n_out) in enumerate(pairwise([points.shape[1], *widths])):
        weights, bias = rng.normal(0, np.sqrt(2 / n_in), (n_in, n_out)), rng.normal(0, 0.5, n_out)
        h = (np.maximum(h, 0) if depth else h) @ weights + bias
    return np.asarray(h + rng.normal(0, noise * np.sqrt(h.var(axis=0).mean()), h.shape), dtype=np.float32)


def _noisy(name: str, x1: np.ndarray, x2: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> LabelledSet:
    points = np.column_stack([x1, x2]) + rng.normal(0, 0.04, (len(y), 2))
    return LabelledSet(name, points.astype(np.float32), y)
