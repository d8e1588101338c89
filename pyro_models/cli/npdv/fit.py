"""What `npdv fit` does."""

import argparse
import json
import time
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from pyro_models.cli.command import say
from pyro_models.cli.npdv.cells import CELL_FILES, Cells, holds_cells, warn_of_counts
from pyro_models.cli.npdv.curation.saved_rows import save_rows
from pyro_models.cli.npdv.data import BROWN_GROUPS, read_data
from pyro_models.cli.npdv.model_folder import save_model
from pyro_models.cli.npdv.parts import NAMES, build_part, build_priors
from pyro_models.cli.npdv.raw_counts import in_own_units
from pyro_models.cli.output_folder import Output
from pyro_models.clustering import PartitionPosterior
from pyro_models.data.dataset import Dataset
from pyro_models.errors import InputError
from pyro_models.npdv import NPDV, Schedule, presets
from pyro_models.npdv.inference.chains import remove_checkpoints
from pyro_models.priors import GroupedPrior
from pyro_models.reports.npdv.answers import counted_clusters
from pyro_models.reports.npdv.diagnostics import dimensions_in_use
from pyro_models.reports.npdv.findings import findings, write_findings
from pyro_models.reports.npdv.maps import map_figure
from pyro_models.reports.npdv.page import write_fit_page
from pyro_models.reports.npdv.pictures import PicturedDataset
from pyro_models.reports.npdv.scores import fit_scores
from pyro_models.reports.npdv.tables import cluster_names, clusters_table, member_labels, points_table
from pyro_models.reports.npdv.typical_pictures import TYPICAL_FILE, typical_figure
from pyro_models.reports.packing import FINDINGS_FILE
from pyro_models.reports.spreadsheets import write_csv
from pyro_models.runtime.devices import resolve_device
from pyro_models.runtime.distributed import writes
from pyro_models.runtime.names import escape_controls, for_terminal, printable

RESULTS = (
    *("points.csv", "clusters.csv", "metrics.json", "map.png", "report.html", FINDINGS_FILE),
    TYPICAL_FILE,
    *("model/model.json", "model/featurizer.txt", "model/featurizer/model.json", "rows/model.json"),
)
GROUPS_TABLE = "groups.csv"
HEADLINES = {"knn_accuracy": "10-NN accuracy in the map", "ari": "ARI", "ami": "AMI"}


def fit(args: argparse.Namespace) -> None:
    started = time.monotonic()
    model, device = build_model(args), resolve_device(args.device)
    source = args.corpus or args.dataset or args.input.absolute().stem
    out = args.out or Path("runs", f"{source}-seed{args.seed}")
    if args.corpus == "brown" and isinstance(model.prior, GroupedPrior):
        args.group_column = args.group_column or BROWN_GROUPS
    cells = Cells([args.input], args.limit, args.seed) if holds_cells(args.input) else None
    fit_output(out, grouped=bool(args.group_column), cells=cells).check(args.input)
    if args.input and out.resolve().is_relative_to(args.input.resolve()) and (out / "report.html").exists():
        raise InputError(f"the input holds the results in {out}, which would be read as data; move them")
    data = in_own_units(read_data(args), model.likelihood)
    if cells:
        warn_of_counts(data, model)
    if data.known_labels is not None and not (data.known_labels != "").any():
        raise InputError(f"--known-column {args.known_column}: none of the {len(data):,} rows has a label")

    loaded = time.monotonic()
    try:
        side = {
            "groups": data.groups,
            "known_labels": data.known_labels,
            "covariates": data.covariates or None,
        }
        model.fit(
            data.features, checkpoint=out / "checkpoint", resume=args.resume, keep_checkpoint=True, **side
        )
    except KeyboardInterrupt:
        if (out / "checkpoint").exists():
            say(f"Saved {out / 'checkpoint'}; add --resume to continue.")
        raise
    if not writes():
        return
    seconds = {"reading_seconds": loaded - started, "training_seconds": time.monotonic() - loaded}
    run = {"dataset": data.name, "seed": args.seed, "device": str(device), **seconds}
    try:
        report(out, data, model, run, cells)
    except BrokenPipeError:  # Only the closing lines on the terminal were lost.
        raise
    except BaseException:
        save_model(out / "unreported-model", model, data.featurizer)
        say(f"The fit had finished; its model is in {out / 'unreported-model'}. --resume writes the rest.")
        raise


def fit_output(out: Path, *, grouped: bool, cells: Cells | None = None) -> Output:
    names = (*RESULTS, *[GROUPS_TABLE] * grouped, *CELL_FILES * bool(cells))
    occasional = (GROUPS_TABLE, *CELL_FILES)
    return Output(out, "npdv fit", names, ("model/featurizer.txt", b"This model reads"), occasional)


def report(out: Path, data: Dataset, model: NPDV, run: dict[str, Any], cells: Cells | None = None) -> None:
    scores = run | fit_scores(data, model)
    clusters = clusters_table(data, model)
    with fit_output(out, grouped=data.groups is not None, cells=cells).staged() as folder:
        write_results(folder, data, model, clusters, scores)
        if cells:
            cells.write(folder, data, model)
        written = sorted(path.name + "/" * path.is_dir() for path in folder.iterdir())
    remove_checkpoints(out / "checkpoint")
    show(clusters, scores, dimensions_in_use(model))
    tables = Output(out, "npdv by", ())
    if stale := ", ".join(path.name for path in sorted(out.glob("by-*.csv")) if tables.wrote(path.name)):
        warnings.warn(f"the earlier clusters are still in {stale}; run npdv by again", stacklevel=2)
    if model.chain_agreement_:
        print(f"{model.chain_agreement_}.")
    if not model.convergence_.capped and (unconverged := model.convergence_.warning()):
        warnings.warn(unconverged, stacklevel=2)  # At the cap, `fit` itself has warned.
    print(f"Wrote {', '.join(written)} to {for_terminal(out)}")


def build_model(args: argparse.Namespace) -> NPDV:
    """The model that the options describe. It does not standardise, since the readers already have."""
    options = {role: build_part(role, getattr(args, role)) for role in NAMES if getattr(args, role)}
    if args.components:
        default = "hdp" if args.group_column else "dp"
        (options["prior"],) = build_priors([args.prior or default], args.components).values()
    sizes = {name: getattr(args, name) for name in ("n_components", "max_clusters", "latent_dim")}
    options |= {name: value for name, value in sizes.items() if value}
    if args.chains:
        options["n_chains"] = args.chains
    if args.resolution:
        if args.preset:
            raise InputError(
                f"--preset {args.preset} makes each component a cluster, so it has no --resolution"
            )
        options["clustering"] = PartitionPosterior(args.resolution)
    build = getattr(presets, args.preset.replace("-", "_")) if args.preset else NPDV
    model: NPDV = build(
        **options, standardize=False, device=args.device, random_state=args.seed, verbose=True
    )
    names = ("warm_up", "max_warm_up", "rounds")
    if lengths := {name: n for name in names if (n := getattr(args, name)) is not None}:
        model.schedule = replace(model.schedule or Schedule(), **lengths)
    return model


def write_results(
    folder: Path, data: Dataset, model: NPDV, clusters: pd.DataFrame, scores: dict[str, Any]
) -> None:
    points = points_table(data, model.embedding_, model.cluster_probabilities_, model.cluster_names_)
    write_csv(points, folder / "points.csv")
    write_csv(clusters, folder / "clusters.csv")
    if data.groups is not None:
        write_csv(model.group_weights(), folder / GROUPS_TABLE)
    (folder / "metrics.json").write_text(json.dumps(scores, indent=1) + "\n", encoding="utf-8")
    title = f"{printable(data.name)}: {len(data):,} points in {counted_clusters(model.n_clusters_)}"
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        pictures = data.pictures if isinstance(data, PicturedDataset) else None
        members = member_labels(data, model.labels_)
        figure = map_figure(model.embedding_, members, cluster_names(clusters), title, pictures)
        figure.savefig(folder / "map.png")
        if isinstance(data, PicturedDataset):
            typical_figure(data, model, cluster_names(clusters)).savefig(folder / TYPICAL_FILE)
    found = findings(data, model)
    write_findings(folder / FINDINGS_FILE, found)
    write_fit_page(folder / "report.html", data, model, scores, found)
    save_model(folder / "model", model, data.featurizer)
    save_rows(folder / "rows", data)


def show(clusters: pd.DataFrame, scores: dict[str, Any], kept: str) -> None:
    named = clusters["keywords"].str.len().any()
    numbers = (
        Column("Cluster", justify="left" if any(clusters["name"]) else "right"),
        Column("Size", justify="right"),
    )
    table = Table(*numbers, "Keywords" if named else "Typical rows", box=None, pad_edge=False)
    for row in clusters.itertuples():
        words = row.keywords.split(", ")[:7] if named else filter(None, row[-4:-1])
        title = Text(escape_controls(f"{row.cluster} {row.name}".strip()))
        table.add_row(title, f"{row.size:,}", Text(escape_controls(", ".join(words))))
    Console(highlight=False).print(table)
    print(f"{counted_clusters(scores['n_clusters'])}; {kept}; trained in {scores['training_seconds']:.0f} s.")
    if against := [f"{title} {scores[key]:.3f}" for key, title in HEADLINES.items() if key in scores]:
        print(f"Against the labels: {', '.join(against)}.")
