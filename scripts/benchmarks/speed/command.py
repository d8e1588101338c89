"""The speed benchmark's command line. Nothing is cached: times compare only within one run."""

import argparse
import os
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import wait
from contextlib import ExitStack
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks import generated
from benchmarks.markdown import MISSING, table
from benchmarks.sets import LabelledSet
from benchmarks.speed import timed_fits
from pyro_models.cli.command import Parser, run, whole_number
from pyro_models.cli.output_folder import check_writable
from pyro_models.errors import InputError

HEADER = (
    "Rows",
    "Method",
    "Runs",
    "Seconds",
    "Without HDBSCAN",
    "New rows, s",
    "Peak GB",
    "10-NN",
    "ARI",
    "Clusters",
)


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser(
        description="Time whole fits, after a warm-up that imports and compiles. A Markdown table goes to "
        "standard output. The methods take turns, on memory-mapped rows. NPDV's time includes checkpoints, "
        "and UMAP's and openTSNE's include their 50 principal components. UMAP and EVoC are unseeded, which "
        "lets them use all the threads. HDBSCAN is the hdbscan package, with min_samples=10 and clusters of "
        "at least N / 140 rows and at least 10. Noise counts as one cluster. Peak memory is the process's "
        "during the fit, with its libraries and compiled code."
    )
    parser.add_argument("data", choices=["mnist", "generated"], help="generated: 20 classes in 50 columns")
    parser.add_argument("--rows", nargs="+", type=whole_number(100), default=[10_000], metavar="N")
    methods = list(timed_fits.METHODS)
    parser.add_argument("--methods", nargs="+", choices=methods, default=methods, help="default: all")
    parser.add_argument("--seeds", nargs="+", type=whole_number(0), default=[0], metavar="N")
    parser.add_argument(
        "--once", nargs="+", choices=methods, default=[], help="only the first seed for these"
    )
    parser.add_argument("--threads", type=whole_number(1), default=2, metavar="N", help="default: 2")
    parser.add_argument(
        "--processes", type=whole_number(1), default=1, metavar="N", help="that share NPDV's fit"
    )
    parser.add_argument(
        "--new-rows", type=whole_number(0), default=0, metavar="N", help="time `transform` too"
    )
    parser.add_argument("--device", default="cpu", help="NPDV's; default: cpu")
    parser.add_argument("--maps", type=Path, metavar="DIR", help="draw each method's first map here")
    parser.set_defaults(handler=benchmark)
    return run(parser, argv)


def benchmark(args: argparse.Namespace) -> None:
    if args.maps:
        check_writable(args.maps)
    for library in ("OMP", "MKL", "OPENBLAS", "NUMBA"):
        os.environ[f"{library}_NUM_THREADS"] = str(args.threads)  # For the timed processes.
    if args.processes > 1 and args.methods != ["npdv"]:
        raise InputError("only NPDV's fit is shared among processes; add --methods npdv")
    lines = []
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        machine, ranks = timed_fits.Machine(args.threads, args.device, folder), range(args.processes)
        workers = {
            method: [stack.enter_context(timed_fits.worker()) for _ in ranks] for method in args.methods
        }
        if args.processes > 1:
            wait([workers["npdv"][rank].submit(timed_fits.join, rank, len(ranks), machine) for rank in ranks])
        for count in sorted(set(args.rows)):
            data, new_rows = split(read(args.data, count + args.new_rows), count)
            np.save(path := folder / f"{count}.npy", data.X)
            timings: dict[str, list[timed_fits.Timing]] = {method: [] for method in workers}
            # The methods take turns, so that other load on the machine slows them equally.
            for seed, (method, team) in product(args.seeds, workers.items()):
                if method in args.once and timings[method]:
                    continue
                jobs = [
                    worker.submit(timed_fits.timed, method, path, seed, machine, new_rows) for worker in team
                ]
                timings[method].append(max((job.result() for job in jobs), key=lambda run: run.peak_bytes))
                figures = summary(timings[method][-1:], data.y)
                print(count, method, f"seed {seed}:", *figures, file=sys.stderr, flush=True)
            for method, runs in timings.items():
                lines.append([f"{count:,}", method, len(runs), *summary(runs, data.y)])
                if args.maps and runs[0].output.embedding is not None:
                    draw(runs[0], data, args.maps / f"{data.name}-{count}-{method}.png")
    setting = f"{args.threads} threads" + f" in each of {args.processes} processes" * (args.processes > 1)
    print(table(args.data, HEADER, lines, f"Means; {setting}; NPDV on {args.device}."))


def split(data: LabelledSet, count: int) -> tuple[LabelledSet, np.ndarray | None]:
    """The first `count` rows, and any others."""
    return LabelledSet(data.name, data.X[:count], data.y[:count]), data.X[count:] if len(
        data.X
    ) > count else None


def read(name: str, count: int) -> LabelledSet:
    if name == "generated":
        return generated.warped_classes(count)
    from pyro_models.data.numeric_sets import load_mnist

    data = load_mnist(count)
    if len(data) < count:
        raise InputError(f"MNIST has {len(data):,} images, not {count:,}")
    return LabelledSet(name, np.asarray(data.features), np.asarray(data.labels))


def summary(timings: Sequence[timed_fits.Timing], truth: np.ndarray) -> list[str]:
    from sklearn.metrics import adjusted_rand_score

    from pyro_models.metrics.maps import knn_accuracy

    maps = [timing.output.embedding for timing in timings if timing.output.embedding is not None]
    labelings = [timing.output.labels for timing in timings if timing.output.labels is not None]
    figures = [
        ([timing.seconds for timing in timings], ".1f"),
        ([timing.map_seconds for timing in timings], ".1f"),
        ([timing.transform_seconds for timing in timings if timing.transform_seconds is not None], ".1f"),
        ([max(timing.peak_bytes for timing in timings) / 1e9], ".2f"),
        ([knn_accuracy(embedding, truth) for embedding in maps], ".3f"),
        ([adjusted_rand_score(truth, labels) for labels in labelings], ".3f"),
        ([len(np.unique(labels)) for labels in labelings], ".3g"),
    ]
    return [format(np.mean(values), style) if values else MISSING for values, style in figures]


def draw(timing: timed_fits.Timing, data: LabelledSet, path: Path) -> None:
    """Coloured by the method's clusters, or else by the true classes."""
    from pyro_models.reports.npdv.maps import map_figure

    embedding, labels = timing.output.embedding, timing.output.labels
    assert embedding is not None
    kinds, groups = np.unique(data.y if labels is None else labels, return_inverse=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    map_figure(embedding, groups, [str(kind) for kind in kinds], path.stem).savefig(path)
