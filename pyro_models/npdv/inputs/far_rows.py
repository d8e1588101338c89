"""Rows so far out that they alone would set the data's centre, scale and principal components."""

import warnings

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils.extmath import row_norms

from pyro_models.data.dataset import Matrix
from pyro_models.npdv.inputs.validation import blocks

FAR = 30
KEPT_AT = 5
"""Both are multiples of the distance from the centre within which nine rows in ten lie."""
FEW_ROWS, FEW_SHARE = 5, 0.02
"""More far rows than these are a group of their own, and stay where they are."""
SAMPLE_CELLS = 2**20


def shrink_outliers(values: Matrix) -> tuple[Matrix, NDArray[np.intp]]:
    """`values` with the extreme cells of each far row moved towards the centre; and those rows' numbers.

    The centre is the columns' median, or the origin for a sparse matrix.
    """
    if sparse.issparse(values):
        distances = row_norms(values.astype(np.float64))
    else:
        sample = values[:: min(-(-values.size // SAMPLE_CELLS), max(1, len(values) // 50))]
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # A column with no value.
            centre = (np.nanmedian if np.isnan(sample).any() else np.median)(sample, 0).astype(np.float64)
        distances = np.concatenate(
            [row_norms(np.nan_to_num(values[rows] - centre)) for rows in blocks(values)]
        )
    usual = np.quantile(distances, 0.9, method="lower")
    far = np.flatnonzero((distances > FAR * usual) & np.isfinite(distances) & (usual > 0))
    if not 0 < len(far) <= max(FEW_ROWS, FEW_SHARE * len(distances)):
        return values, far[:0]
    limit, factors = KEPT_AT * usual, np.ones(len(distances))
    factors[far] = limit / distances[far]
    if sparse.issparse(values):
        moved = values.copy()
        moved.data *= np.where(abs(moved.data) > limit, np.repeat(factors, np.diff(moved.indptr)), 1)
        return moved, far
    moved, gaps = np.array(values), values[far] - centre
    moved[far] = np.where(abs(gaps) > limit, centre + factors[far, None] * gaps, values[far])
    return moved, far


def warn_of(rows: NDArray[np.intp]) -> None:
    listed = ", ".join(map(str, rows[:5])) + (", ..." if len(rows) > 5 else "")
    warnings.warn(
        f"{len(rows):,} rows lie over {FAR} times as far out as the others, and were drawn in for the fit: "
        f"{listed} (counted from 0). If they hold a code for a missing value, use NaN",
        stacklevel=6,
    )
