"""NumPy's .npy and .npz, and SciPy's sparse .npz. Nothing is ever unpickled."""

import math
import zipfile
from dataclasses import replace
from typing import IO, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy import sparse

from pyro_models.data.dataset import Dataset
from pyro_models.data.features.text_features import text_dataset
from pyro_models.data.readers import limits
from pyro_models.data.readers.labels import as_name, read_labels
from pyro_models.data.readers.matrix import matrix_dataset
from pyro_models.data.readers.request import Request, find_columns, listed
from pyro_models.data.readers.side_columns import with_covariates, with_other_columns, with_side_columns
from pyro_models.data.readers.tables.table import Table, distinct_names
from pyro_models.errors import InputError

Header = tuple[tuple[int, ...], np.dtype[Any]]
_USUAL_KEYS = ("x", "data", "features")


def read_npy(request: Request) -> Dataset | Table:
    with request.path.open("rb") as file:
        values = _load(file)
    if values.dtype.names:
        return _from_records(values)
    request.refuse_columns("an array")
    return _from_array(values, request)


def read_npz(request: Request) -> Dataset:
    """The text and label columns are the names of arrays."""
    with zipfile.ZipFile(request.path) as archive:
        limits.check_bytes(sum(member.file_size for member in archive.infolist()), "the unpacked file")
        headers = {}
        for member in archive.namelist():
            with archive.open(member) as file:
                headers[member.removesuffix(".npy")] = _header(file)
        keys = list(headers)

        def load(key: str) -> NDArray[Any]:
            with archive.open(f"{key}.npy") as file:
                return _load(file)

        if {"format", "shape", "data"} <= set(keys):
            request.refuse_columns("a sparse matrix")
            rows, columns = load("shape").tolist()
            limits.check_shape(rows, columns, max(math.prod(shape) for shape, _ in headers.values()))
            return matrix_dataset(sparse.load_npz(request.path), request)

        request.refuse_table_options("an archive of arrays")
        label, text = (
            None if name is None else keys[find_columns([name], keys)[0]]
            for name in (request.label_column, request.text_column)
        )
        side = {field: keys[find_columns([name], keys)[0]] for field, name in request.side_columns.items()}
        batches = {name: keys[find_columns([name], keys)[0]] for name in request.batch_columns}
        named = [name for name in (label, *side.values(), *batches.values()) if name is not None]
        key = text or _main_array({key: header for key, header in headers.items() if key not in named})
        if key in named:
            raise InputError(f"{key!r} cannot be both the labels and what is mapped")
        data = _from_array(load(key), request)
        for name in named:
            if (shape := headers[name][0]) not in [(len(data),), (len(data), 1)]:
                raise InputError(f"{name!r} has shape {shape}, not one label for each row of {key!r}")
        data = with_side_columns(data, {f: (name, load(name).ravel().tolist()) for f, name in side.items()})
        data = with_covariates(data, {name: _plain(load(array)) for name, array in batches.items()})
        data = with_other_columns(data, list(batches), data.covariates.__getitem__)
        notes = [*data.notes, f"Array used: {key}."]
        if others := [other for other in keys if other not in (key, *named)]:
            notes.append(f"Set aside {listed(others)} (other arrays; --label-column scores against one).")
        if label is None:
            return replace(data, notes=notes)
        labels, label_notes = read_labels(label, load(label).ravel().tolist())
        return replace(data, labels=labels, notes=[*notes, *label_notes])


def _plain(column: NDArray[Any]) -> list[Any]:
    cells: list[Any] = column.ravel().tolist()
    return cells if column.dtype.kind in "iuf" else list(map(as_name, cells))


def _header(file: IO[bytes]) -> Header:
    formats = np.lib.format
    first_version = formats.read_magic(file) == (1, 0)
    shape, _, dtype = (formats.read_array_header_1_0 if first_version else formats.read_array_header_2_0)(
        file
    )
    return shape, dtype


def _load(file: IO[bytes]) -> NDArray[Any]:
    shape, dtype = _header(file)
    if dtype.hasobject:
        raise InputError(
            "it holds Python objects, which could run code when read; save plain numbers or text"
        )
    limits.check_shape(math.prod(shape[:1]), math.prod(shape[1:]) * len(dtype.names or [None]))
    limits.check_bytes(math.prod(shape) * dtype.itemsize, "the array")
    file.seek(0)
    return np.lib.format.read_array(file, allow_pickle=False)


def _main_array(headers: dict[str, Header]) -> str:
    matrices = [key for key, (shape, dtype) in headers.items() if len(shape) > 1 and dtype.kind in "biuf"]
    for candidates in ([key for key in headers if key.lower() in _USUAL_KEYS], matrices, list(headers)):
        if len(candidates) == 1:
            return candidates[0]
    raise InputError(f"it is not clear which of its arrays ({listed(list(headers))}) to map; name that one X")


def _from_array(values: NDArray[Any], request: Request) -> Dataset:
    if values.dtype.kind in "US" and values.ndim == 1:
        texts = [as_name(text) for text in values.tolist()]
        data = text_dataset(
            request.name, texts, featurizer=request.text_featurizer(), stop_words=request.stop_words
        )
        return replace(data, notes=[f"Read {len(texts):,} texts.", *data.notes])
    if request.text_column is not None:
        raise InputError(f"{request.text_column!r} is not a list of texts")
    return matrix_dataset(values, request)


def _from_records(values: NDArray[Any]) -> Table:
    names = values.dtype.names or ()
    if values.ndim != 1 or not len(values) or any(values[name].ndim != 1 for name in names):
        raise InputError("its records do not form a table; save a plain array")
    columns = [
        pa.array(column if column.dtype.kind in "iuf" else map(as_name, column), size=len(column))
        for column in (values[name] for name in names)
    ]
    columns = [column.cast(pa.large_string()) if column.type == pa.string() else column for column in columns]
    return Table(distinct_names(names), columns, range(1, len(values) + 1))
