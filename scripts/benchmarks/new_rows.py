"""Held-out rows: NPDV's placement against UMAP's, and its imputation against KNNImputer's."""

import argparse
import importlib.util
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np
import torch
from scipy.stats import norm
from sklearn.impute import KNNImputer
from sklearn.neighbors import KNeighborsClassifier

from benchmarks.markdown import number, table
from benchmarks.sets import LabelledSet, read_folder
from pyro_models import NPDV
from pyro_models.cli.command import Parser, run, whole_number
from pyro_models.errors import InputError
from pyro_models.metrics.maps import knn_accuracy

HELD_OUT = 0.2
HIDDEN = 0.2
NEIGHBOURS = 10


@dataclass(frozen=True)
class Split:
    """`hidden` marks the cells of `new.X` that are taken away to be imputed."""

    fitted: LabelledSet
    new: LabelledSet
    hidden: np.ndarray

    @classmethod
    def of(cls, data: LabelledSet, seed: int) -> "Split":
        # A stream of its own: a set that was shuffled with the same seed would be split by its old order.
        random = np.random.default_rng(seed).spawn(1)[0]
        held = random.permutation(len(data.X)) < HELD_OUT * len(data.X)
        fitted, new = (LabelledSet(data.name, data.X[rows], data.y[rows]) for rows in (~held, held))
        return cls(fitted, new, random.random(new.X.shape) < HIDDEN)

    @property
    def with_gaps(self) -> np.ndarray:
        return np.where(self.hidden, np.nan, self.new.X)

    def accuracy(self, embedding: np.ndarray, placed: np.ndarray) -> float:
        """Share of the new rows whose label wins the vote of the nearest fitted rows in the map."""
        return float(KNeighborsClassifier(NEIGHBOURS).fit(embedding, self.fitted.y).score(placed, self.new.y))

    def error(self, filled: np.ndarray) -> float:
        """Root mean square error on the hidden cells, as a share of that of the columns' means."""
        errors = [(guess - self.new.X)[self.hidden] for guess in (filled, self.fitted.X.mean(0))]
        return float(np.linalg.norm(errors[0]) / np.linalg.norm(errors[1]))

    def coverage(self, filled: np.ndarray, std: np.ndarray) -> float:
        """Share of the hidden cells within their 90% interval. Constant columns are left out."""
        counted = self.hidden & (np.ptp(self.fitted.X, axis=0) > 0)
        return float(np.mean((abs(filled - self.new.X) <= norm.ppf(0.95) * std)[counted]))


@dataclass(frozen=True)
class Scores:
    fitted: float
    placed: float
    umap_placed: float
    error: float
    knn_error: float
    coverage: float
    milliseconds: float


def measure(model: NPDV, split: Split, peer: Callable[[Split], float]) -> Scores:
    started = time.process_time()
    placed = model.transform(split.new.X)
    seconds = time.process_time() - started
    filled, std = model.impute(split.with_gaps, return_std=True)
    return Scores(
        knn_accuracy(model.embedding_, split.fitted.y, NEIGHBOURS),
        split.accuracy(model.embedding_, placed),
        peer(split),
        split.error(filled),
        split.error(KNNImputer().fit(split.fitted.X).transform(split.with_gaps)),
        split.coverage(filled, std),
        1000 * seconds / len(placed),
    )


def umap_accuracy(split: Split, seed: int) -> float:
    threads = torch.get_num_threads()
    from umap import UMAP

    umap = UMAP(random_state=seed, n_jobs=1).fit(split.fitted.X)
    placed = umap.transform(split.new.X)
    torch.set_num_threads(threads)  # Importing UMAP starts numba's pool, which resets PyTorch's threads.
    return split.accuracy(umap.embedding_, placed)


def fitted_model(data: LabelledSet, seed: int, models: Path | None) -> NPDV:
    if models is None:
        return NPDV(random_state=seed).fit(data.X)
    folder = models / f"{data.name}-{data.checksum[:8]}-seed{seed}"
    if not folder.exists():
        NPDV(random_state=seed).fit(data.X).save(folder)
    return NPDV.load(folder)


def report(scores: dict[str, Scores]) -> str:
    rows = {name: astuple(result) for name, result in scores.items()}
    rows["mean"] = tuple(np.mean(list(rows.values()), axis=0))
    header = ["Set", "Fitted", "Placed", "UMAP placed", "Error", "KNNImputer", "Coverage", "ms a row"]
    cells = [[name, *map(number, row[:-1]), number(row[-1], ".1f")] for name, row in rows.items()]
    return table("New rows", header, cells)


def benchmark(args: argparse.Namespace) -> None:
    if importlib.util.find_spec("umap") is None:
        raise InputError('UMAP is not installed; run: pip install -c constraints.txt -e ".[bench]"')
    scores = {}
    for data in read_folder(args.folder, args.sets):
        split = Split.of(data, args.seed)
        model = fitted_model(split.fitted, args.seed, args.models)
        scores[data.name] = measure(model, split, lambda rows: umap_accuracy(rows, args.seed))
        print(f"{data.name}: {scores[data.name]}", file=sys.stderr, flush=True)
    print(report(scores))


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser(description="Measure NPDV on held-out rows. A Markdown table goes to standard output.")
    parser.add_argument("folder", type=Path, help="a folder of .npz sets with the keys X and y")
    parser.add_argument("--sets", nargs="+", metavar="NAME", help="file names without .npz (default: all)")
    parser.add_argument("--seed", type=whole_number(0), default=0, metavar="N", help="default: 0")
    parser.add_argument(
        "--models", type=Path, metavar="DIR", help="keep the fits here, and use those that are there already"
    )
    parser.set_defaults(handler=benchmark)
    return run(parser, argv)
