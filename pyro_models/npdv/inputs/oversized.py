"""A few columns whose spread is so far above the others' that they alone would decide the distances."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyro_models.data.readers.request import listed

GAP = 5
"""How many times the spread of any other column makes one oversized."""
BINS = 20


def shrinkage(values: NDArray[Any], columns: NDArray[np.intp], spread: NDArray[Any]) -> NDArray[np.float64]:
    """What to divide each of `columns` by: 1, except for an oversized one.

    That gets the others' median spread, unless its values fall into groups, which may be the clusters.
    """
    factors, order = np.ones(len(columns)), np.argsort(-spread)
    largest = spread[order[: len(order) // 4 + 1]]
    if not len(gaps := np.flatnonzero(largest[:-1] > GAP * largest[1:])):
        return factors
    oversized, others = np.split(order, [gaps[-1] + 1])
    grouped = np.array([_has_groups(values[:, column]) for column in columns[oversized]])
    factors[oversized[~grouped]] = spread[oversized[~grouped]] / np.median(spread[others])
    for which, outcome in (
        (oversized[~grouped], "were scaled down to them; drop any that are ids"),
        (oversized[grouped], "will decide the clusters; standardize=True evens them out"),
    ):
        if len(which):
            warnings.warn(
                f"the columns {listed(sorted(columns[which]))} (counted from 0) have over {GAP} times the "
                f"spread of all others, and {outcome}. standardize=False leaves them without a warning",
                stacklevel=7,
            )
    return factors


def _has_groups(column: NDArray[Any]) -> bool:
    """Whether the bulk of the values has a gap, or the spread is due to a few that lie far from it."""
    known = column[~np.isnan(column)]
    low, high = np.quantile(known, [0.1, 0.9])
    counts = np.histogram(known, BINS, (low, high))[0] if high - low > known.std() else np.zeros(BINS)
    return bool(np.convolve(counts, np.ones(3), "valid").min() <= 0.01 * counts.sum())
