"""Disentanglement by mutual information: MIG (Chen et al. 2018) and InfoMEC (Hsu et al. 2023)."""

import warnings
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import entropy
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_selection import mutual_info_classif
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, mutual_info_score
from sklearn.preprocessing import StandardScaler

from pyro_models.metrics.codes import Classes, Floats, labelled, mean_gap


def information_matrix(codes: ArrayLike, factors: ArrayLike, bins: int = 20) -> Floats:
    """I(latent; factor) / H(factor), shape (d, k), with each latent cut into equal bins over its range."""
    codes, factors = labelled(codes, factors)
    binned = [np.digitize(code, np.histogram_bin_edges(code, bins)[:-1]) for code in codes.T]
    information = np.array([[mutual_info_score(factor, code) for factor in factors.T] for code in binned])
    return np.asarray(information / _entropies(factors))


def mig(codes: ArrayLike, factors: ArrayLike) -> float:
    """The mutual information gap between each factor's two most informative latents (Chen et al. 2018).

    Args:
        codes: (N, d) latent codes, with N > d.
        factors: (N, k) the class of each ground-truth factor.
    """
    return mean_gap(information_matrix(codes, factors))


class InfoMEC(NamedTuple):
    modularity: float
    """Each latent carries information about one factor."""
    explicitness: float
    """The factors can be read off the codes linearly."""
    compactness: float
    """Each factor's information lies in one latent."""


def infomec(codes: ArrayLike, factors: ArrayLike, *, seed: int = 0) -> InfoMEC:
    """InfoMEC's `modularity`, `explicitness` and `compactness` (Hsu et al. 2023), each in [0, 1].

    Latents whose range is under a twentieth of the largest count as inactive.

    Args:
        codes: (N, d) latent codes, with N > d.
        factors: (N, k) the class of each ground-truth factor.
        seed: Seeds the random draws.
    """
    codes, factors = labelled(codes, factors)
    ranges = np.ptp(codes, axis=0)
    if not (active := ranges > ranges.max() / 20).any():
        return InfoMEC(0.0, 0.0, 0.0)
    information = [
        mutual_info_classif(codes[:, active], f, n_neighbors=10, random_state=seed) for f in factors.T
    ]
    normalised = np.array(information) / _entropies(factors)[:, None]  # (k, active latents)
    standardised = StandardScaler().fit_transform(codes)
    explicitness = np.mean([_explicitness(standardised, factor) for factor in factors.T])
    return InfoMEC(_concentration(normalised.T), float(explicitness), _concentration(normalised))


def _entropies(factors: Classes) -> Floats:
    return np.array([entropy(np.bincount(factor)) for factor in factors.T])


def _concentration(rows: Floats) -> float:
    """The mean of max / sum over rows, moved from [1 / n, 1] to [0, 1]. A row of zeros counts as even."""
    n, totals = rows.shape[1], rows.sum(axis=1)
    if n == 1:
        return float(np.mean(totals > 0))
    shares = np.divide(rows.max(axis=1), totals, out=np.full(len(rows), 1 / n), where=totals > 0)
    return float((shares.mean() - 1 / n) / (1 - 1 / n))


def _explicitness(codes: Floats, factor: Classes) -> float:
    """The relative drop in log loss from a balanced guess to an unpenalised logistic regression."""
    with warnings.catch_warnings():
        # With no penalty, separable classes have no finite optimum; the protocol stops at 100 iterations.
        warnings.simplefilter("ignore", ConvergenceWarning)
        regression = LogisticRegression(C=np.inf, class_weight="balanced").fit(codes, factor)
    loss = log_loss(factor, regression.predict_proba(codes))
    return max(0.0, float(1 - loss / np.log(factor.max() + 1)))
