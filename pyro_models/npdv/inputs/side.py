"""What a fit is told about each row besides its cells: its group, and perhaps its class."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from pyro_models.errors import InputError
from pyro_models.npdv.inputs import duplicates

Indices = NDArray[np.intp]
MAX_CLASSES = 500
UNKNOWN = (-1, "-1", "-1.0", "nan")
"""Besides None, NaN and "". NumPy turns -1 and NaN into these words in an array of strings."""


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
        return cls(np.array([numbers.get(value, -1) for value in values], np.intp), list(map(_plain, names)))

    def written(self) -> bytes:
        """The names as JSON, in which one that is no number, text or tuple of those becomes text."""
        return json.dumps(list(map(_for_json, self.names))).encode()

    def checksum(self) -> str:
        """Of the codes, which are all that training sees."""
        return hashlib.sha256(self.codes.astype(np.int64).tobytes()).hexdigest()[:16]


@dataclass(frozen=True, eq=False)
class SideInputs:
    """The arguments `groups` and `known_labels` of `fit`, checked."""

    groups: Categories | None = None
    known_labels: Categories | None = None

    @classmethod
    def of(cls, rows: int, groups: Any, known_labels: Any) -> "SideInputs":
        """Labels of which none is known are as none given."""
        grouped = None if groups is None else Categories.of("groups", groups, rows)
        if grouped and len(grouped.names) < 2:
            raise InputError(f"groups must have at least 2 distinct values, and has {len(grouped.names)}")
        if grouped and len(grouped.names) == np.sum(grouped.codes >= 0):
            raise InputError("every row has a group of its own, so groups says nothing; is it an identifier?")
        known = None if known_labels is None else Categories.of("known_labels", known_labels, rows, UNKNOWN)
        if known and len(known.names) > MAX_CLASSES:
            raise InputError(f"known_labels has {len(known.names):,} classes; the limit is {MAX_CLASSES}")
        return cls(grouped, known if known and known.names else None)

    @property
    def classes(self) -> int:
        return len(self.known_labels.names) if self.known_labels else 0

    def distinct(self, hashes: NDArray[np.int64]) -> tuple[Indices, Indices]:
        """As `duplicates.distinct`, but identical rows with different known labels are different points.

        Their copies with no label are then a point too.
        """
        first, point_of = duplicates.distinct(hashes)
        if self.known_labels is None:
            return first, point_of
        codes = self.known_labels.codes
        disputed = np.bincount(_pairs(point_of, codes)[0], minlength=len(first)) > 1
        return duplicates.distinct(point_of * (self.classes + 1) + (codes + 1) * disputed[point_of])

    def classes_by_point(self, point_of: Indices) -> Indices:
        """Each point's class, or -1."""
        if self.known_labels is None:
            return np.full(point_of.max() + 1, -1)
        return _sole(_pairs(point_of, self.known_labels.codes), point_of.max() + 1)

    def by_point(self, point_of: Indices, device: torch.device) -> dict[str, Any]:
        """The keywords of `Start`."""
        found = {}
        if self.groups:
            pairs = found["memberships"] = _pairs(point_of, self.groups.codes)
            found["groups"] = _sole(pairs, point_of.max() + 1)
        if self.known_labels:
            found["known_labels"] = self.classes_by_point(point_of)
        return {name: torch.from_numpy(array).to(device, torch.long) for name, array in found.items()}

    def checksums(self) -> dict[str, str | None]:
        """What a checkpoint, or another process, must have in common with this fit."""
        return {name: given.checksum() if given else None for name, given in vars(self).items()}

    def arrays(self) -> dict[str, NDArray[Any]]:
        """For saving: the codes, and the names as the bytes of JSON."""
        found: dict[str, NDArray[Any]] = {}
        for name, given in vars(self).items():
            if given:
                written = np.frombuffer(bytearray(given.written()), np.uint8)
                found |= {f"{name}.codes": given.codes, f"{name}.names": written}
        return found

    @classmethod
    def restored(cls, arrays: Mapping[str, NDArray[Any]]) -> "SideInputs":
        found = {}
        for name in {key.partition(".")[0] for key in arrays}:
            codes, names = arrays[f"{name}.codes"], json.loads(arrays[f"{name}.names"].tobytes())
            if not np.array_equal(np.unique(codes[codes != -1]), np.arange(len(names))):
                raise ValueError(f"its {name} do not match their names")
            found[name] = Categories(codes, list(map(_plain, names)))
        return cls(**found)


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


def _plain(value: Any) -> Any:
    """Class 3 is 3 even where a NaN has made the column one of floats. JSON's lists were tuples."""
    if isinstance(value, list | tuple):
        return tuple(map(_plain, value))
    value = value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _for_json(value: Any) -> Any:
    if isinstance(value, tuple):
        return list(map(_for_json, value))
    finite = isinstance(value, float) and np.isfinite(value)
    return value if finite or isinstance(value, str | int | None) else str(value)


def _pairs(point_of: Indices, codes: Indices) -> Indices:
    """(2, M): each distinct pair of a point and a code, in the order of the points."""
    keys = np.unique((point_of * (codes.max() + 1) + codes)[codes >= 0])
    return np.stack(np.divmod(keys, codes.max() + 1))


def _sole(pairs: Indices, count: int) -> Indices:
    """(count,): each point's code if it has just one, and else -1."""
    codes = np.full(count, -1)
    codes[pairs[0]] = pairs[1]
    return np.where(np.bincount(pairs[0], minlength=count) == 1, codes, -1)
