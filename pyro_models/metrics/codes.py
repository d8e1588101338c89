"""The input of every disentanglement score: codes (N, d) and the true factors (N, k)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pyro_models.errors import InputError

Floats = NDArray[np.float64]
Classes = NDArray[np.int64]


class Labelled(NamedTuple):
    codes: Floats
    factors: Classes


def labelled(codes: ArrayLike, factors: ArrayLike) -> Labelled:
    """Check the shapes, number each factor's classes from 0, and drop factors that never change."""
    codes, factors = np.asarray(codes, dtype=float), np.asarray(factors)
    if codes.ndim != 2 or factors.ndim != 2 or len(codes) != len(factors) or len(codes) <= codes.shape[1]:
        raise InputError(
            "expected codes of shape (N, d) and factors of shape (N, k), one row per example and N > d; "
            f"got shapes {codes.shape} and {factors.shape}"
        )
    if not np.isfinite(codes).all():
        raise InputError(f"the code in row {np.argwhere(~np.isfinite(codes))[0, 0]} is not finite")
    columns = [np.unique(column, return_inverse=True)[1] for column in factors.T]
    for k, column in enumerate(columns):
        if column.max() + 1 > max(2, len(column) / 2):
            raise InputError(
                f"factor {k} takes {column.max() + 1} values in {len(column)} rows; "
                "factors must be classes, so bin a continuous one"
            )
    if not (varying := [column for column in columns if column.any()]):
        raise InputError("no factor takes more than one value")
    return Labelled(codes, np.stack(varying, axis=1))


def split(data: Labelled, n_train: int, n_test: int, seed: int) -> tuple[Labelled, Labelled]:
    """Disjoint random rows for training and testing; fewer, in proportion, if there are too few."""
    rows = np.random.default_rng(seed).permutation(len(data.codes))[: n_train + n_test]
    train, test = np.split(rows, [len(rows) * n_train // (n_train + n_test)])
    return Labelled(data.codes[train], data.factors[train]), Labelled(data.codes[test], data.factors[test])


def mean_gap(scores: Floats) -> float:
    """The best latent's score minus the second best's, averaged over factors. `scores` is (d, k)."""
    if len(scores) < 2:
        raise InputError("a gap between the two best latents needs at least two latents")
    ranked = np.sort(scores, axis=0)
    return float(np.mean(ranked[-1] - ranked[-2]))
