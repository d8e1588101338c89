"""What a fit is told about each row besides its cells: its group, its covariates, and perhaps its class."""

import json
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from pyro_models.errors import InputError
from pyro_models.npdv.inputs import duplicates
from pyro_models.npdv.inputs.side.categories import Categories, plain
from pyro_models.npdv.inputs.side.covariates import Covariates

Indices = NDArray[np.intp]
MAX_CLASSES = 500
UNKNOWN = (-1, "-1", "-1.0", "nan")
"""Besides None, NaN and "". NumPy turns -1 and NaN into these words in an array of strings."""


@dataclass(frozen=True, eq=False)
class SideInputs:
    """The arguments `groups`, `known_labels` and `covariates` of `fit`, checked."""

    groups: Categories | None = None
    known_labels: Categories | None = None
    covariates: Covariates | None = None

    @classmethod
    def of(cls, rows: int, groups: Any, known_labels: Any, covariates: Any = None) -> "SideInputs":
        """Labels of which none is known are as none given."""
        grouped = None if groups is None else Categories.of("groups", groups, rows)
        if grouped and len(grouped.names) < 2:
            raise InputError(f"groups must have at least 2 distinct values, and has {len(grouped.names)}")
        if grouped and len(grouped.names) == np.sum(grouped.codes >= 0):
            raise InputError("every row has a group of its own, so groups says nothing; is it an identifier?")
        known = None if known_labels is None else Categories.of("known_labels", known_labels, rows, UNKNOWN)
        if known and len(known.names) > MAX_CLASSES:
            raise InputError(f"known_labels has {len(known.names):,} classes; the limit is {MAX_CLASSES}")
        nuisance = None if covariates is None else Covariates.of(covariates, rows)
        return cls(grouped, known if known and known.names else None, nuisance)

    def without_labels_of(self, empty: NDArray[np.bool_]) -> "SideInputs":
        """An empty row lies nowhere, so its label would pull an arbitrary cluster into its class."""
        if not (known := self.known_labels) or not (count := np.sum(empty & (known.codes >= 0))):
            return self
        warnings.warn(f"the known labels of {count} empty rows are not used", stacklevel=6)
        names = [None if code < 0 else known.names[code] for code in np.where(empty, -1, known.codes)]
        known = Categories.of("known_labels", names, len(names))
        return replace(self, known_labels=known if known.names else None)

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
        tensors = {name: torch.from_numpy(array).to(device, torch.long) for name, array in found.items()}
        if self.covariates:
            design = self.covariates.take(np.unique(point_of, return_index=True)[1]).design()
            tensors["covariates"] = torch.from_numpy(design).to(device, torch.float32)
        return tensors

    def checksums(self) -> dict[str, str | None]:
        """What a checkpoint, or another process, must have in common with this fit."""
        return {name: given.checksum() if given else None for name, given in vars(self).items()}

    def arrays(self) -> dict[str, NDArray[Any]]:
        """For saving: the codes, and the names as the bytes of JSON."""
        found: dict[str, NDArray[Any]] = {}
        for name, given in vars(self).items():
            if isinstance(given, Covariates):
                found |= {f"{name}.{key}": array for key, array in given.arrays().items()}
            elif given:
                written = np.frombuffer(bytearray(given.written()), np.uint8)
                found |= {f"{name}.codes": given.codes, f"{name}.names": written}
        return found

    @classmethod
    def restored(cls, arrays: Mapping[str, NDArray[Any]]) -> "SideInputs":
        found: dict[str, Any] = {}
        if "covariates.table" in arrays:
            found["covariates"] = Covariates.restored(
                arrays["covariates.table"], arrays["covariates.variables"]
            )
        for name in {key.partition(".")[0] for key in arrays} - found.keys():
            codes, names = arrays[f"{name}.codes"], json.loads(arrays[f"{name}.names"].tobytes())
            if not np.array_equal(np.unique(codes[codes != -1]), np.arange(len(names))):
                raise ValueError(f"its {name} do not match their names")
            found[name] = Categories(codes, list(map(plain, names)))
        return cls(**found)


def _pairs(point_of: Indices, codes: Indices) -> Indices:
    """(2, M): each distinct pair of a point and a code, in the order of the points."""
    keys = np.unique((point_of * (codes.max() + 1) + codes)[codes >= 0])
    return np.stack(np.divmod(keys, codes.max() + 1))


def _sole(pairs: Indices, count: int) -> Indices:
    """(count,): each point's code if it has just one, and else -1."""
    codes = np.full(count, -1)
    codes[pairs[0]] = pairs[1]
    return np.where(np.bincount(pairs[0], minlength=count) == 1, codes, -1)
