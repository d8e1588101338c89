"""What `npdv compare` does."""

import argparse
import copy
import sys
import time
import warnings
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score

from pyro_models.cli.npdv.compare.figures import counts_figure, maps_figure, sensitivity_figure
from pyro_models.cli.npdv.compare.options import SHARED
from pyro_models.cli.npdv.compare.results import Result, Run, counts_table, results_table, runs_table, show
from pyro_models.cli.npdv.compare.sweep import Setting, Sweep
from pyro_models.cli.npdv.data import read_data
from pyro_models.cli.npdv.parts import build_part, build_priors
from pyro_models.cli.npdv.raw_counts import in_own_units
from pyro_models.cli.output_folder import Output
from pyro_models.data.dataset import Dataset
from pyro_models.errors import InputError, TrainingError
from pyro_models.metrics import knn_accuracy
from pyro_models.npdv import NPDV, presets
from pyro_models.npdv.inference.fit import Settings
from pyro_models.npdv.inputs.initialisation import LATENT_DIM
from pyro_models.npdv.part_checks import check_prior_and_guide
from pyro_models.reports.spreadsheets import write_csv
from pyro_models.runtime.devices import resolve_device
from pyro_models.runtime.names import for_terminal
from pyro_models.runtime.parts import Start
from pyro_models.runtime.seeding import seeded

MAX_HELD_OUT = 2000
MAX_PAIRS, MAX_FITS = 64, 1024
NEIGHBOURS = 10
RESULTS = ("comparison.csv", "runs.csv", "n_clusters.csv", "maps.png", "n_clusters.png", "sensitivity.png")
Rows = NDArray[np.intp]


def compare(args: argparse.Namespace) -> None:
    priors = build_priors(args.priors, args.components)
    guides = {text: build_part("guide", text) for text in args.guides}
    shared = {role: build_part(role, getattr(args, role)) for role in SHARED if getattr(args, role)}
    if len(priors) * len(guides) > MAX_PAIRS:
        raise InputError(f"{len(priors)} priors and {len(guides)} guides make more than {MAX_PAIRS} pairs")
    shared |= {name: size for name in ("max_clusters", "latent_dim") if (size := getattr(args, name))}
    build = getattr(presets, args.preset.replace("-", "_")) if args.preset else NPDV
    common = build(
        **shared, standardize=False, device=resolve_device(args.device), random_state=args.seed, verbose=True
    )
    models: dict[tuple[str, str, Setting | None], NPDV] = {
        (p, g, None): clone(common).set_params(prior=priors[p], guide=guides[g])
        for p, g in product(priors, guides)
    }
    if sweep := Sweep.parse(args.vary) if args.vary else None:
        models = {
            (p, g, at): varied for (p, g, _), model in models.items() for at, varied in sweep.over(model)
        }
        if not any(setting for _, _, setting in models):
            raise InputError(sweep.no_such_option(next(iter(models.values()))))
    seeds = list(dict.fromkeys(args.seeds or [args.seed]))
    if len(models) > MAX_PAIRS or len(models) * len(seeds) > MAX_FITS:
        raise InputError(
            f"{len(models):,} settings with {len(seeds):,} seeds are too many; "
            f"the limits are {MAX_PAIRS} settings and {MAX_FITS:,} fits"
        )
    source = args.corpus or args.dataset or args.input.absolute().stem
    out = args.out or Path("runs", f"{source}-compare-seed{args.seed}")
    output = Output(out, "npdv compare", RESULTS, ("comparison.csv", b"prior,guide,log_density,"))
    output.check(args.input)
    data = in_own_units(read_data(args), shared.get("likelihood"))
    if "likelihood" in shared:  # Before the split, so that an error names the file's own row.
        shared["likelihood"].as_real(data.features)
    fitted, held_out = split(data, args.held_out, args.seed)

    sizes = (
        len(fitted),
        args.latent_dim or min(LATENT_DIM, data.features.shape[1]),
        Settings.of(common).truncation(len(fitted)),
    )
    results = [Result(*names, refusal(m.prior, m.guide, *sizes)) for names, m in models.items()]
    for result in (result for result in results if result.problem):
        warnings.warn(f"{result.title} is refused: {result.problem}", stacklevel=1)
    results = [
        result if result.problem else _fit_seeds(result, model, seeds, data, fitted, held_out)
        for result, model in zip(results, models.values(), strict=True)
    ]
    if not any(result.runs for result in results):
        raise InputError("none of the pairs of prior and guide can be fitted")

    table = results_table(results)
    with output.staged() as folder:
        write_csv(table, folder / "comparison.csv")
        write_csv(runs_table(results), folder / "runs.csv")
        write_csv(counts_table(results), folder / "n_clusters.csv")
        maps_figure(results).savefig(folder / "maps.png")
        counts_figure(results).savefig(folder / "n_clusters.png")
        if sweep:
            sensitivity_figure(results, sweep.name).savefig(folder / "sensitivity.png")
        written = sorted(path.name for path in folder.iterdir())
    show(table, results, len(fitted), len(held_out))
    print(f"Wrote {', '.join(written)} to {for_terminal(out)}")


def _fit_seeds(
    result: Result, model: NPDV, seeds: Sequence[int], data: Dataset, fitted: Rows, held_out: Rows
) -> Result:
    """A seed whose training stops is left out, and named as the `problem`."""
    runs, problems = [], []
    for seed in seeds:
        which = f"seed {seed}" if len(seeds) > 1 else ""
        title = ", ".join(filter(None, [result.title, which]))
        print(f"Fitting {title}", file=sys.stderr, flush=True)
        try:
            runs.append(
                Run(seed, **measure(clone(model).set_params(random_state=seed), data, fitted, held_out))
            )
        except TrainingError as error:
            problems.append(": ".join(filter(None, [which, str(error)])))
            warnings.warn(f"{title} failed: {error}", stacklevel=1)
    return replace(result, runs=runs, problem="; ".join(problems))


def split(data: Dataset, share: float, seed: int) -> tuple[Rows, Rows]:
    """The rows to fit and those to hold out. Texts with no usable word are in neither."""
    usable = np.arange(len(data)) if data.empty is None else np.flatnonzero(~data.empty)
    count = min(round(share * len(usable)), MAX_HELD_OUT)
    if share >= 1 or count < 2 or len(usable) - count < 3:
        raise InputError(
            f"--held-out {share:g} of {len(usable):,} rows must leave at least 3 to fit and 2 to score"
        )
    shuffled = np.random.default_rng(seed).permutation(usable)
    return np.sort(shuffled[count:]), np.sort(shuffled[:count])


def refusal(prior: Any, guide: Any, count: int, dims: int, truncation: int) -> str:
    """Why `NPDV.fit` would refuse the pair on data of this size, or nothing."""
    prior, guide, cpu = copy.deepcopy(prior), copy.deepcopy(guide), torch.device("cpu")
    with seeded(0, cpu):
        latents = torch.randn(count, dims, device=cpu)
        start = Start(latents, latents, latents, torch.ones_like(latents[0]), 2, truncation)
        try:
            prior.setup(start)
            guide.setup(start)
            check_prior_and_guide(prior, guide, start.batch(), dims)
        except InputError as error:
            return str(error)
    return ""


def measure(model: NPDV, data: Dataset, fitted: Rows, held_out: Rows) -> dict[str, Any]:
    def covariates(rows: Rows) -> dict[str, list[Any]] | None:
        return {name: [cells[row] for row in rows] for name, cells in data.covariates.items()} or None

    started = time.monotonic()
    model.fit(data.features[fitted], covariates=covariates(fitted))
    scores = {"clusters": model.n_clusters_, "seconds": time.monotonic() - started}
    if data.labels is not None and (labelled := data.labels[fitted] != "").sum() > NEIGHBOURS:
        labels = data.labels[fitted][labelled]
        scores["ari"] = adjusted_rand_score(labels, model.labels_[labelled])
        scores["knn_accuracy"] = knn_accuracy(model.embedding_[labelled], labels, NEIGHBOURS)
    densities = model.score_samples(data.features[held_out], covariates=covariates(held_out))
    return {
        "scores": scores,
        "log_densities": densities,
        "embedding": model.embedding_,
        "labels": model.labels_,
        "counts": model.n_clusters_posterior(),
    }
