"""From the user's columns to the model's features, and back."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import gen_batches
from sklearn.utils.extmath import randomized_svd, row_norms
from sklearn.utils.sparsefuncs import mean_variance_axis

from pyro_models.data.dataset import Matrix
from pyro_models.data.features.table_features import share_a_unit
from pyro_models.errors import InputError
from pyro_models.npdv.inputs.oversized import shrinkage
from pyro_models.npdv.inputs.validation import BLOCK_CELLS, blocks

WIDE = 2048
"""With more varying columns than this, and no missing cell, the model sees principal components."""
RANKS = (128, 512)
BASIS_CELLS = 2**23
RIDGE = 0.01
Floats = NDArray[np.floating[Any]]


@dataclass(frozen=True, eq=False)
class Encoding:
    """features = (values - offset)[:, columns] / scale, times `basis` if that has any columns.

    `columns` are those that vary. The features have a mean variance of 1.
    """

    offset: Floats
    columns: NDArray[np.intp]
    scale: Floats
    basis: Floats
    leftover: Floats
    """The variance per direction that `basis` leaves out, in the features' unit; a scalar."""

    @classmethod
    def fit(cls, values: Matrix, standardize: bool | Literal["auto"], *, shrink: bool = True) -> "Encoding":
        """shrink: whether "auto" may scale down oversized columns, as the first release did not."""
        offset, spread, missing = column_moments(values)
        columns = np.flatnonzero(spread > 0)
        if not len(columns):
            raise InputError("the data is constant: its rows differ only in which cells are missing")
        spread = spread[columns]
        factors = np.ones(len(columns))
        if standardize == "auto":
            standardize = not sparse.issparse(values) and _mixed_units(values, spread)
            if shrink and not standardize and not sparse.issparse(values):
                factors = shrinkage(values, columns, spread)
        spread = spread / factors
        largest = spread.max()
        scale = spread if standardize else factors * largest * np.sqrt(np.mean((spread / largest) ** 2))
        plain = cls(offset, columns, scale, np.empty((len(columns), 0), np.float32), np.array(0.0))
        if len(columns) <= WIDE or missing:
            return plain

        rank = min(values.shape[0], int(np.clip(BASIS_CELLS // len(columns), *RANKS)))
        # Centring would fill a sparse matrix. Without it the mean takes up one of the directions.
        scaled = plain._scaled(values) if sparse.issparse(values) else plain.encode(values)
        basis = np.ascontiguousarray(
            randomized_svd(scaled.astype(np.float32), rank, n_iter=4, random_state=0)[2].T
        )
        kept = (scaled @ basis).var(0, dtype=np.float64).sum()
        leftover = max(len(columns) - kept, 0.01 * len(columns)) / (len(columns) - rank)
        return cls(offset, columns, scale * np.sqrt(kept / rank), basis, np.array(leftover * rank / kept))

    def encode(self, values: Matrix, dtype: type[np.floating[Any]] = np.float32) -> Floats:
        """(N, D) features, with NaN for a missing cell."""
        width = self.basis.shape[1] or len(self.columns)
        features = np.empty((values.shape[0], width), dtype)
        for rows in (
            blocks(values)
            if self.basis.size or not sparse.issparse(values)
            else gen_batches(len(features), max(1, BLOCK_CELLS // width))
        ):
            features[rows] = self._encode(values[rows])
        return features

    def decode(self, features: Floats) -> Floats:
        return self.widen(
            (features @ self.basis.T if self.basis.size else features) * self.scale
            + self.offset[self.columns]
        )

    def centred(self, values: Matrix) -> Floats:
        """The varying columns, centred and scaled, but not yet turned into principal components."""
        return (self.narrow(values) - self.offset[self.columns]) / self.scale

    def narrow(self, values: Matrix) -> Floats:
        """The varying columns as they are, dense."""
        chosen = values[:, self.columns]
        return np.array(chosen.toarray() if sparse.issparse(chosen) else chosen)

    def widen(self, varying: Floats) -> Floats:
        """The inverse of `narrow`: the constant columns come back."""
        values = np.tile(self.offset, (len(varying), 1))
        values[:, self.columns] = varying
        return values

    def log_density_shift(self, values: Matrix, features: Floats, noise: float) -> Floats:
        """log p(row) - log p(features): the change of scale, and a Gaussian for what the features omit."""
        scale = np.full(len(self.offset), np.median(self.scale))
        scale[self.columns] = self.scale
        known = np.isfinite(self.offset)
        centre = np.where(known, self.offset / scale, 0)
        if sparse.issparse(values):
            scaled = values @ sparse.diags_array(known / scale)
            squares = row_norms(scaled, squared=True) - 2 * scaled @ centre + centre @ centre
            cells, shift = known.sum(), -np.log(scale[known]).sum()
        else:
            seen = ~np.isnan(values) & known
            squares = np.square(np.where(seen, (values - self.offset) / scale, 0)).sum(1)
            cells, shift = seen.sum(1), -(seen @ np.log(scale))
        omitted = cells - (~np.isnan(features)).sum(1)
        variance = float(self.leftover) or noise
        outside = np.maximum(squares - np.nansum(np.square(features), 1), 0)
        return np.asarray(shift - (omitted * np.log(2 * np.pi * variance) + outside / variance) / 2)

    def _scaled(self, values: Matrix) -> Matrix:
        return values[:, self.columns] @ sparse.diags_array(1 / self.scale)

    def _encode(self, values: Matrix) -> Floats:
        if self.basis.size and sparse.issparse(values):
            return np.asarray(
                self._scaled(values) @ self.basis - self.offset[self.columns] / self.scale @ self.basis
            )
        centred = self.centred(values)
        if not self.basis.size:
            return centred
        features = np.nan_to_num(centred) @ self.basis
        for row in np.flatnonzero(np.isnan(centred).any(1)):
            # Ridge regression on the cells that it has. The basis is orthonormal, so their Gram matrix is
            # the identity less that of the missing cells.
            gaps = self.basis[np.isnan(centred[row])].astype(np.float64)
            features[row] = np.linalg.solve(
                (1 + RIDGE) * np.eye(gaps.shape[1]) - gaps.T @ gaps, features[row]
            )
        return features


def column_moments(values: Matrix) -> tuple[Floats, Floats, bool]:
    """Each column's mean and standard deviation, which is exactly 0 if it is constant; and any NaN?"""
    if sparse.issparse(values):
        low, high = (np.ravel(edge.toarray()) for edge in (values.min(0), values.max(0)))
        mean, variance = mean_variance_axis(sparse.csr_matrix(values, dtype=np.float64), 0)
        return mean, np.where(high > low, np.sqrt(variance), 0), False
    low, high = (edge.reduce(values, 0).astype(np.float64) for edge in (np.fmin, np.fmax))
    # Working in shares of each column's range avoids both overflow and cancellation.
    span = np.where(high > low, high - low, 1)
    counts, sums, squares = np.zeros((3, values.shape[1]))
    # Checkpoints hold a checksum of the result's bits, so the order of these sums must not change.
    for rows in gen_batches(len(values), max(1, BLOCK_CELLS // values.shape[1])):
        shares = (values[rows] - low) / span
        missing = np.isnan(shares)
        shares[missing] = 0
        counts += len(shares) - missing.sum(0)
        sums += shares.sum(0)
        squares += np.einsum("nd,nd->d", shares, shares)
    mean, mean_square = sums / counts.clip(min=1), squares / counts.clip(min=1)
    spread = span * np.sqrt(np.maximum(mean_square - mean**2, 0))
    return low + span * mean, spread, bool((counts[high > low] < len(values)).any())


def _mixed_units(values: Floats, spread: Floats) -> bool:
    """Stricter than the file readers' rule: whoever passes an array has usually scaled it already."""
    low, middle, high = np.quantile(spread, [0.25, 0.5, 0.75])
    return bool(spread.max() > 10 * middle and high > 2.5 * low and not share_a_unit(values))
