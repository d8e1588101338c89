"""AnnData's .h5ad: a matrix with a row per cell, and the tables that describe its cells and genes."""

import warnings
from dataclasses import replace
from itertools import compress
from typing import Any

import h5py
import pandas as pd
from scipy import sparse

from pyro_models.data.dataset import Dataset, Matrix, as_strings
from pyro_models.data.features.table_features import TableFeaturizer
from pyro_models.data.readers import limits
from pyro_models.data.readers.labels import read_labels
from pyro_models.data.readers.matrix import matrix_dataset
from pyro_models.data.readers.request import Request, find_columns, listed, name_key
from pyro_models.data.readers.side_columns import with_covariates, with_other_columns, with_side_columns
from pyro_models.data.readers.tables.table import distinct_names
from pyro_models.errors import InputError

_SYMBOL_COLUMNS = (
    "gene symbols",
    "gene symbol",
    "symbols",
    "symbol",
    "feature name",
    "gene names",
    "gene name",
)


def read_cells(request: Request) -> Dataset:
    """The matrix is X, a layer or an entry of `obsm`; by default, that of the earlier fit."""
    if request.text_column is not None:
        raise InputError("an .h5ad file is read as a matrix, so it has no text column")
    request.refuse_table_options("an .h5ad file")
    layer, use_rep = request.layer, request.use_rep
    if not (layer or use_rep) and (fitted := request.table_featurizer()):
        layer, use_rep = fitted.layer, fitted.use_rep
    use_rep = None if use_rep == "X" else use_rep
    if layer and use_rep:
        raise InputError("give --use-rep or --layer, not both")
    values, cells, genes = _parts(request, "obsm" if use_rep else "layers", use_rep or layer)
    if isinstance(values, pd.DataFrame):
        values = values.to_numpy()
    if (
        len(values.shape) != 2
        or len(cells) != values.shape[0]
        or not (use_rep or len(genes) == values.shape[1])
    ):
        raise InputError(f"X has shape {values.shape}, for {len(cells)} rows of obs and {len(genes)} of var")
    if use_rep:
        data = matrix_dataset(values, request, [f"{use_rep} {k + 1}" for k in range(values.shape[1])])
    else:
        data = _by_gene(values, genes, request)
    if request.featurizer is None and isinstance(data.featurizer, TableFeaturizer):
        data = replace(data, featurizer=replace(data.featurizer, layer=layer, use_rep=use_rep))
    return _with_cells(data, cells.rename(columns=str), request)


def gene_symbols(genes: pd.DataFrame) -> list[str] | None:
    """From `var`, if it has a column of them. A gene without one keeps its id."""
    columns = {name_key(str(name)): name for name in genes}
    if (key := next((key for key in _SYMBOL_COLUMNS if key in columns), None)) is None:
        return None
    symbols = as_strings(genes[columns[key]])
    return [symbol or str(gene) for symbol, gene in zip(symbols, genes.index, strict=True)]


def _parts(request: Request, group: str, key: str | None) -> tuple[Any, pd.DataFrame, pd.DataFrame]:
    """X or else the entry `key` of `group`; obs; and var."""
    try:
        from anndata.io import read_elem, read_h5ad
    except ImportError:
        raise InputError("reading .h5ad needs anndata: pip install 'anndata>=0.12.7'") from None

    def chosen(entries: Any) -> Any:
        if key not in entries:
            raise InputError(f"its {group} has no {key!r}; it has {listed(list(entries)) or 'nothing'}")
        return entries[key]

    # The warnings are of old layouts, which it reads all the same.
    with h5py.File(request.path, "r") as file, warnings.catch_warnings(action="ignore"):
        if lacking := [part for part in ("obs", "var", *["X"] * (key is None)) if part not in file]:
            raise InputError(f"it has no {listed(lacking)}")
        if "encoding-type" not in file["obs"].attrs:  # Before anndata 0.7 the parts cannot be read alone.
            sizes: list[int] = []
            file.visititems(lambda _, part: sizes.append(getattr(part, "nbytes", 0)))
            limits.check_bytes(sum(sizes), "the unpacked file")
            whole = read_h5ad(request.path)
            return chosen(getattr(whole, group)) if key else whole.X, whole.obs, whole.var
        stored = chosen(file.get(group, {})) if key else file["X"]
        if isinstance(stored, h5py.Dataset):
            limits.check_shape(stored.shape[0], stored.size // max(1, stored.shape[0]))
        elif "shape" in stored.attrs:
            rows, columns = map(int, stored.attrs["shape"])
            limits.check_shape(rows, columns, max(part.size for part in stored.values()))
        return read_elem(stored), read_elem(file["obs"]), read_elem(file["var"])


def _by_gene(values: Matrix, genes: pd.DataFrame, request: Request) -> Dataset:
    names, notes = distinct_names([str(name) for name in genes.index]), []
    symbols = dict(zip(names, gene_symbols(genes) or (), strict=False))
    if request.featurizer is None and "highly_variable" in genes:
        marked = genes["highly_variable"].to_numpy(bool)
        notes.append(f"Kept the {marked.sum():,} of {len(names):,} columns that are marked highly_variable.")
        if sparse.issparse(values):
            values.check_format(full_check=True)  # SciPy's C code trusts the indices.
        values, names = values[:, marked], list(compress(names, marked))
    data = matrix_dataset(values, request, names)
    shown = [symbols.get(name, name) for name in data.feature_names or ()] if symbols else None
    return replace(data, feature_symbols=shown, notes=[*data.notes, *notes])


def _with_cells(data: Dataset, cells: pd.DataFrame, request: Request) -> Dataset:
    """With the ids, and the columns of `obs`."""
    others = list(cells)

    def named(name: str) -> str:
        return str(cells.columns[find_columns([name], list(cells))[0]])

    def strings(column: str) -> list[str]:
        return as_strings(cells[column])

    side = {field: named(name) for field, name in request.side_columns.items()}
    data = with_side_columns(data, {field: (column, strings(column)) for field, column in side.items()})
    batches = {name: cells[named(name)] for name in request.batch_columns}
    data = with_covariates(data, {name: _covariate(column) for name, column in batches.items()})
    if request.label_column is not None:
        others.remove(label := named(request.label_column))
        labels, notes = read_labels(label, strings(label))
        data = replace(data, labels=labels, notes=[*data.notes, *notes])
    data = with_other_columns(data, others := [name for name in others if name not in side.values()], strings)
    unused = [name for name in others if name not in map(named, batches)]
    notes = [f"Set aside {listed(unused)} (obs; --label-column scores against one)."] if unused else []
    return replace(data, ids=[str(name) for name in cells.index], notes=[*data.notes, *notes])


def _covariate(column: pd.Series) -> list[Any]:
    """A categorical column holds names, even if they are numbers."""
    if column.dtype.kind in "iuf":
        return [None if pd.isna(value) else value for value in column.tolist()]
    return [name or None for name in as_strings(column)]
