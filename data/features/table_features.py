"""Numeric columns as features, standardised unless they share a unit."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from pyro_models.data.dataset import Matrix
from pyro_models.errors import InputError

WIDE = 50
"""From this many varying columns on, some may be nearly constant although all share a unit."""
WIDE_COUNTS = 500


@dataclass(frozen=True, eq=False)
class TableFeaturizer:
    """(values - offset) / scale, for the columns that the fitted file gave.

    columns: their names, or None for an array without names.
    categories: for columns of categories, the values that each become a column of 0 and 1.
    missing: what the user said stands for an empty cell.
    decimals: the decimal mark of each column whose file showed it. None if the fit did not record them.
    id_column: the column that named the rows.
    layer, use_rep: where in an .h5ad file the values were, if not in X.
    """

    kind: ClassVar[str] = "table"
    columns: list[str] | None
    offset: NDArray[np.float64]
    scale: NDArray[np.float64]
    categories: dict[str, list[str]] = field(default_factory=dict)
    missing: list[str] = field(default_factory=list)
    decimals: dict[str, str] | None = field(default_factory=dict)
    id_column: str | None = None
    layer: str | None = None
    use_rep: str | None = None

    @classmethod
    def unscaled(cls, columns: list[str] | None, width: int) -> "TableFeaturizer":
        return cls(columns, np.zeros(width), np.ones(width))

    @classmethod
    def fit(cls, values: Matrix, columns: list[str] | None) -> "TableFeaturizer":
        """Standardise the columns, unless they seem to share a unit. Sparse matrices always do."""
        if sparse.issparse(values) or share_a_unit(values):
            return cls.unscaled(columns, values.shape[1])
        return cls.standardising(values, columns, np.ones(values.shape[1], bool))

    @classmethod
    def standardising(
        cls, values: NDArray[Any], columns: list[str] | None, where: NDArray[np.bool_]
    ) -> "TableFeaturizer":
        """Mean 0 and variance 1 for the features marked in `where`."""
        varies = where & (_ranges(values) > 0)
        constant = where & ~varies
        offset, scale = np.zeros(len(varies)), np.ones(len(varies))
        offset[varies] = np.nanmean(values[:, varies], axis=0, dtype=np.float64)
        offset[constant] = np.nan_to_num(np.fmax.reduce(values[:, constant], axis=0))
        scale[varies] = np.nanstd(values[:, varies], axis=0, dtype=np.float64)
        return cls(columns, offset, scale)

    @property
    def standardises(self) -> bool:
        return bool(self.offset.any() or (self.scale != 1).any())

    def transform(self, values: Matrix) -> Matrix:
        """Scale a matrix whose columns are the fitted ones, in order."""
        if values.shape[1] != len(self.scale):
            raise InputError(f"expected {len(self.scale):,} columns, as in the fit, not {values.shape[1]:,}")
        if not self.standardises:
            return values
        return ((values.toarray() if sparse.issparse(values) else values) - self.offset) / self.scale

    def inverse_transform(self, features: NDArray[Any]) -> NDArray[Any]:
        """Back in the file's units, rounded so that a value of up to 13 digits comes back as it was."""
        if not self.standardises:
            return features
        digits = 13 - np.ceil(np.log10(abs(self.offset) + self.scale)).astype(int)
        values = features * self.scale + self.offset
        return np.column_stack([column.round(n) + 0.0 for column, n in zip(values.T, digits, strict=True)])

    def state(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        """A config for JSON, and arrays for safetensors."""
        names = ("kind", "columns", "categories", "missing", "decimals", "id_column", "layer", "use_rep")
        return {name: getattr(self, name) for name in names}, {"offset": self.offset, "scale": self.scale}

    @classmethod
    def from_state(cls, config: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> "TableFeaturizer":
        words = dict(config["categories"]), list(config.get("missing", ()))
        reading = (config.get(name) for name in ("decimals", "id_column", "layer", "use_rep"))
        return cls(config["columns"], arrays["offset"], arrays["scale"], *words, *reading)


def share_a_unit(values: NDArray[Any]) -> bool:
    """Whether the columns' relative scale looks meaningful, as that of pixels, genes or coordinates is.

    Under 50 varying columns, the largest standard deviation must be within 3 times the median and 5 times the
    smallest. From 50, the largest range must be within 10 times the lower quartile of the ranges. From 500,
    it is also enough that no value is negative and most are zero, as with counts.
    """
    ranges = _ranges(values)
    varies = ranges > 0
    if not varies.any():
        return True
    if varies.sum() < WIDE:
        spreads = np.nanstd(values[:, varies], axis=0, dtype=np.float64)
        return bool(spreads.max() <= min(3 * np.median(spreads), 5 * spreads.min()))
    # A pixel at the border seldom varies, but has the same range as the others when it does.
    if ranges.max() <= 10 * np.quantile(ranges[varies], 0.25):
        return True
    return bool(varies.sum() >= WIDE_COUNTS and np.nanmin(values) == 0 and np.mean(values == 0) > 0.5)


def describe_numbers(values: Matrix, featurizer: TableFeaturizer) -> list[str]:
    """Notes on the scaling, on missing cells and on constant columns."""
    notes = [
        "The columns differ in scale, so each was standardised."
        if featurizer.standardises
        else "The columns were left on their own scale."
    ]
    if missing := np.isnan(values.data if sparse.issparse(values) else values).sum():
        notes.append(f"Missing cells: {missing:,}.")
    if not sparse.issparse(values) and len(values) > 1 and (constant := np.sum(_ranges(values) == 0)):
        notes.append(f"Constant columns: {constant:,}.")
    return notes


def _ranges(values: NDArray[Any]) -> NDArray[np.float64]:
    """Largest minus smallest value of each column; NaN for one without values."""
    return np.asarray(np.fmax.reduce(values, axis=0) - np.fmin.reduce(values, axis=0), dtype=np.float64)
