"""Labels and identifiers as readable names."""

import re
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from pyro_models.data.readers.decoding import clean_text
from pyro_models.data.readers.request import listed, name_key
from pyro_models.data.readers.tables.cells import is_missing
from pyro_models.errors import InputError

MAX_LABEL_LENGTH = 200
_WHOLE = re.compile(r"(-?\d+)[.,]0{1,2}")


def as_name(value: object) -> str:
    """Class 3 is "3" even where a missing cell has made the column one of floats."""
    text = clean_text(value.decode(errors="replace") if isinstance(value, bytes) else str(value))
    return whole[1] if (whole := _WHOLE.fullmatch(text)) else text


def read_labels(column: str, values: Iterable[object]) -> tuple[NDArray[np.str_], list[str]]:
    """The labels, "" where one is missing, and notes on them."""
    names = [as_name(value) for value in values]
    if max(map(len, names)) > MAX_LABEL_LENGTH:
        raise InputError(f"{column!r} holds texts of over {MAX_LABEL_LENGTH} characters, not labels")
    # As a label, "none" or "nil" is more often a class than a gap.
    labels = np.array(["" if is_missing(x) and x.lower() not in ("none", "nil") else x for x in names])
    classes = sorted(set(labels.tolist()) - {""})
    notes = [f"Labels, for scoring only: {column}, with {len(classes):,} classes."]
    if missing := np.sum(labels == ""):
        notes.append(f"Rows without a label: {missing:,}.")
    spellings: dict[str, list[str]] = {}
    for name in classes:
        spellings.setdefault(name_key(name).rstrip("."), []).append(name)
    if alike := [" and ".join(map(repr, group)) for group in spellings.values() if len(group) > 1]:
        notes.append(f"These labels differ only in spelling, yet count as different: {listed(alike, 3)}.")
    return labels, notes
