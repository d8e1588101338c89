"""NPDV as a method of the benchmark, cached under a checksum of the model's code."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, Protocol

import numpy as np

import pyro_models
from benchmarks.methods.base import Output, versions
from benchmarks.source_checksum import source_checksum

_UNUSED_BY_FIT = {"cli", "metrics", "protovae", "reports"}


class Estimator(Protocol):
    """Has `embedding_`, `labels_` and `cluster_probabilities_` after `fit`."""

    def fit(self, Y: np.ndarray, /) -> Any: ...


def default_npdv(seed: int) -> Estimator:
    return pyro_models.NPDV(random_state=seed)


@dataclass(frozen=True)
class NPDVMethod:
    """`build(seed)` makes the estimator; `source` is the checksum of the code that `build` adds."""

    name: str = "npdv"
    build: Callable[[int], Estimator] = default_npdv
    source: str = ""

    def recipe(self, X: np.ndarray) -> str:
        return f"{self.name} {self.source}; {_model_version()}"

    def warm_up(self, X: np.ndarray) -> None:
        _model_version()

    def fit(self, X: np.ndarray, seed: int) -> Output:
        model = self.build(seed).fit(X.copy())
        return Output(model.embedding_, model.labels_, model.cluster_probabilities_.max(axis=1))


def model_sources() -> list[Path]:
    package = Path(pyro_models.__file__).parent
    parts = (p for p in sorted(package.iterdir()) if p.suffix == ".py" or (p / "__init__.py").exists())
    return [Path(__file__), *(part for part in parts if part.name not in _UNUSED_BY_FIT)]


@cache
def _model_version() -> str:
    import torch

    # Read and imported together, once, so that an edit during a run cannot mislabel its results.
    checksum = source_checksum(model_sources())
    import_module("pyro_models.npdv")
    device = "cuda" if torch.cuda.is_available() else "cpu"
    return f"source {checksum}; {device}; {versions('torch', 'pyro-ppl', 'gpytorch', 'scikit-learn')}"
