"""The columns that describe each row without being features: its group, batch, class and the rest."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pyro_models.data.dataset import Dataset
from pyro_models.data.readers.labels import read_labels
from pyro_models.data.readers.request import listed

MAX_OTHERS = 100
Cells = tuple[str, Iterable[object]]
"""A column's name in the file, and its values."""


def with_side_columns(data: Dataset, columns: Mapping[str, Cells]) -> Dataset:
    """`columns` is keyed as `Request.side_columns`, by the field of `Dataset` that each fills."""
    found: dict[str, Any] = {}
    notes = list(data.notes)
    for field, (column, cells) in columns.items():
        values = read_labels(column, cells)[0]
        if field == "known_labels":
            values[values == "-1"] = ""
        count, given = len(set(values.tolist()) - {""}), np.count_nonzero(values != "")
        title, unit = ("Groups", "groups") if field == "groups" else ("Known labels", "classes")
        notes.append(f"{title}: {column}, with {count:,} {unit} for {given:,} of the {len(values):,} rows.")
        found[field] = values
    return replace(data, notes=notes, **found)


def with_covariates(data: Dataset, columns: Mapping[str, Iterable[object]]) -> Dataset:
    notes = [f"Covariates: {listed(list(columns))}."] if columns else []
    covariates = {name: list(cells) for name, cells in columns.items()}
    return replace(data, covariates=covariates, notes=[*data.notes, *notes])


def with_other_columns(data: Dataset, names: Sequence[str], cells: Callable[[str], Any]) -> Dataset:
    """`data` with the columns that are not mapped, so that the results can show them."""
    notes = [f"Only the first {MAX_OTHERS} unused columns reach the results."] if names[MAX_OTHERS:] else []
    others = {name: cells(name) for name in names[:MAX_OTHERS]}
    return replace(data, other_columns=others, notes=[*data.notes, *notes])
