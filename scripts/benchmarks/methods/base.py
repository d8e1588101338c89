"""The interface of a benchmarked method, and its output."""

from dataclasses import dataclass
from importlib import metadata
from typing import Protocol

import numpy as np

from pyro_models.errors import InputError


@dataclass(frozen=True)
class Output:
    """A map (N, 2 or 3), cluster labels (N,) and each label's confidence (N,), where a method has them."""

    embedding: np.ndarray | None = None
    labels: np.ndarray | None = None
    confidence: np.ndarray | None = None


class Method(Protocol):
    def recipe(self, X: np.ndarray) -> str:
        """The cache key: the settings and versions that decide the output, given data and seed."""

    def warm_up(self, X: np.ndarray) -> None:
        """Import and compile, so that a `fit` of `X` is timed without either."""

    def fit(self, X: np.ndarray, seed: int) -> Output: ...


@dataclass(frozen=True)
class OnMap:
    """A clusterer run on another method's map. The map is computed once, and its time is added."""

    mapper: Method
    clusterer: Method


def versions(*packages: str) -> str:
    try:
        return ", ".join(f"{package} {metadata.version(package)}" for package in packages)
    except metadata.PackageNotFoundError as error:
        raise InputError(
            f'{error.name} is not installed; run: pip install -c constraints.txt -e ".[bench]"'
        ) from None
