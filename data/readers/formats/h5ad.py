"""AnnData's .h5ad: the matrix X, with a row per cell and a column per gene."""

import warnings
from dataclasses import replace
from itertools import compress

import h5py
from scipy import sparse

from pyro_models.data.dataset import Dataset
from pyro_models.data.readers import limits
from pyro_models.data.readers.labels import read_labels
from pyro_models.data.readers.matrix import matrix_dataset
from pyro_models.data.readers.request import Request, find_columns, listed
from pyro_models.data.readers.side_columns import with_side_columns
from pyro_models.data.readers.tables.table import distinct_names
from pyro_models.errors import InputError


def read_cells(request: Request) -> Dataset:
    """The label column is one of `obs`. Layers, embeddings and `raw` are not read."""
    try:
        from anndata.io import read_elem, read_h5ad
    except ImportError:
        raise InputError("reading .h5ad needs anndata: pip install 'anndata>=0.12.7'") from None
    if request.text_column is not None:
        raise InputError("an .h5ad file is read as a matrix, so it has no text column")
    request.refuse_table_options("an .h5ad file")
    with h5py.File(request.path, "r") as file:
        if lacking := [part for part in ("X", "obs", "var") if part not in file]:
            raise InputError(f"it has no {listed(lacking)}")
        stored = file["X"]
        if isinstance(stored, h5py.Group):
            rows, columns = map(int, stored.attrs.get("h5sparse_shape", stored.attrs.get("shape")))
            limits.check_shape(rows, columns, max(part.size for part in stored.values()))
        else:
            limits.check_shape(*stored.shape)
        with warnings.catch_warnings(action="ignore"):  # Of old layouts, which it reads all the same.
            if "encoding-type" in file["obs"].attrs:
                values, cells, genes = (read_elem(file[part]) for part in ("X", "obs", "var"))
            else:  # Before anndata 0.7 the parts cannot be read alone.
                sizes: list[int] = []
                file.visititems(lambda _, part: sizes.append(getattr(part, "nbytes", 0)))
                limits.check_bytes(sum(sizes), "the unpacked file")
                whole = read_h5ad(request.path)
                values, cells, genes = whole.X, whole.obs, whole.var
    if values.shape != (len(cells), len(genes)):
        raise InputError(f"X has shape {values.shape}, for {len(cells)} rows of obs and {len(genes)} of var")

    names, notes = distinct_names([str(name) for name in genes.index]), []
    if request.featurizer is None and "highly_variable" in genes:
        marked = genes["highly_variable"].to_numpy(bool)
        notes.append(f"Kept the {marked.sum():,} of {len(names):,} columns that are marked highly_variable.")
        if sparse.issparse(values):
            values.check_format(full_check=True)  # SciPy's C code trusts the indices.
        values, names = values[:, marked], list(compress(names, marked))
    data = matrix_dataset(values, request, names)
    others, labels = [str(name) for name in cells.columns], None
    side = {field: others[find_columns([name], others)[0]] for field, name in request.side_columns.items()}
    data = with_side_columns(data, {f: (c, cells[c].astype(object).fillna("")) for f, c in side.items()})
    if request.label_column is not None:
        label = others.pop(find_columns([request.label_column], others)[0])
        labels, label_notes = read_labels(label, cells[label].astype(object).fillna("").tolist())
        notes += label_notes
    if others := [name for name in others if name not in side.values()]:
        notes.append(f"Set aside {listed(others)} (obs; --label-column scores against one).")
    return replace(data, ids=[str(name) for name in cells.index], labels=labels, notes=[*data.notes, *notes])
