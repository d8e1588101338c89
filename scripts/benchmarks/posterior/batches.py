"""Covariates beside Harmony, on cells whose types and batches are known."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import scale

from benchmarks.markdown import number, table
from benchmarks.methods.peers import Leiden
from benchmarks.sets import read_set
from pyro_models import NPDV
from pyro_models.likelihoods import NegativeBinomialLikelihood
from pyro_models.npdv.single_cell import looks_like_counts

Found = tuple[np.ndarray, np.ndarray]
"""The clusters, and the points among which the batches should mix."""
NEIGHBOURS = 15


def batches(paths: Sequence[Path], seeds: Sequence[int]) -> str:
    """For the last column, the seed picks one of the three largest types, and the only batch to keep it."""
    rows = []
    for path in paths:
        data, batch = read_set(path), np.load(path)["batch"]
        for name, method in METHODS.items():
            scores = []
            for seed in seeds:
                labels, points = method(data.X, batch, seed)
                ari = adjusted_rand_score(data.y, labels)
                lone = _lone_type(method, data.X, data.y, batch, seed)
                scores.append([ari, labels.max() + 1, mixing(points, data.y, batch), lone])
            rows.append([data.name, name, *(number(x, ".2f") for x in np.mean(scores, 0))])
    return table("Batches", ["Set", "Method", "ARI", "Clusters", "Mixing", "A lone type"], rows)


def mixing(points: np.ndarray, types: np.ndarray, batch: np.ndarray) -> float:
    """The share of a cell's neighbours from other batches, over that share in its type. Perfect is 1."""
    near = NearestNeighbors(n_neighbors=NEIGHBOURS).fit(points).kneighbors(return_distance=False)
    shares = pd.crosstab(types, batch, normalize="index").stack()
    expected = 1 - shares[list(zip(types, batch, strict=True))].mean()
    return float(np.mean(batch[near] != batch[:, None]) / expected)


def _lone_type(method: "Method", X: np.ndarray, y: np.ndarray, batch: np.ndarray, seed: int) -> float:
    """The share of the type's cells in clusters of which it is the majority."""
    kinds, names = pd.Series(y).value_counts().index[:3], np.unique(batch)
    lone = kinds[seed % len(kinds)]
    kept = (y != lone) | (batch == names[seed % len(names)])
    labels, own = method(X[kept], batch[kept], seed)[0], y[kept] == lone
    return float(np.mean(pd.Series(own).groupby(labels).transform("mean")[own] > 0.5))


def _logged(X: np.ndarray) -> np.ndarray:
    totals = X.sum(1, keepdims=True)
    return np.log1p(X / totals * np.median(totals)) if looks_like_counts(X) else X


def _harmony(X: np.ndarray, batch: np.ndarray, seed: int, **options: float) -> np.ndarray:
    """On 50 principal components of the scaled genes, as in scanpy's usual workflow."""
    import harmonypy

    scores = PCA(50, random_state=seed).fit_transform(scale(_logged(X).astype(float)).clip(-10, 10))
    described = pd.DataFrame({"b": batch})
    found = harmonypy.run_harmony(scores, described, "b", verbose=False, random_state=seed, **options)
    return np.asarray(found.Z_corr)


def _read(model: NPDV) -> Found:
    return model.labels_, model.embedding_


def _with_covariates(X: np.ndarray, batch: np.ndarray, seed: int) -> Found:
    likelihood = NegativeBinomialLikelihood() if looks_like_counts(X) else None
    return _read(NPDV(likelihood=likelihood, random_state=seed).fit(X, covariates=batch))


def _harmony_leiden(X: np.ndarray, batch: np.ndarray, seed: int, **options: float) -> Found:
    corrected = _harmony(X, batch, seed, **options)
    return np.asarray(Leiden(metric="cosine").run(corrected, seed).labels), corrected


Method = Callable[[np.ndarray, np.ndarray, int], Found]
METHODS: dict[str, Method] = {
    "NPDV with covariates": _with_covariates,
    "NPDV without": lambda X, batch, seed: _read(NPDV(random_state=seed).fit(_logged(X))),
    "Harmony, then NPDV": lambda X, batch, seed: _read(
        NPDV(standardize=False, random_state=seed).fit(_harmony(X, batch, seed))
    ),
    "Harmony, then Leiden": _harmony_leiden,
    "Harmony (theta 6, sigma 0.3), then Leiden": partial(_harmony_leiden, theta=6, sigma=0.3),
}
