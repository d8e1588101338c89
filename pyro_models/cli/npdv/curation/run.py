"""What `npdv edit`, `npdv extend` and `npdv by` do."""

import argparse
import json
import re
import time
import warnings
from pathlib import Path
from typing import Any

import pandas as pd

from pyro_models.cli.command import say
from pyro_models.cli.npdv.apply import applied_featurizer, read_new_rows
from pyro_models.cli.npdv.cells import COPY, Cells, holds_cells
from pyro_models.cli.npdv.curation.saved_rows import joined, load_rows
from pyro_models.cli.npdv.fit import fit_output, report
from pyro_models.cli.npdv.model_folder import load_featurizer, load_model
from pyro_models.cli.output_folder import Output
from pyro_models.data.dataset import Dataset
from pyro_models.data.readers.dispatch import read_table
from pyro_models.data.readers.request import find_column, listed
from pyro_models.errors import InputError
from pyro_models.npdv import NPDV
from pyro_models.reports.npdv.breakdown import plot_clusters_by
from pyro_models.reports.npdv.tables import cluster_names, clusters_table
from pyro_models.reports.spreadsheets import unescaped, write_csv

RUN = ("dataset", "seed", "device", "reading_seconds", "training_seconds")


def edit(args: argparse.Namespace) -> None:
    asked = bool(args.rename or args.merge or args.resolution or args.edits)
    if asked == args.undo:
        raise InputError("give --rename, --merge, --resolution or --edits; or else --undo alone")
    names, merges = dict(args.rename), list(args.merge)
    if args.edits:
        table = _read_names(args.edits, args.folder)
        alike = [[k for k in table if table[k] == name] for name in dict.fromkeys(table.values()) if name]
        names, merges = table | names, merges + [clusters for clusters in alike if len(clusters) > 1]
    data, model = _opened(args)
    cells = _cells(args.folder)
    fit_output(args.folder, grouped=data.groups is not None, cells=cells).check()
    if args.undo:
        model.undo()
    else:
        model.edit(names=names, merges=merges, resolution=args.resolution)
    report(args.folder, data, model, _run(args.folder), cells)


def extend(args: argparse.Namespace) -> None:
    old, model = _opened(args)
    if (cells := _cells(args.folder, args.input)) and not holds_cells(args.input):
        raise InputError(f"the fit was of an .h5ad file, so its {COPY} can only take cells from another")
    fit_output(args.folder, grouped=old.groups is not None, cells=cells).check(args.input)
    if args.group_column is None and old.groups is not None:
        raise InputError("the fit has groups, so name the new rows' with --group-column")
    new, started = read_new_rows(model, applied_featurizer(model, args), args), time.monotonic()
    if old.labels is not None and new.labels is None:
        warnings.warn("the new rows count in no score; name their labels with --label-column", stacklevel=2)
    if old.known_labels is not None:
        warnings.warn("extend reads no known labels, so the new rows' classes are inferred", stacklevel=2)
    data = joined(old, new)
    model.set_params(verbose=True).extend(new.features, groups=new.groups, covariates=new.covariates or None)
    run = _run(args.folder)
    run["training_seconds"] += time.monotonic() - started
    report(args.folder, data, model, run, cells)
    found = ", ".join(map(str, model.new_clusters_))
    print(f"Added {len(new):,} rows. {f'New clusters: {found}.' if found else 'They found no new cluster.'}")


def by(args: argparse.Namespace) -> None:
    stem = "by-" + re.sub(r"\W+", "-", args.column)[:80]
    output = Output(args.folder, "npdv by", (f"{stem}.csv", f"{stem}.png"))
    data, model = _opened(args)
    given = {"label": data.labels, "group": data.groups, "known": data.known_labels}
    columns: dict[str, Any] = {name: cells for name, cells in given.items() if cells is not None}
    if args.column not in (columns := columns | data.other_columns):
        others = f"the columns are {listed(list(columns))}" if columns else "the input had no other columns"
        raise InputError(f"there is no column {args.column!r}; {others}")
    output.check()
    table = model.clusters_by(pd.Series(columns[args.column], dtype=object), args.period)
    with output.staged() as folder, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        write_csv(table, folder / f"{stem}.csv")
        figure = plot_clusters_by(table, cluster_names(clusters_table(data, model)), args.column)
        figure.savefig(folder / f"{stem}.png")
    say(f"Wrote {stem}.csv and {stem}.png to {args.folder}")


def _read_names(path: Path, folder: Path) -> dict[int, str | None]:
    if path.resolve() == (folder / "clusters.csv").resolve():
        raise InputError(f"{path} is written anew by each edit; give your table another name")
    table = read_table(path)
    numbers, names = (table.strings(find_column(column, table.names)) for column in ("cluster", "name"))
    if wrong := [n for n in numbers if not n.strip().isdecimal() or numbers.count(n) > 1]:
        raise InputError(f"{path}: each cluster must be a number and be listed once, unlike {wrong[0]!r}")
    return {int(number): unescaped(name).strip() or None for number, name in zip(numbers, names, strict=True)}


def _opened(args: argparse.Namespace) -> tuple[Dataset, NPDV]:
    if (args.folder / "model.json").exists():
        raise InputError(f"{args.folder} holds only a model; name the whole output folder of npdv fit")
    args.model = args.folder
    model = load_model(args.folder, args)
    data = load_rows(args.folder / "rows", load_featurizer(args.folder))
    if len(data) != len(model.labels_):
        raise InputError(f"the model in {args.folder} was not fitted to the rows beside it")
    return data, model


def _cells(folder: Path, *added: Path) -> Cells | None:
    return Cells([folder / COPY, *added]) if fit_output(folder, grouped=False).wrote(COPY) else None


def _run(folder: Path) -> dict[str, Any]:
    scores = json.loads((folder / "metrics.json").read_bytes())
    return {name: scores[name] for name in RUN}
