"""Running a method once: each result is timed, scored and kept in a small file of its own."""

import hashlib
import json
import os
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from benchmarks.methods.base import Method, OnMap, Output
from benchmarks.quality import scores
from benchmarks.sets import LabelledSet

DEFAULT_CACHE = Path("runs/benchmark-cache")


@dataclass(frozen=True)
class Result:
    output: Output
    cpu_seconds: float
    wall_seconds: float
    scores: dict[str, float]


@dataclass(frozen=True)
class ResultCache:
    """Results by the data's checksum, the method's recipe and the seed."""

    folder: Path

    def get(self, method: Method | OnMap, data: LabelledSet, seed: int) -> Result | None:
        """The kept result, if there is one. It is scored again if the scoring code has changed."""
        try:
            with np.load(self._path(method, data, seed)) as file:
                record = json.loads(str(file["record"]))
                output = Output(**{name: file[name] for name in file.files if name != "record"})
        except (FileNotFoundError, BadZipFile, EOFError, KeyError, ValueError):
            return None
        result = Result(output, record["cpu_seconds"], record["wall_seconds"], record["scores"])
        if record["scoring"] != scores.CHECKSUM:
            return self._score_and_keep(result, method, data, seed)
        return result

    def run(self, method: Method | OnMap, data: LabelledSet, seed: int) -> Result:
        """The kept result, or else a new one."""
        if kept := self.get(method, data, seed):
            return kept
        if isinstance(method, OnMap):
            mapped = self.run(method.mapper, data, seed)
            assert mapped.output.embedding is not None
            result = _timed(method.clusterer, mapped.output.embedding, seed, after=mapped)
        else:
            result = _timed(method, data.X, seed)
        return self._score_and_keep(result, method, data, seed)

    def _score_and_keep(self, result: Result, method: Method | OnMap, data: LabelledSet, seed: int) -> Result:
        result = replace(result, scores=scores.score(result.output, data))
        record = {
            "set": data.name,
            "recipe": recipe(method, data),
            "seed": seed,
            "cpu_seconds": result.cpu_seconds,
            "wall_seconds": result.wall_seconds,
            "scoring": scores.CHECKSUM,
            "scores": result.scores,
        }
        arrays: dict[str, Any] = {k: array for k, array in vars(result.output).items() if array is not None}
        path = self._path(method, data, seed)
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}.partial")
        with partial.open("wb") as file:
            np.savez_compressed(file, record=json.dumps(record), **arrays)
        partial.replace(path)
        return result

    def _path(self, method: Method | OnMap, data: LabelledSet, seed: int) -> Path:
        key = hashlib.sha256(recipe(method, data).encode()).hexdigest()
        return self.folder / data.checksum[:16] / f"{key[:16]}-seed{seed}.npz"


def recipe(method: Method | OnMap, data: LabelledSet) -> str:
    if isinstance(method, OnMap):
        return f"{method.mapper.recipe(data.X)}; then {method.clusterer.recipe(data.X)}"
    return method.recipe(data.X)


def _timed(method: Method, X: np.ndarray, seed: int, after: Result | None = None) -> Result:
    method.warm_up(X)
    cpu, wall = time.process_time(), time.perf_counter()
    output = method.fit(X, seed)
    cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    if after:
        cpu, wall = cpu + after.cpu_seconds, wall + after.wall_seconds
    return Result(output, cpu, wall, scores={})
