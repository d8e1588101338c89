"""The columns that describe each row to the model without being features: its group, and a known class."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pyro_models.data.dataset import Dataset
from pyro_models.data.readers.labels import read_labels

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
