"""What `protovae study` does: the runs that have no result yet, and then the table and figures.

A run's folder is DATA/SETTING/METHOD/seedN, with `result.json`, `model/` and `checkpoint/`. A run that
diverges is named, the others go on, and the exit status is 1. `--minutes` does not interrupt scoring, and the
time of a slice that is killed outright is not counted.
"""

import argparse
import json
import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from pyro_models.cli.output_folder import Output, staged
from pyro_models.cli.protovae.choices import DATASETS, choose_pairs, choose_stages
from pyro_models.cli.protovae.commands import add_factors, choose_protocol
from pyro_models.cli.protovae.study_config import StudyRun, read_study
from pyro_models.data.images import ImageSet
from pyro_models.errors import InputError, TrainingError
from pyro_models.protovae import Checkpoints, DisCo, ProtoVAE, settings
from pyro_models.protovae.evaluation import evaluate, grid_of
from pyro_models.reports.protovae.figures import FIGURES, save_figures
from pyro_models.reports.protovae.study import Row, planes_figure, scores_figure, study_table
from pyro_models.runtime.distributed import world_size
from pyro_models.runtime.training.resuming import changed_setting

RESULT, TIMES = "result.json", "seconds.json"
Load = Callable[[str], ImageSet]


@dataclass(frozen=True)
class _RowCheckpoints(Checkpoints):
    """A new seed of a row that began under the former defaults is fitted as if it had begun so too."""

    former: dict[str, Any] | None = None

    def resumed_settings(self) -> dict[str, Any] | None:
        return super().resumed_settings() or self.former


def study(args: argparse.Namespace) -> None:
    deadline = time.monotonic() + (math.inf if args.minutes is None else 60 * args.minutes)
    runs, out = read_study(args.config, args.seeds, args.options), args.out or Path("runs", "study")
    if world_size() > 1:
        raise InputError("a study is one process; to use several GPUs, give each its own --seeds")
    _summary(out, args.config.stem).check(args.config)
    for run in runs if args.figures else ():
        _figures(out / run.folder).check()
    load: Load = cache(lambda name: DATASETS[name].load())
    waiting, failures = [run for run in runs if _result(out, run) is None], []
    for run in waiting:
        print(f"{run.folder}: {run.command}", file=sys.stderr, flush=True)
        try:
            _complete(run, out, load(run.dataset), deadline)
        except TrainingError as error:
            failures.append(f"{run.folder}: {error}")
        except KeyboardInterrupt:
            if time.monotonic() < deadline:
                raise
        if time.monotonic() >= deadline:
            break

    rows = _rows(runs, out, load)
    if rows:
        _report(rows, out, args.config.stem, figures=args.figures)
    done = sum(len(row.results) for row in rows)
    more = "" if done == len(runs) else " Run the same command to continue."
    print(f"{done} of {len(runs)} runs are done, in {out}.{more}")
    if failures:
        raise TrainingError(f"{len(failures)} failed; the first was {failures[0]}")


def _complete(run: StudyRun, out: Path, images: ImageSet, deadline: float) -> None:
    grid_of(images)  # fail before training if there is nothing to score against
    folder, (model, disco), recipe = out / run.folder, _stages(out, run), _recipe(out, run)

    former = _former_settings(out, run)

    def checkpoints(name: str) -> Checkpoints:
        fresh = _RowCheckpoints(folder / name, False, run.args.checkpoint_seconds, deadline, former)
        return replace(fresh, resume=fresh.exists())

    with _timed(folder / TIMES) as seconds:
        model.fit(images, pairs=choose_pairs(run.args, images), checkpoints=checkpoints("checkpoint"))
        if disco:
            model.fit_disco(images, disco, checkpoints=checkpoints("checkpoint-disco"))
        if run.args.factors:
            add_factors(model, images)
    scores = evaluate(model, images, replace(choose_protocol(run.args, model), further=False))
    about = {"command": run.command, "data": images.description, "device": str(model.networks_.device)}
    with staged(folder) as stage:
        model.save(stage / "model")
        (stage / RESULT).write_text(json.dumps(about | scores | seconds | {"recipe": recipe}, indent=1))


@contextmanager
def _timed(path: Path) -> Iterator[dict[str, float]]:
    """Seconds of training, summed over the slices that end in a checkpoint."""
    seconds = _json(path) if path.exists() else {"wall_seconds": 0.0, "cpu_seconds": 0.0}
    wall, cpu = time.monotonic(), time.process_time()
    try:
        yield seconds
    finally:
        seconds["wall_seconds"] += time.monotonic() - wall
        seconds["cpu_seconds"] += time.process_time() - cpu
        if path.parent.exists():
            with staged(path.parent) as stage:
                (stage / path.name).write_text(json.dumps(seconds))


def _former_settings(out: Path, run: StudyRun) -> dict[str, Any] | None:
    """The settings of a seed of this run's row that began under the former defaults, if there is one."""
    for folder in sorted((out / run.folder).parent.glob("seed*")):
        found: dict[str, Any] | None = None
        if (folder / RESULT).exists():
            found = _json(folder / RESULT).get("recipe")
        else:
            with suppress(InputError):  # Another process, with other seeds, may be replacing it.
                found = Checkpoints(folder / "checkpoint", resume=True).resumed_settings()
        if settings.has_former_defaults(found):
            return found
    return None


def _stages(out: Path, run: StudyRun) -> tuple[ProtoVAE, DisCo | None]:
    """What the run trains. A row keeps the defaults that it began with, so that its seeds can be averaged."""
    try:
        model, disco = choose_stages(run.args)
    except InputError as error:
        raise InputError(f"method {run.method!r}, setting {run.setting!r}: {error}") from None
    earlier = _former_settings(out, run)
    settings.warn_of_former_defaults(model, earlier)
    return model.set_params(objective=settings.options_of(model, earlier)["objective"]), disco


def _recipe(out: Path, run: StudyRun) -> dict[str, Any]:
    """All that decides the run's result."""
    model, disco = _stages(out, run)
    rest = {"disco": disco and asdict(disco), "pairs": run.args.pairs, "bf16": run.args.bf16}
    rest["factors"] = run.args.factors or None
    described = settings.describe(model, _former_settings(out, run))
    return described | rest | {"protocol": choose_protocol(run.args, model).name}


def _result(out: Path, run: StudyRun) -> dict[str, Any] | None:
    recipe, path = _recipe(out, run), out / run.folder / RESULT
    if not path.exists():
        return None
    result = _json(path)
    if change := changed_setting(result.get("recipe", {}), recipe):
        raise InputError(f"{path} is of another run: its {change}; choose another --out")
    return result


def _json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError):
        raise InputError(f"{path} is damaged; delete it and run the study again") from None


def _rows(runs: list[StudyRun], out: Path, load: Load) -> list[Row]:
    rows: dict[tuple[str, str, str], Row] = {}
    for run in runs:
        if result := _result(out, run):
            names = (run.dataset, run.setting, run.method)
            row = rows.setdefault(names, Row(*names, load(run.dataset)))
            row.results.append(result)
            row.folders.append(out / run.folder)
            row.models.append(ProtoVAE.load(out / run.folder / "model", run.args.device))
    return list(rows.values())


def _summary(out: Path, name: str) -> Output:
    names = (f"{name}.md", f"{name}.png", f"{name}-planes.png")
    return Output(out, f"protovae study {name}", names, (f"*/*/*/seed*/{RESULT}", b"{"))


def _figures(folder: Path) -> Output:
    return Output(folder, "protovae study", FIGURES, (RESULT, b"{"))


def _report(rows: list[Row], out: Path, name: str, *, figures: bool) -> None:
    table = study_table(rows)
    with _summary(out, name).staged() as stage:
        (stage / f"{name}.md").write_text(table, encoding="utf-8")
        scores_figure(rows).savefig(stage / f"{name}.png", dpi=100)
        if planes := planes_figure(rows):
            planes.savefig(stage / f"{name}-planes.png", dpi=100)
    for row in rows if figures else []:
        with _figures(row.folders[0]).staged() as stage:
            save_figures(row.models[0], row.images, stage, f"{row.method} on {row.images.description}")
    print(table)
