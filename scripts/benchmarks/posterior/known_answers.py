"""Generated Gaussian mixtures, whose posterior is known, and the prior's effect on real digits."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import softmax
from sklearn.datasets import load_digits

from benchmarks.generated import lift, planted
from benchmarks.markdown import number, table
from pyro_models import NPDV
from pyro_models.priors import DirichletProcess

WEIGHTS = {"equal": (1 / 3, 1 / 3, 1 / 3), "unequal": (0.65, 0.25, 0.1)}
SEPARATIONS = (0, 1, 2, 2.5, 3, 3.5, 4, 7)
PLANTED = (3, 8, 15)


def mixture(
    rows: int, columns: int, apart: float, weights: Sequence[float], seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Two or three unit Gaussians, each `apart` from the others; and each row's posterior over them."""
    rng, means = np.random.default_rng(seed), np.zeros((len(weights), columns))
    means[:, :2] = apart * np.array([[0, 0], [1, 0], [0.5, 0.75**0.5]])[: len(weights)]
    values = means[rng.choice(len(weights), rows, p=weights)] + rng.normal(size=(rows, columns))
    return values, softmax(np.log(weights) - np.square(values[:, None] - means).sum(2) / 2, axis=1)


def total_variation(found: np.ndarray, true: np.ndarray) -> float:
    """The mean over the rows, under the best matching of the clusters."""
    width = max(found.shape[1], true.shape[1])
    found, true = (np.pad(p, ((0, 0), (0, width - p.shape[1]))) for p in (found, true))
    costs = np.abs(found[:, :, None] - true[:, None]).mean(0)
    return float(costs[linear_sum_assignment(costs)].sum() / 2)


def against_bayes(seeds: Sequence[int]) -> str:
    rows = []
    for columns, (name, weights) in product((2, 10, 50), WEIGHTS.items()):
        distances = np.empty((len(seeds), 2))
        for (place, seed), lifted in product(enumerate(seeds), (False, True)):
            values, true = mixture(900, columns, 4, weights, seed)
            values = smooth_lift(values, seed) if lifted else values
            found = NPDV(random_state=seed).fit(values).cluster_probabilities_
            distances[place, int(lifted)] = total_variation(found, true)
        rows.append([columns, name, *(f"{number(d.mean())} ({number(d.max())})" for d in distances.T)])
    note = "Three Gaussians 4 deviations apart, 900 generated rows. The mean over seeds, and the worst."
    return table(
        "Total variation from Bayes' posterior", ["Columns", "Weights", "Plain", "Lifted"], rows, note
    )


def smooth_lift(values: np.ndarray, seed: int) -> np.ndarray:
    """100 columns, by one random layer of tanh units."""
    return np.asarray(np.tanh(lift(values, (100,), noise=0.02, seed=seed) / 2))


def drawn_apart(seeds: Sequence[int]) -> str:
    rows = []
    for columns, seed in product((2, 10), seeds):
        fits = (
            NPDV(random_state=seed).fit(mixture(400, columns, s, (0.5, 0.5), seed)[0]) for s in SEPARATIONS
        )
        rows.append([columns, seed, *(number(1 - m.n_clusters_posterior().get(1, 0), ".2f") for m in fits)])
    note = "Two Gaussians this many deviations apart, 400 generated rows."
    return table("The chance of two or more clusters", ["Columns", "Seed", *SEPARATIONS], rows, note)


def under_concentrations(seeds: Sequence[int]) -> str:
    digits, concentrations, rows = load_digits().data[:600], (0.01, 1, 100), []
    for seed in seeds:
        fits = [NPDV(prior=DirichletProcess(a), random_state=seed).fit(digits) for a in concentrations]
        counts = [fit.n_clusters_posterior() for fit in fits]
        rows.append(
            [seed, *(f"{c @ c.index:.1f} ({m.n_clusters_})" for c, m in zip(counts, fits, strict=True))]
        )
    note = "The first 600 digits. The posterior mean, and the central partition's number."
    return table("Clusters under each concentration", ["Seed", *concentrations], rows, note)


def planted_dimensions(seeds: Sequence[int], size: int) -> str:
    layers, rows = ("tanh", "relu"), []
    for dims in PLANTED:
        found = [
            [NPDV(random_state=seed).fit(planted(size, dims, layer, seed)).n_active_dims_ for seed in seeds]
            for layer in layers
        ]
        rows.append([dims, *(", ".join(map(str, counts)) for counts in found)])
    return table("Latent dimensions in use", ["Planted", *layers], rows, f"{size:,} generated rows, by seed.")
