"""The clusters' shares by a column that the fit did not see.

Each draw takes all the rows' clusters from the posterior, and then each value's shares from
Dirichlet(counts + overall shares): a prior worth one row. So an interval is wide if rows are few or in doubt.
"""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyro_models.data.readers.tables.cells import is_missing
from pyro_models.errors import InputError
from pyro_models.npdv.inputs.encoding import Floats

PERIODS, MOST_PERIODS = ("D", "W", "M", "Q", "Y"), 36
MOST_NUMBERS, DECILES = 24, 10
LARGEST_NUMBER = 2.0**53
"""Longer numbers are ids, which a float would confuse."""
MAX_CELLS = 2**26
"""Draws times values times clusters."""
ISO_DATE = r"\d{4}-\d\d(-\d\d([T ].*)?)?"


def breakdown(
    values: Any,
    period: str | None,
    probabilities: Floats,
    empty: NDArray[np.bool_],
    draws: Iterator[NDArray[np.intp]],
    *,
    level: float,
    n_draws: int,
    rng: np.random.Generator,
) -> pd.DataFrame:
    """The table of `NPDV.clusters_by`, without the names. `draws` are `n_draws` of the rows' clusters."""
    if np.ndim(values) != 1 or len(values) != len(probabilities):
        raise InputError(f"values must be one for each of the {len(probabilities):,} fitted rows")
    codes, found = pd.factorize(binned(pd.Series(list(values)), period)[~empty], sort=True)
    names = [*found, None] if (codes < 0).any() else list(found)
    codes, chances = codes % len(names), probabilities[~empty]
    count, clusters = len(names), chances.shape[1]
    if n_draws * count * clusters > MAX_CELLS:
        raise InputError(f"{count:,} values are too many for {clusters:,} clusters; group them first")

    def counted(labels: NDArray[np.intp]) -> NDArray[np.intp]:
        return np.bincount(codes * clusters + labels, minlength=count * clusters).reshape(count, clusters)

    shares, overall = np.empty((n_draws, count, clusters)), chances.mean(0)
    for share, labels in zip(shares, draws, strict=True):
        gammas = rng.gamma(counted(labels[~empty]) + overall)
        share[:] = gammas / gammas.sum(1, keepdims=True)
    low, high = np.quantile(shares, [(1 - level) / 2, (1 + level) / 2], axis=0)
    table = {
        "value": pd.Series([name for name in names for _ in range(clusters)], dtype=object),
        "cluster": np.tile(np.arange(clusters), count),
        "size": counted(chances.argmax(1)).ravel(),
        "share": shares.mean(0).ravel(),
        "share_low": low.ravel(),
        "share_high": high.ravel(),
    }
    return pd.DataFrame(table)


def binned(values: pd.Series, period: str | None) -> pd.Series:
    """Text counts as numbers or dates if all of it is, but only dates that begin with the year are sure."""
    if period not in (None, *PERIODS):
        raise InputError(f"period must be one of {', '.join(PERIODS)}, not {period!r}")
    values = values.mask(values.astype(object) == "")
    numbers = pd.to_numeric(values.astype(str), errors="coerce")
    numbers = numbers.where(numbers.abs() < LARGEST_NUMBER)
    marks = values.astype(str).map(
        lambda text: is_missing(str(text)) or str(text).lstrip("+-").lower() == "inf"
    )
    # Among names, "NA" may be one. Among numbers or dates it is a gap.
    if (marks | numbers.notna() | values.astype(str).str.fullmatch(ISO_DATE) | values.isna()).all():
        values = values.mask(marks)
    given = values.dropna()
    if len(given) and given.astype(str).str.fullmatch(ISO_DATE).all():
        days = pd.to_datetime(
            values.astype(str).str[:10].mask(values.isna()), format="ISO8601", errors="coerce"
        )
        if len(wrong := given[days[given.index].isna()]):
            raise InputError(f"row {wrong.index[0]} has the date {wrong.iloc[0]}, which does not exist")
        spans = {p: (days.max().to_period(p) - days.min().to_period(p)).n for p in PERIODS}
        return days.dt.to_period(period or next((p for p in PERIODS if spans[p] < MOST_PERIODS), "Y"))
    if period:
        raise InputError("period needs dates that begin with the year, as 2024-03-31 does")
    if numbers.count() < len(given):
        if given.astype(str).str.fullmatch(r"\d\d?[/.-]\d\d?[/.-]\d{2,4}.*").all():
            warnings.warn("day and month may be in either order, so these dates count as names", stacklevel=4)
        return values.astype(str).mask(values.isna())
    if numbers.nunique() > MOST_NUMBERS:
        edges = numbers.quantile(np.linspace(0, 1, DECILES + 1)).to_numpy()
        if edges[0] < edges[1]:
            return pd.qcut(numbers, DECILES, duplicates="drop")
        return pd.cut(numbers, [-np.inf, *np.unique(edges)])  # The least value is common, and stands alone.
    return numbers.convert_dtypes()
