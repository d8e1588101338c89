"""A column of names, such as groups, classes or batches, as numbers."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from torch import Tensor

from pyro_models.errors import InputError

Indices = NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class Categories:
    """Row n has the value `names[codes[n]]`, or none if its code is -1. Names are sorted if they can be."""

    codes: Indices
    names: list[Any]

    @classmethod
    def of(cls, what: str, given: Any, rows: int, absent: tuple[Any, ...] = ()) -> "Categories":
        values = _one_for_each_row(what, given)
        if len(values) != rows:
            raise InputError(f"{what} has {len(values):,} values, for {rows:,} rows")
        try:
            names = [value for value in dict.fromkeys(values) if not _is_missing(value, absent)]
        except TypeError as error:
            raise InputError(f"{what} must have one hashable value for each row: {error}") from None
        try:
            names.sort()
        except TypeError:
            names.sort(key=lambda name: (type(name).__name__, str(name)))
        numbers = {name: number for number, name in enumerate(names)}
        return cls(np.array([numbers.get(value, -1) for value in values], np.intp), list(map(plain, names)))

    def written(self) -> bytes:
        """The names as JSON, in which one that is no number, text or tuple of those becomes text."""
        return json.dumps(list(map(for_json, self.names))).encode()

    def checksum(self) -> str:
        """Of the codes, which are all that training sees."""
        return hashlib.sha256(self.codes.astype(np.int64).tobytes()).hexdigest()[:16]


def plain(value: Any) -> Any:
    """Class 3 is 3 even where a NaN has made the column one of floats. JSON's lists were tuples."""
    if isinstance(value, list | tuple):
        return tuple(map(plain, value))
    value = value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value
    return int(value) if isinstance(value, float) and value.is_integer() else value


def for_json(value: Any) -> Any:
    if isinstance(value, tuple):
        return list(map(for_json, value))
    finite = isinstance(value, float) and np.isfinite(value)
    return value if finite or isinstance(value, str | int | None) else str(value)


def _one_for_each_row(what: str, given: Any) -> list[Any]:
    if isinstance(given, str | bytes | Mapping | set | frozenset) or not np.iterable(given):
        raise InputError(f"{what} must have a value for each row, and not be a {type(given).__name__}")
    if len(shape := getattr(given, "shape", (0,))) == 1:
        return list(given.tolist() if isinstance(given, Tensor) else given)
    if tuple(shape[1:]) != (1,):
        raise InputError(f"{what} must be one column, not of shape {tuple(shape)}")
    return list(given[:, 0].tolist() if isinstance(given, Tensor) else np.asarray(given)[:, 0])


def _is_missing(value: Any, absent: tuple[Any, ...]) -> bool:
    if isinstance(value, str):
        return value.strip() in ("", *absent)
    return value is np.ma.masked or pd.isna(value) is True or (isinstance(value, Real) and value in absent)
