"""Timed fits. Each method has a process of its own, so that its peak memory is its own too."""

import multiprocessing
import resource
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.generated import warped_classes
from benchmarks.methods.base import Output

WARM_UP_ROWS = 4200
"""From 4,096 rows UMAP finds neighbours with other code, which must be compiled too."""


@dataclass(frozen=True)
class Machine:
    threads: int
    device: str


@dataclass(frozen=True)
class Timing:
    output: Output
    seconds: float
    map_seconds: float
    """Without HDBSCAN."""
    peak_bytes: int


def npdv(X: np.ndarray, seed: int, machine: Machine) -> Output:
    import torch

    from pyro_models import NPDV

    torch.set_num_threads(machine.threads)
    with tempfile.TemporaryDirectory() as folder:  # As in the command, a long fit keeps checkpoints.
        model = NPDV(random_state=seed, device=machine.device).fit(X, checkpoint=folder + "/checkpoint")
    return Output(model.embedding_, model.labels_)


def umap(X: np.ndarray, seed: int, machine: Machine) -> Output:
    """Unseeded, because a seed would hold UMAP to one thread."""
    from umap import UMAP

    return Output(UMAP(n_jobs=machine.threads).fit_transform(_components(X, seed)))


def hdbscan(embedding: np.ndarray) -> np.ndarray:
    """As UMAP's documentation sets it for MNIST: clusters of at least 500 in 70,000."""
    from hdbscan import HDBSCAN

    size = max(10, len(embedding) // 140)
    return np.asarray(HDBSCAN(size, min_samples=10, core_dist_n_jobs=1).fit_predict(embedding))


def opentsne(X: np.ndarray, seed: int, machine: Machine) -> Output:
    from openTSNE import TSNE

    return Output(np.array(TSNE(n_jobs=machine.threads, random_state=seed).fit(_components(X, seed))))


def pacmap(X: np.ndarray, seed: int, machine: Machine) -> Output:
    """PaCMAP takes principal components itself."""
    from pacmap import PaCMAP

    return Output(PaCMAP(random_state=seed).fit_transform(np.array(X)))


METHODS: dict[str, Callable[[np.ndarray, int, Machine], Output]] = {
    "npdv": npdv,
    "umap-hdbscan": umap,
    "opentsne": opentsne,
    "pacmap": pacmap,
}


def worker() -> ProcessPoolExecutor:
    """For one method's calls of `timed`, from the fewest rows to the most."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def timed(method: str, path: Path, seed: int, machine: Machine) -> Timing:
    """Fit the .npy file, memory-mapped."""
    X = np.load(path, mmap_mode="r")
    with warnings.catch_warnings(action="ignore"):
        _warm_up(method, X.shape[1], machine)
        return _fit(method, X, seed, machine)


@cache
def _warm_up(method: str, columns: int, machine: Machine) -> None:
    """Import and compile."""
    _fit(method, np.tile(warped_classes(WARM_UP_ROWS).X, 3)[:, :columns].copy(), 0, machine)


def _fit(method: str, X: np.ndarray, seed: int, machine: Machine) -> Timing:
    started = time.perf_counter()
    output = METHODS[method](X, seed, machine)
    map_seconds = time.perf_counter() - started
    if method.endswith("hdbscan") and output.embedding is not None:
        output = Output(output.embedding, hdbscan(output.embedding))
    return Timing(output, time.perf_counter() - started, map_seconds, _peak_bytes())


def _peak_bytes() -> int:
    """On Linux `getrusage` would count the parent's peak too."""
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


def _components(X: np.ndarray, seed: int) -> np.ndarray:
    from sklearn.decomposition import PCA

    return np.array(X if X.shape[1] <= 50 else PCA(50, random_state=seed).fit_transform(X))
