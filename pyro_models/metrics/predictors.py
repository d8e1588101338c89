"""Disentanglement by predicting the factors: DCI (Eastwood and Williams 2018), SAP (Kumar et al. 2018)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import entropy
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.svm import LinearSVC

from pyro_models.metrics.codes import Floats, labelled, mean_gap, split


class DCI(NamedTuple):
    disentanglement: float
    """Each latent matters to one factor. This is the figure that papers call DCI."""
    completeness: float
    """Each factor depends on one latent."""
    informativeness: float
    """Test accuracy, averaged over factors."""
    importance: Floats
    """(d, k): how much each latent matters to each factor's classifier."""


def dci(
    codes: ArrayLike,
    factors: ArrayLike,
    *,
    n_train: int = 10_000,
    n_test: int = 5_000,
    stages: int = 100,
    seed: int = 0,
) -> DCI:
    """Disentanglement, completeness and informativeness (Eastwood and Williams 2018), by boosted trees.

    The defaults are the published protocol, and take minutes.

    Args:
        codes: (N, d) latent codes, with N > d.
        factors: (N, k) the class of each ground-truth factor.
        n_train: Rows to train on. With too few rows, both parts shrink in proportion.
        n_test: Other rows to test on.
        stages: Boosting stages for each factor's classifier.
        seed: Seeds the random draws.

    Returns:
        A named tuple of the three scores, and `importance`, (d, k).
    """
    train, test = split(labelled(codes, factors), n_train, n_test, seed)
    importances, accuracies = [], []
    for known, held_out in zip(train.factors.T, test.factors.T, strict=True):
        trees = GradientBoostingClassifier(n_estimators=stages, random_state=seed).fit(train.codes, known)
        importances.append(np.abs(trees.feature_importances_))
        accuracies.append(trees.score(test.codes, held_out))
    importance = np.nan_to_num(np.stack(importances, axis=1))
    return DCI(_purity(importance), _purity(importance.T), float(np.mean(accuracies)), importance)


QUICK_TRAIN, QUICK_TEST, QUICK_STAGES = 2_000, 1_000, 5


def quick_dci(codes: ArrayLike, factors: ArrayLike, *, seed: int = 0) -> DCI:
    """DCI from fewer points and stages, for watching a run. Not comparable with published figures."""
    return dci(codes, factors, n_train=QUICK_TRAIN, n_test=QUICK_TEST, stages=QUICK_STAGES, seed=seed)


def sap(
    codes: ArrayLike, factors: ArrayLike, *, n_train: int = 10_000, n_test: int = 5_000, seed: int = 0
) -> float:
    """The gap in test accuracy between the two latents that best predict a factor alone.

    The classifier is linear and heavily regularised, so even a perfect code scores far below 1.

    Args:
        codes: (N, d) latent codes, with N > d.
        factors: (N, k) the class of each ground-truth factor.
        n_train: Rows to train on. With too few rows, both parts shrink in proportion.
        n_test: Other rows to test on.
        seed: Seeds the random draws.
    """
    train, test = split(labelled(codes, factors), n_train, n_test, seed)
    accuracy = np.empty((train.codes.shape[1], train.factors.shape[1]))
    for j, k in np.ndindex(accuracy.shape):
        classifier = LinearSVC(C=0.01, class_weight="balanced", random_state=seed)
        classifier.fit(train.codes[:, [j]], train.factors[:, k])
        accuracy[j, k] = classifier.score(test.codes[:, [j]], test.factors[:, k])
    return mean_gap(accuracy)


def _purity(rows: Floats) -> float:
    """One minus the entropy of each normalised row, weighted by the row's share of the total."""
    rows = rows[rows.any(axis=1)]
    if not len(rows) or rows.shape[1] == 1:
        return float(len(rows) > 0)
    return float(np.average(1 - entropy(rows, base=rows.shape[1], axis=1), weights=rows.sum(axis=1)))
