"""The results of a fit to an .h5ad file, in a copy of that file and in a table of markers."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from pyro_models.data.dataset import Dataset, drawn_rows
from pyro_models.data.features.table_features import TableFeaturizer
from pyro_models.npdv import NPDV
from pyro_models.npdv.single_cell import annotate, looks_like_counts
from pyro_models.reports.spreadsheets import write_csv

CELL_FILES = COPY, MARKERS = ("cells.h5ad", "markers.csv")


def holds_cells(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() == ".h5ad"


def warn_of_counts(data: Dataset, model: NPDV) -> None:
    is_rep = isinstance(data.featurizer, TableFeaturizer) and data.featurizer.use_rep
    if not is_rep and model.likelihood is None and looks_like_counts(data.features):
        warnings.warn(
            "the data looks like raw counts, whose totals will shape the map; "
            "add --likelihood negative-binomial, or normalise them and take log1p first",
            stacklevel=2,
        )


@dataclass(frozen=True)
class Cells:
    """The files whose cells a model has, in order. `limit` and `seed` chose among those of the first."""

    files: Sequence[Path]
    limit: int | None = None
    seed: int = 0

    def write(self, folder: Path, data: Dataset, model: NPDV) -> None:
        import anndata

        # Some releases of anndata cannot write pandas 3's strings. They warn of old layouts that they read.
        with warnings.catch_warnings(action="ignore"), pd.option_context("future.infer_string", False):
            cells, *added = (anndata.read_h5ad(path.expanduser()) for path in self.files)
            if self.limit and self.limit < len(cells):
                cells = cells[drawn_rows(len(cells), self.limit, self.seed)].copy()
            if added:
                first, cells = cells, anndata.concat([cells, *added], join="outer", uns_merge="first")
                cells.var = first.var.reindex(cells.var_names)
            assert isinstance(data.featurizer, TableFeaturizer)
            annotate(cells, model, use_rep=data.featurizer.use_rep, layer=data.featurizer.layer)
            cells.write_h5ad(folder / COPY, compression="gzip")
        if "markers" in cells.uns["npdv"]:
            write_csv(cells.uns["npdv"]["markers"], folder / MARKERS)
