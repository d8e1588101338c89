"""Checking the type, size and values of the user's data."""

import math
from copy import copy
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from sklearn.utils import gen_batches
from sklearn.utils.validation import validate_data

from pyro_models.data.dataset import Matrix
from pyro_models.errors import InputError
from pyro_models.npdv.inputs.column_names import by_name, is_anndata

MAX_ROWS = 5_000_000
MAX_COLUMNS = 2_000_000
MAX_DENSE_CELLS = 2**31
BLOCK_CELLS, CACHED_CELLS, WIDEST_CACHED = 2**22, 2**16, 2048


def checked(estimator: Any, Y: Any, *, reset: bool = False) -> Matrix:
    """A float array or CSR matrix, with NaN for missing cells. It may be the caller's own: do not write."""
    if torch.is_inference_mode_enabled():
        raise InputError("NPDV takes gradient steps, which inference_mode forbids; use torch.no_grad()")
    names = None if reset else getattr(estimator, "feature_names_in_", None)
    needs_no_names = names is not None and (is_anndata(Y) or all(map(str.isdecimal, names)))
    if needs_no_names and not isinstance(Y, pd.DataFrame):
        estimator = copy(estimator)  # Or scikit-learn would warn that the matrix has none.
        del estimator.feature_names_in_
    Y = by_name(Y, names, getattr(estimator, "_layer", None))
    shape: tuple[int, ...] = getattr(Y, "shape", ())
    if len(shape) >= 2:
        is_sparse = sparse.issparse(Y) or (isinstance(Y, torch.Tensor) and Y.layout != torch.strided)
        check_size("the data has", shape[0], math.prod(shape[1:]), dense=not is_sparse)
    if isinstance(Y, torch.Tensor):
        Y = _from_torch(Y.detach().cpu())
    if isinstance(Y, pd.DataFrame):
        _refuse_words(Y)
        if reset or names is not None:  # scikit-learn heeds only names that are strings.
            Y = Y.set_axis(list(map(str, Y.columns)), axis=1)
    if isinstance(Y, np.ndarray) and Y.dtype == object:
        Y = np.where(pd.isna(Y), np.nan, Y)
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


def like(estimator: Any, Y: Any, values: Matrix) -> Any:
    """`values` with Y's index and its fitted columns, if Y is a DataFrame."""
    if not isinstance(Y, pd.DataFrame):
        return values
    Y = by_name(Y, getattr(estimator, "feature_names_in_", None))
    if sparse.issparse(values):
        return pd.DataFrame.sparse.from_spmatrix(values, Y.index, Y.columns)
    return pd.DataFrame(values, Y.index, Y.columns)


def check_size(subject: str, rows: int, columns: int, *, dense: bool = True) -> None:
    limits = {"rows": MAX_ROWS, "columns": MAX_COLUMNS, "cells": MAX_DENSE_CELLS}
    for size, (unit, limit) in zip((rows, columns, rows * columns * dense), limits.items(), strict=True):
        if size > limit:
            raise InputError(f"{subject} {size:,} {unit}, and the limit is {limit:,}")


def blocks(values: Matrix) -> list[slice]:
    """Slices of rows that are small enough to copy, and if dense to stay in the cache."""
    if sparse.issparse(values):
        size = int(BLOCK_CELLS / max(1, values.nnz / values.shape[0]))
    else:
        size = (
            CACHED_CELLS // max(1, values.shape[1])
            if values.shape[1] <= WIDEST_CACHED
            else BLOCK_CELLS // values.shape[1]
        )
    return list(gen_batches(values.shape[0], max(1, size)))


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
