"""What `npdv apply` does.

Every row of data gets a row of output: empty rows are flagged, and totals are kept with a note. Columns are
matched by name, and others are set aside. A column keeps the decimal mark that it had in the fit, unless the
new file's numbers contradict it or `--decimal` is given.
"""

import argparse
import warnings
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from pyro_models.cli.command import say
from pyro_models.cli.npdv.data import say_what_was_read
from pyro_models.cli.npdv.model_folder import load_featurizer, load_model
from pyro_models.cli.npdv.options import table_options
from pyro_models.cli.output_folder import Output
from pyro_models.data.dataset import Dataset
from pyro_models.data.features.embedder import Embedder
from pyro_models.data.features.featurizers import Featurizer
from pyro_models.data.features.picture_embedder import PictureEmbedder
from pyro_models.data.features.table_features import TableFeaturizer
from pyro_models.data.readers import read_input
from pyro_models.errors import InputError
from pyro_models.npdv import NPDV
from pyro_models.npdv.inputs.validation import dense_if_gappy
from pyro_models.reports.npdv.tables import column_names, empty_rows, points_table, row_ids
from pyro_models.reports.spreadsheets import print_csv, write_csv
from pyro_models.runtime.devices import resolve_device


def apply(args: argparse.Namespace) -> None:
    _check_outputs(args)
    model = load_model(args.model, args)
    featurizer = applied_featurizer(model, args)
    if args.imputed and not isinstance(featurizer, TableFeaturizer):
        raise InputError(
            "--imputed fills the cells of a table, and this model was fitted to text or pictures"
        )
    data = read_new_rows(model, featurizer, args)

    tables: dict[Path, pd.DataFrame] = {}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")  # The reader matched them.
        if args.imputed and isinstance(featurizer, TableFeaturizer):
            tables[args.imputed] = _imputed_table(model, data, featurizer)
        placed = model.place(data.features, covariates=data.covariates or None)
    points = points_table(data, placed.embedding, placed.probabilities, model.cluster_names_)
    points["probability"] *= 1 - np.nan_to_num(placed.new_cluster)
    extra = {
        "new_cluster_probability": placed.new_cluster,
        "uncertainty": placed.uncertainty,
        "log_density": placed.log_density,
    }
    for name, values in extra.items():
        points.insert(points.columns.get_loc("empty"), name, values)
    if args.out:
        tables[args.out] = points
    else:
        print_csv(points)
    with ExitStack() as stages:
        for path, table in tables.items():
            write_csv(table, stages.enter_context(_output(path).staged()) / path.name)
    for path in tables:
        say(f"Wrote {len(data):,} rows to {path}")


def read_new_rows(model: NPDV, featurizer: Featurizer, args: argparse.Namespace) -> Dataset:
    """Any covariates are in the columns that had them in the fit, unless `--batch-column` names others."""
    options, fitted = table_options(args), model.fitted_.side.covariates
    names = [variable.name for variable in fitted.variables] if fitted else []
    if "batch_columns" not in options and all(isinstance(name, str) for name in names):
        options["batch_columns"] = names
    if len(options.get("batch_columns", ())) != len(names):
        raise InputError(f"the fit had {len(names)} covariates, so --batch-column must name as many columns")
    data = read_input(args.input, **options, featurizer=featurizer)
    say_what_was_read(data)
    if data.covariates.keys() != set(names):
        data = replace(data, covariates=dict(zip(names, data.covariates.values(), strict=True)))
    for variable in fitted.variables if fitted else ():
        # An empty row is no evidence in any batch, so it need not name one.
        cells, stand_in = data.covariates[variable.name], (variable.levels or variable.centre)[0]
        for row in np.flatnonzero(empty_rows(data) & pd.isna(np.array(cells, object))):
            cells[row] = stand_in
    return replace(data, features=dense_if_gappy(data.features))


def _output(path: Path) -> Output:
    heading = rb"id,(x,(y,)?(z,)?cluster,probability,uncertainty,log_density,|[^\n]*_std\r\n)"
    return Output(path.parent, "npdv apply", (path.name,), (None, heading))


def _check_outputs(args: argparse.Namespace) -> None:
    taken = {args.input.resolve()}
    for option, path in (("--out", args.out), ("--imputed", args.imputed)):
        if path is None:
            continue
        if (path.exists() and not path.is_file()) or path.resolve() in taken:
            raise InputError(f"{option} must name a file of its own, and not the input; {path} will not do")
        _output(path).check()
        taken.add(path.resolve())


def applied_featurizer(model: NPDV, args: argparse.Namespace) -> Featurizer:
    """The fit's featurizer. A model saved from Python has none, so its columns are not scaled."""
    featurizer = load_featurizer(args.model)
    if isinstance(featurizer, Embedder | PictureEmbedder):
        device = str(resolve_device(args.device))
        moved = replace(featurizer, name=args.embedder or featurizer.name, device=device)
        return replace(moved, verbose=True) if isinstance(moved, Embedder) else moved
    if args.embedder:
        raise InputError("--embedder does not apply: this model was fitted without one")
    names = list(getattr(model, "feature_names_in_", ()))
    unnamed = names == list(map(str, range(len(names))))  # None, or as pandas numbers them.
    return featurizer or TableFeaturizer.unscaled(None if unnamed else names, model.n_features_in_)


def _imputed_table(model: NPDV, data: Dataset, featurizer: TableFeaturizer) -> pd.DataFrame:
    """The columns that were used, in the file's own units; then the deviations of those that had gaps."""
    if sparse.issparse(data.features):
        raise InputError("--imputed needs a table or a dense array, and this is a sparse matrix")
    filled, std = model.impute(data.features, return_std=True, covariates=data.covariates or None)
    names = column_names(data)
    cells = np.char.mod("%.15g", featurizer.inverse_transform(filled))
    gaps = np.isnan(data.features).any(0)
    tables = [
        pd.DataFrame({"id": pd.Series(row_ids(data), dtype=object)}),
        pd.DataFrame(np.where(np.isnan(filled), "", cells), columns=names, dtype=object),
        pd.DataFrame(
            (std * featurizer.scale)[:, gaps], columns=[f"{name}_std" for name in np.array(names)[gaps]]
        ),
    ]
    table = pd.concat(tables, axis=1)
    if table.columns.has_duplicates:
        clash = table.columns[table.columns.duplicated()][0]
        raise InputError(f"--imputed adds a column {clash!r}, and the model already has one of that name")
    return table
