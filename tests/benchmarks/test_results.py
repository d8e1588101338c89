import time
from dataclasses import dataclass, field, replace
from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks.methods import peers
from benchmarks.methods.base import OnMap, Output, versions
from benchmarks.methods.npdv_method import NPDVMethod, model_sources
from benchmarks.methods.peers import Hdbscan, LinearMap
from benchmarks.quality import results, scores
from benchmarks.quality.results import ResultCache
from benchmarks.source_checksum import source_checksum
from pyro_models.errors import InputError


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


def test_pca_that_drops_nothing_shares_the_plain_result_unless_distances_are_cosines():
    narrow, wide = np.zeros((99, 50)), np.zeros((99, 51))
    assert LinearMap(pcs=50).recipe(narrow) == LinearMap().recipe(narrow)
    assert LinearMap(pcs=50).recipe(wide) != LinearMap().recipe(wide)
    assert LinearMap(pcs=50, metric="cosine").recipe(narrow) != LinearMap(metric="cosine").recipe(narrow)


def test_a_peers_recipe_names_its_version(monkeypatch, blobs):
    monkeypatch.setattr("importlib.metadata.version", lambda package: "7.7")
    assert "openTSNE 7.7" in peers.OpenTSNE().recipe(blobs.X)


def test_a_missing_peer_says_how_to_install_it():
    with pytest.raises(InputError, match=r"no-such-peer is not installed.*\[bench\]"):
        versions("no-such-peer")


def test_the_source_checksum_follows_code_and_not_prose(tmp_path):
    def checksum(text):
        (tmp_path / "part.py").write_text(text)
        return source_checksum([tmp_path])

    assert checksum('"""One."""\nx = 1') == checksum('"""Two."""\nx = (1)  # why')
    assert checksum('x = "a"') != checksum('x = "b"')


def test_npdv_is_cached_under_every_part_of_the_model(blobs):
    parts = {"npdv", "kernels", "guides", "priors", "likelihoods", "visualization", "runtime"}
    assert parts <= {path.name for path in model_sources() if list(path.rglob("*.py"))}
    assert NPDVMethod(source="a").recipe(blobs.X) != NPDVMethod(source="b").recipe(blobs.X)
