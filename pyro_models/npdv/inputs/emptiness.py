"""Which rows are empty, and so no evidence for any cluster."""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils.extmath import row_norms

from pyro_models.data.dataset import Matrix

UNIT_TOLERANCE = 0.01
"""Wide enough for vectors that were stored in half precision."""


class Emptiness(IntEnum):
    """What makes a row empty. Saved models hold the number."""

    COUNTED = 0
    """Only missing cells; but such rows count in the clusters, as in the first release."""
    MISSING = 1
    """Only missing cells."""
    ZEROS = 2
    """Those, or only zeros: the other rows are directions, like the features of texts, and zero is none."""

    @classmethod
    def of(cls, values: Matrix) -> "Emptiness":
        """Rows of 0 and 1 are no directions: in a dummy coding, zeros are the first category."""
        lengths = _lengths(values)
        if not np.all((lengths == 0) | np.isnan(lengths) | (abs(lengths - 1) < UNIT_TOLERANCE)):
            return cls.MISSING
        cells = abs(values.data if sparse.issparse(values) else values[lengths > 0])
        return cls.ZEROS if np.any((cells > 0) & (cells < 1 - UNIT_TOLERANCE)) else cls.MISSING

    def rows(self, values: Matrix) -> NDArray[np.bool_]:
        """(N,): True for each empty row."""
        empty = np.zeros(values.shape[0], bool) if sparse.issparse(values) else np.isnan(values).all(1)
        return np.asarray(empty | (_lengths(values) == 0) if self is Emptiness.ZEROS else empty)

    def described(self, count: int) -> str:
        if self is Emptiness.ZEROS:
            return f"{count} rows are empty (all zero or missing, where the others have length 1)"
        return f"{count} rows have only missing cells"


def _lengths(values: Matrix) -> NDArray[np.float64]:
    return np.asarray(row_norms(values if values.dtype in (np.float32, np.float64) else values.astype(float)))
