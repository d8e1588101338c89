"""Timed fits. Each method has a process of its own, so that its peak memory is its own too."""

import gc
import multiprocessing
import resource
import sys
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.generated import warped_classes
from benchmarks.methods.base import Output

WARM_UP_ROWS = 4200
"""From 4,096 rows UMAP finds neighbours with other code, which must be compiled too."""


@dataclass(frozen=True)
class Machine:
    threads: int
    device: str
    folder: Path
    """For temporary files, which all the workers can see."""
    sample_size: int | None = None
    """NPDV's."""


@dataclass(frozen=True)
class Fit:
    output: Output
    transform: Callable[[np.ndarray], object] | None = None


@dataclass(frozen=True)
class Timing:
    output: Output
    seconds: float
    map_seconds: float
    """Without HDBSCAN."""
    peak_bytes: int
    transform_seconds: float | None = None


def npdv(X: np.ndarray, seed: int, machine: Machine) -> Fit:
    import torch

    from pyro_models import NPDV
    from pyro_models.npdv import Schedule

    torch.set_num_threads(machine.threads)
    schedule = Schedule(sample_size=machine.sample_size)
    model = NPDV(random_state=seed, device=machine.device, schedule=schedule)
    model.fit(X, checkpoint=machine.folder / "checkpoint")  # As in the command, a long fit keeps checkpoints.
    return Fit(Output(model.embedding_, model.labels_), model.transform)


def umap(X: np.ndarray, seed: int, machine: Machine) -> Fit:
    """Unseeded, because a seed would hold UMAP to one thread."""
    from sklearn.pipeline import make_pipeline
    from umap import UMAP

    model = make_pipeline(_components(X, seed), UMAP(n_jobs=machine.threads))
    return Fit(Output(model.fit_transform(X)), model.transform)


def hdbscan(embedding: np.ndarray) -> np.ndarray:
    """As UMAP's documentation sets it for MNIST: clusters of at least 500 in 70,000."""
    from hdbscan import HDBSCAN

    size = max(10, len(embedding) // 140)
    return np.asarray(HDBSCAN(size, min_samples=10, core_dist_n_jobs=1).fit_predict(embedding))


def opentsne(X: np.ndarray, seed: int, machine: Machine) -> Fit:
    from openTSNE import TSNE

    rows = _components(X, seed).fit_transform(X)
    return Fit(Output(np.array(TSNE(n_jobs=machine.threads, random_state=seed).fit(rows))))


def pacmap(X: np.ndarray, seed: int, machine: Machine) -> Fit:
    """PaCMAP takes principal components itself."""
    from pacmap import PaCMAP

    return Fit(Output(PaCMAP(random_state=seed).fit_transform(np.array(X))))


def evoc(X: np.ndarray, seed: int, machine: Machine) -> Fit:
    """Unseeded, as UMAP is. It draws no map, and its noise counts as one cluster."""
    from evoc import EVoC

    return Fit(Output(labels=EVoC().fit_predict(np.array(X))))


METHODS: dict[str, Callable[[np.ndarray, int, Machine], Fit]] = {
    "npdv": npdv,
    "umap-hdbscan": umap,
    "opentsne": opentsne,
    "pacmap": pacmap,
    "evoc": evoc,
}


def worker() -> ProcessPoolExecutor:
    """For one method's calls of `timed`, from the fewest rows to the most."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def join(rank: int, size: int, machine: Machine) -> None:
    """Make this worker one of `size` that share each of NPDV's fits."""
    from torch import distributed

    distributed.init_process_group(
        init_method=(machine.folder / "group").as_uri(), rank=rank, world_size=size
    )


def timed(method: str, path: Path, seed: int, machine: Machine, new_rows: np.ndarray | None = None) -> Timing:
    """Fit the .npy file, memory-mapped. Then place any `new_rows`, which does not count towards the peak."""
    X = np.load(path, mmap_mode="r")
    with warnings.catch_warnings(action="ignore"):
        _warm_up(method, X.shape[1], machine, new_rows is not None)
        return _fit(method, X, seed, machine, new_rows)


@cache
def _warm_up(method: str, columns: int, machine: Machine, transforms: bool) -> None:
    """Import and compile."""
    rows = np.tile(warped_classes(WARM_UP_ROWS + 2000).X, 4)[:, :columns].copy()
    _fit(method, rows[:WARM_UP_ROWS], 0, machine, rows[-100:] if transforms else None)
    if method == "npdv":  # A large fit has other loops.
        _fit(
            method,
            rows[:WARM_UP_ROWS],
            0,
            replace(machine, sample_size=1000),
            rows[WARM_UP_ROWS:] if transforms else None,
        )


def _fit(method: str, X: np.ndarray, seed: int, machine: Machine, new_rows: np.ndarray | None) -> Timing:
    gc.collect()
    if sys.platform == "linux":
        Path("/proc/self/clear_refs").write_text("5")  # The peak starts again from what is held now.
    started = time.perf_counter()
    fit = METHODS[method](X, seed, machine)
    output, map_seconds = fit.output, time.perf_counter() - started
    if method.endswith("hdbscan") and output.embedding is not None:
        output = Output(output.embedding, hdbscan(output.embedding))
    timing = Timing(output, time.perf_counter() - started, map_seconds, _peak_bytes())
    if new_rows is None or fit.transform is None:
        return timing
    started = time.perf_counter()
    fit.transform(new_rows)
    return replace(timing, transform_seconds=time.perf_counter() - started)


def _peak_bytes() -> int:
    """On Linux `getrusage` would count the parent's peak too."""
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


def _components(X: np.ndarray, seed: int) -> Any:
    from sklearn.decomposition import PCA
    from sklearn.preprocessing import FunctionTransformer

    return FunctionTransformer(np.array) if X.shape[1] <= 50 else PCA(50, random_state=seed)
