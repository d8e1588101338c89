"""The input's other columns as the page colours and filters by them, and the clusters' shares by each."""

import warnings
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from pyro_models.data.dataset import Dataset
from pyro_models.errors import InputError
from pyro_models.npdv import NPDV
from pyro_models.npdv.curation.breakdown import binned, breakdown
from pyro_models.npdv.posterior.clusters import CREDIBLE
from pyro_models.reports.npdv.findings import coded_labels

MOST_VALUES, MOST_CHARTED, LONGEST_NAME = 1000, 60, 200
MAX_CELLS = 2_000_000
DRAWS, DRAW_CELLS = 200, 2**24
"""The shares of all the charted columns come from the same draws, of at most this many rows in all."""


def columns(data: Dataset, model: NPDV) -> list[dict[str, Any]]:
    """Each has its values' `names`, the rows' `codes`, and whether those are `ordered`; dates, `times`."""
    given = {"label": data.labels, "group": data.groups, "known": data.known_labels}
    found = [
        {"name": name, **_coded(cells, named=True)} for name, cells in given.items() if cells is not None
    ]
    if data.labels is not None:
        found[0] |= coded_labels(data.labels)
    others = list(data.other_columns.items())[: MAX_CELLS // len(data)]
    found += [{"name": name, **_coded(cells)} for name, cells in others]
    charted = [column for column in found if 1 < len(column["names"]) <= MOST_CHARTED]
    if charted and model.n_clusters_ > 1:
        rng, count = np.random.default_rng(0), int(np.clip(DRAW_CELLS // len(data), 40, DRAWS))
        fitted, point_of = model.pool_.named_partitions().as_fitted(), model.fitted_.point_of
        tens = (fitted.sample_points(10, rng).astype(np.int16)[:, point_of] for _ in range(count // 10))
        draws = np.concatenate(list(tens))
        for column in charted:
            column["shares"] = _shares(model, column, draws, rng)
    return found


def _coded(cells: Any, *, named: bool = False) -> dict[str, Any]:
    """`named` cells are names, even if they look like numbers."""
    given = pd.Series(list(cells), dtype=object)
    values = given.mask(given == "")
    # A date that does not exist makes the cells names too.
    with suppress(InputError), warnings.catch_warnings(action="ignore"):
        values = values if named else binned(values, None)
    codes, found = pd.factorize(values, sort=True)
    ordered, names = (
        not all(isinstance(value, str) for value in found),
        [str(v)[:LONGEST_NAME] for v in found],
    )
    if len(found) and isinstance(found[0], pd.Interval):
        bins = pd.to_numeric(given[codes >= 0]).groupby(codes[codes >= 0])
        ends = zip(given[bins.idxmin()], given[bins.idxmax()], strict=True)
        names = [low if low == high else f"{low} to {high}" for low, high in ends]
    if len(names) > MOST_VALUES:
        kept = np.sort(np.argsort(-np.bincount(codes[codes >= 0]), kind="stable")[:MOST_VALUES])
        places = np.where(np.isin(codes, kept), np.searchsorted(kept, codes), MOST_VALUES)
        codes, names = np.where(codes < 0, -1, places), [*(names[k] for k in kept), "(other values)"]
    names += [""] * bool((codes < 0).any())
    timed = len(found) > 0 and isinstance(found[0], pd.Period)
    times = [period.ordinal for period in found] if timed and len(found) <= MOST_VALUES else None
    return {"names": names, "codes": codes % len(names), "ordered": ordered, "times": times}


def _shares(model: NPDV, column: dict[str, Any], draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(3, values, clusters): each share and the ends of its interval, or NaN for a value of empty rows."""
    values, labels = [f"value {code:04}" for code in column["codes"]], (draw.astype(int) for draw in draws)
    chances, empty = model.cluster_probabilities_, model.empty_
    table = breakdown(values, None, chances, empty, labels, level=CREDIBLE, n_draws=len(draws), rng=rng)
    shares = np.full((3, len(column["names"]), model.n_clusters_), np.nan)
    codes = table["value"].str.removeprefix("value ").astype(int)
    shares[:, codes, table["cluster"]] = table[["share", "share_low", "share_high"]].to_numpy().T
    return shares
