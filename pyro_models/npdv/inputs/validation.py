"""The user's rows: checked, and recognised again."""

import math
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import gen_batches
from sklearn.utils.validation import validate_data

from pyro_models.data.dataset import Matrix
from pyro_models.errors import InputError

MAX_ROWS = 5_000_000
MAX_COLUMNS = 2_000_000
MAX_DENSE_CELLS = 2**31
BLOCK_CELLS = 2**22


def checked(estimator: Any, Y: Any, *, reset: bool = False) -> Matrix:
    """A float array or CSR matrix, with NaN for missing cells. It may be the caller's own: do not write."""
    if torch.is_inference_mode_enabled():
        raise InputError("NPDV takes gradient steps, which inference_mode forbids; use torch.no_grad()")
    shape: tuple[int, ...] = getattr(Y, "shape", ())
    if len(shape) >= 2:
        is_sparse = sparse.issparse(Y) or (isinstance(Y, torch.Tensor) and Y.layout != torch.strided)
        check_size("the data has", shape[0], math.prod(shape[1:]), dense=not is_sparse)
    if isinstance(Y, torch.Tensor):
        Y = _from_torch(Y.detach().cpu())
    if isinstance(Y, pd.DataFrame):
        _refuse_words(Y)
    if isinstance(Y, np.ma.MaskedArray):
        Y = np.ma.filled(Y.astype(np.float64), np.nan)
    values = validate_data(
        estimator,
        Y,
        reset=reset,
        accept_sparse="csr",
        dtype=[np.float64, np.float32],
        ensure_all_finite=False,
    )
    if sparse.issparse(values):
        values = sparse.csr_array(values, copy=True)
        values.sum_duplicates()
    _refuse_infinity(values)
    return dense_if_gappy(values)


def dense_if_gappy(values: Matrix) -> Matrix:
    """The model, the tables and the scores all take a sparse matrix to be complete."""
    if sparse.issparse(values) and np.isnan(values.data).any():
        if values.shape[0] * values.shape[1] > MAX_DENSE_CELLS / 16:
            raise InputError("a sparse matrix this large cannot have NaN cells; fill them or drop those rows")
        return values.toarray()
    return values


def like(Y: Any, values: Matrix) -> Any:
    """`values` with Y's index and columns, if Y is a DataFrame."""
    if not isinstance(Y, pd.DataFrame):
        return values
    if sparse.issparse(values):
        return pd.DataFrame.sparse.from_spmatrix(values, Y.index, Y.columns)
    return pd.DataFrame(values, Y.index, Y.columns)


def check_size(subject: str, rows: int, columns: int, *, dense: bool = True) -> None:
    limits = {"rows": MAX_ROWS, "columns": MAX_COLUMNS, "cells": MAX_DENSE_CELLS}
    for size, (unit, limit) in zip((rows, columns, rows * columns * dense), limits.items(), strict=True):
        if size > limit:
            raise InputError(f"{subject} {size:,} {unit}, and the limit is {limit:,}")


def blocks(values: Matrix) -> list[slice]:
    """Runs of rows that are small enough to copy."""
    width = values.nnz / values.shape[0] if sparse.issparse(values) else values.shape[1]
    return list(gen_batches(values.shape[0], max(1, int(BLOCK_CELLS / max(1, width)))))


def fingerprints(values: Matrix) -> NDArray[np.int64]:
    """A 64-bit hash of each row, the same whether it comes dense or sparse. Saved models depend on it."""
    keys = _mix(np.arange(1, values.shape[1] + 1, dtype=np.uint64)) | np.uint64(1)
    if sparse.issparse(values):
        running = np.zeros(values.nnz + 1, dtype=np.uint64)
        np.cumsum(_mix(_mix(_bits(values.data)) * keys[values.indices]), out=running[1:])
        return np.asarray(np.diff(running[values.indptr]).view(np.int64))
    sums = [_mix(_mix(_bits(values[rows])) * keys).sum(1) for rows in blocks(values)]
    return np.asarray(np.concatenate(sums)).view(np.int64)


def distinct(prints: NDArray[np.int64]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The first row of each kind, in order, and for every row the number of its kind."""
    _, first, kind = np.unique(prints, return_index=True, return_inverse=True)
    return np.sort(first), np.argsort(np.argsort(first))[kind]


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


def _from_torch(tensor: torch.Tensor) -> Matrix:
    if tensor.layout == torch.strided:
        return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()
    cells = tensor.to_sparse_coo().coalesce()
    return sparse.coo_array((cells.values().double().numpy(), tuple(cells.indices().numpy())), cells.shape)


def _refuse_words(frame: pd.DataFrame) -> None:
    """Dates too, which would pass for huge numbers."""
    for name, column in frame.select_dtypes(exclude=["number", "bool"]).items():
        if (
            column.dtype.kind in "mM"
            or pd.to_numeric(column.dropna().astype(object), errors="coerce").hasnans
        ):
            raise InputError(f"the column {name!r} does not hold numbers; drop it or encode it")


def _refuse_infinity(values: Matrix) -> None:
    for rows in blocks(values):
        block = values[rows]
        if np.isinf(block.data if sparse.issparse(block) else block).any():
            row, column = (int(places[0]) for places in (abs(block) == np.inf).nonzero())
            raise InputError(
                f"the data has an infinity in row {rows.start + row}, column {column} (counted from 0); "
                "use NaN for a missing cell"
            )
