import time
from dataclasses import dataclass, field, replace
from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks.methods.base import OnMap, Output
from benchmarks.methods.peers import Hdbscan
from benchmarks.quality import results, scores
from benchmarks.quality.results import ResultCache


@dataclass
class FirstColumns:
    version: int = 1
    fits: list = field(default_factory=list)
    clock: float = 0

    def recipe(self, X):
        return f"first columns {self.version}"

    def warm_up(self, X):
        self.clock += 100

    def fit(self, X, seed):
        self.fits.append(seed)
        self.clock += 7
        return Output(embedding=X[:, :2])


@pytest.fixture
def cache(tmp_path):
    return ResultCache(tmp_path)


def test_a_result_is_computed_once_and_read_back_whole(cache, blobs):
    method = FirstColumns()
    first, again = cache.run(method, blobs, 0), cache.run(method, replace(blobs, name="renamed"), 0)
    assert method.fits == [0]
    assert (again.scores, again.cpu_seconds) == (first.scores, first.cpu_seconds)
    np.testing.assert_array_equal(again.output.embedding, blobs.X[:, :2])


def test_another_seed_version_matrix_or_labelling_is_not_served_from_the_cache(cache, blobs):
    cache.run(FirstColumns(), blobs, 0)
    assert cache.get(FirstColumns(), blobs, 1) is None
    assert cache.get(FirstColumns(version=2), blobs, 0) is None
    assert cache.get(FirstColumns(), replace(blobs, X=blobs.X + 1), 0) is None
    assert cache.get(FirstColumns(), replace(blobs, y=blobs.y[::-1]), 0) is None


def test_a_truncated_file_is_computed_again(cache, blobs):
    method = FirstColumns()
    cache.run(method, blobs, 0)
    (path,) = cache.folder.rglob("*.npz")
    path.write_bytes(path.read_bytes()[:100])
    cache.run(method, blobs, 0)
    assert method.fits == [0, 0]


def test_new_scoring_code_scores_the_kept_map_without_a_refit(cache, blobs, monkeypatch):
    method = FirstColumns()
    cache.run(method, blobs, 0)
    monkeypatch.setattr(scores, "CHECKSUM", "changed")
    monkeypatch.setattr(scores, "score", lambda output, data: {"rows": len(output.embedding)})
    assert cache.run(method, blobs, 0).scores == {"rows": 90}
    assert method.fits == [0]


def test_a_clusterer_reuses_the_map_and_pays_for_it_but_not_for_the_warm_up(cache, blobs, monkeypatch):
    mapper = FirstColumns()
    clock = SimpleNamespace(process_time=lambda: mapper.clock, perf_counter=time.perf_counter)
    monkeypatch.setattr(results, "time", clock)
    cache.run(mapper, blobs, 0)
    clustered = cache.run(OnMap(mapper, Hdbscan()), blobs, 0)
    assert mapper.fits == [0]
    assert clustered.cpu_seconds == 7
    assert clustered.scores["ari"] > 0.9


def test_a_class_renamed_to_noise_is_not_served_from_the_cache(cache, blobs):
    cache.run(FirstColumns(), blobs, 0)
    assert cache.get(FirstColumns(), replace(blobs, y=blobs.y - 1), 0) is None
