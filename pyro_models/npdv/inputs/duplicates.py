"""Hashes of rows, which find duplicates in a fit and recognise fitted rows afterwards."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from pyro_models.data.dataset import Matrix
from pyro_models.npdv.inputs.validation import blocks


def fingerprints(values: Matrix) -> NDArray[np.int64]:
    """A 64-bit hash of each row, the same whether it comes dense or sparse. Saved models depend on it."""
    keys = _mix(np.arange(1, values.shape[1] + 1, dtype=np.uint64)) | np.uint64(1)
    if sparse.issparse(values):
        running = np.zeros(values.nnz + 1, dtype=np.uint64)
        np.cumsum(_mix(_mix(_bits(values.data)) * keys[values.indices]), out=running[1:])
        return np.asarray(np.diff(running[values.indptr]).view(np.int64))
    sums = [_mix(_mix(_bits(values[rows])) * keys).sum(1) for rows in blocks(values)]
    return np.asarray(np.concatenate(sums)).view(np.int64)


def distinct(hashes: NDArray[np.int64]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The index of each distinct row's first copy, in order; and each row's position in that list."""
    _, first, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    return np.sort(first), np.argsort(np.argsort(first))[inverse]


def _bits(values: NDArray[Any]) -> NDArray[np.uint64]:
    """One pattern for all NaNs, and zero for both zeros."""
    return np.ascontiguousarray(np.where(np.isnan(values), np.nan, values.astype(np.float64) + 0.0)).view(
        np.uint64
    )


def _mix(bits: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64's finaliser, which leaves zero at zero."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))
