"""Disentanglement by holding one factor fixed: the BetaVAE (Higgins et al. 2017) and FactorVAE scores.

Examples are drawn from the given rows with replacement. Given a whole factor grid, that is the
published protocol; given a sample of it, an estimate.
"""

import warnings
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from pyro_models.metrics.codes import Classes, labelled

GROUP_SIZE = 64
"""The examples behind a FactorVAE vote, and the pairs behind a BetaVAE point."""


def beta_vae_score(
    codes: ArrayLike, factors: ArrayLike, *, n_train: int = 10_000, n_test: int = 5_000, seed: int = 0
) -> float:
    """The accuracy of a linear classifier of the fixed factor, from mean absolute code differences.

    Args:
        codes: (N, d) latent codes, with N > d.
        factors: (N, k) the class of each ground-truth factor.
        n_train: Groups of 64 pairs to train the classifier on.
        n_test: Groups to test it on.
        seed: Seeds the random draws.
    """
    codes, factors = labelled(codes, factors)
    if factors.shape[1] == 1:
        return 1.0
    rng = np.random.default_rng(seed)
    fixed = rng.integers(factors.shape[1], size=n_train + n_test)
    points = np.empty((len(fixed), codes.shape[1]))
    for k, piece in _pieces(fixed):
        first = rng.integers(len(codes), size=(len(piece), GROUP_SIZE))
        second = rows_like(first, factors[:, k], rng)
        points[piece] = np.abs(codes[first] - codes[second]).mean(axis=1)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # the protocol is the default classifier
        classifier = LogisticRegression().fit(points[:n_train], fixed[:n_train])
    return float(classifier.score(points[n_train:], fixed[n_train:]))


def factor_vae_score(
    codes: ArrayLike, factors: ArrayLike, *, n_train: int = 10_000, n_test: int = 5_000, seed: int = 0
) -> float:
    """The accuracy with which the latent of least variance predicts the fixed factor (Kim and Mnih 2018).

    Latents with a standard deviation under 0.05 take no part; with none left the score is 0.

    Args:
        codes: (N, d) latent codes, with N > d.
        factors: (N, k) the class of each ground-truth factor.
        n_train: Groups of 64 examples to train the classifier on.
        n_test: Groups to test it on.
        seed: Seeds the random draws.
    """
    codes, factors = labelled(codes, factors)
    spread = codes.std(axis=0, ddof=1)
    if not (active := spread >= 0.05).any():
        return 0.0
    codes = codes[:, active] / spread[active]
    rng = np.random.default_rng(seed)
    fixed = rng.integers(factors.shape[1], size=n_train + n_test)
    least_varying = np.empty_like(fixed)
    for k, piece in _pieces(fixed):
        firsts = rng.integers(len(codes), size=(len(piece), 1)).repeat(GROUP_SIZE, axis=1)
        least_varying[piece] = codes[rows_like(firsts, factors[:, k], rng)].var(axis=1).argmin(axis=1)
    votes = np.zeros((codes.shape[1], factors.shape[1]))
    np.add.at(votes, (least_varying[:n_train], fixed[:n_train]), 1)
    return float(np.mean(votes.argmax(axis=1)[least_varying[n_train:]] == fixed[n_train:]))


def rows_like(rows: Classes, factor: Classes, rng: np.random.Generator) -> Classes:
    """For each of `rows`, a uniformly drawn row with the same class of `factor`."""
    counts = np.bincount(factor)
    starts, classes = np.cumsum(counts) - counts, factor[rows]
    return np.argsort(factor, kind="stable")[starts[classes] + rng.integers(counts[classes])]


def _pieces(fixed: Classes) -> Iterator[tuple[int, Classes]]:
    """Each factor with the points that fix it."""
    return ((k, np.flatnonzero(fixed == k)) for k in np.unique(fixed))
