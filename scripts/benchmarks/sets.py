"""Labelled sets: .npz files with a matrix `X` and one label per row, `y`."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from pyro_models.errors import InputError


@dataclass(frozen=True)
class LabelledSet:
    """Methods see only `X`, (N, D) float32. `y`, (N,), is for scoring; -1 marks noise."""

    name: str
    X: np.ndarray
    y: np.ndarray

    @property
    def scored(self) -> np.ndarray:
        """(N,) False for noise: methods are given those rows, but no score counts them."""
        return np.asarray(self.y != -1)

    @cached_property
    def checksum(self) -> str:
        digest = hashlib.sha256(f"{self.X.shape} {self.X.dtype}".encode())
        digest.update(self.X.tobytes())
        digest.update(np.unique(self.y, return_inverse=True)[1].astype(np.int64).tobytes())
        digest.update(np.flatnonzero(~self.scored).tobytes())
        return digest.hexdigest()


def read_set(path: Path) -> LabelledSet:
    try:
        with np.load(path) as file:
            X, y = file["X"].astype(np.float32), file["y"]
    except (BadZipFile, EOFError, KeyError, TypeError, ValueError):
        raise InputError(f"{path} is not an .npz file with a numeric array X and labels y") from None
    if X.ndim != 2 or y.shape != X.shape[:1]:
        raise InputError(f"{path}: X must be (N, D) and y (N,), not {X.shape} and {y.shape}")
    if not np.isfinite(X).all():
        raise InputError(f"{path}: X has missing or infinite values")
    data = LabelledSet(path.stem, X, y)
    if not data.scored.any():
        raise InputError(f"{path}: every label is -1, which marks noise, so there is nothing to score")
    return data


def read_folder(folder: Path, names: Sequence[str] | None = None) -> list[LabelledSet]:
    """The sets called `names` in `folder`; by default all, in alphabetical order."""
    paths = {path.stem: path for path in sorted(folder.glob("*.npz"))}
    if not paths:
        raise InputError(f"no .npz sets in {folder}")
    if unknown := [name for name in names or () if name not in paths]:
        raise InputError(f"no set {', '.join(unknown)} in {folder}; it has {', '.join(paths)}")
    return [read_set(paths[name]) for name in dict.fromkeys(names or paths)]


def write_set(data: LabelledSet, folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{data.name}.npz"
    np.savez_compressed(path, X=data.X, y=data.y)
    return path
