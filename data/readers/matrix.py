"""From an array or a sparse matrix, whose every column is a feature, to a data set."""

import numpy as np
from scipy import sparse

from pyro_models.data.dataset import Dataset, Matrix
from pyro_models.data.features.table_features import TableFeaturizer, describe_numbers
from pyro_models.data.readers.limits import MAX_MAGNITUDE
from pyro_models.data.readers.request import Request, find_columns
from pyro_models.errors import InputError


def matrix_dataset(values: Matrix, request: Request, names: list[str] | None = None) -> Dataset:
    """The first axis is the rows. Named columns are variables of one kind, such as genes, left unscaled."""
    if values.dtype.kind not in "biuf":
        raise InputError(f"it holds values of type {values.dtype}, not real numbers")
    if not values.shape or 0 in values.shape:
        raise InputError(f"its array of shape {values.shape} has no rows of data")
    shape = " x ".join(f"{size:,}" for size in values.shape)
    floats = np.result_type(values.dtype, np.float32) if values.dtype.itemsize <= 8 else np.float64
    if sparse.issparse(values):
        if hasattr(values, "check_format"):
            values.check_format(full_check=True)  # SciPy's C code trusts the indices.
        values, note = sparse.csr_matrix(values, dtype=floats), f"Read a sparse matrix of {shape}."
    else:
        values, note = (
            values.reshape(len(values), -1).astype(floats, copy=False),
            f"Read an array of {shape}.",
        )

    featurizer = request.table_featurizer()
    if featurizer is not None and featurizer.columns is not None and names is not None:
        values, names = values[:, find_columns(featurizer.columns, names)], featurizer.columns
    _refuse_infinity(values, names)
    if featurizer is None:
        featurizer = (
            TableFeaturizer.unscaled(names, len(names)) if names else TableFeaturizer.fit(values, None)
        )
    features, notes = featurizer.transform(values), [note, *describe_numbers(values, featurizer)]
    return Dataset(request.name, features, feature_names=names, featurizer=featurizer, notes=notes)


def _refuse_infinity(values: Matrix, names: list[str] | None) -> None:
    cells = values.data if sparse.issparse(values) else values
    largest = min(MAX_MAGNITUDE, float(np.finfo(cells.dtype).max))
    infinite = (cells > largest) | (cells < -largest)
    if not infinite.any():
        return
    first = int(infinite.argmax())
    if sparse.issparse(values):
        row, column = int(np.searchsorted(values.indptr, first, side="right")) - 1, values.indices[first]
    else:
        row, column = divmod(first, values.shape[1])
    raise InputError(
        f"row {row}, column {repr(names[column]) if names else column} (counting from 0) is infinite; "
        "correct it or make it NaN"
    )
