from dataclasses import replace

import numpy as np
import pytest
from sklearn.cluster import KMeans

from benchmarks.methods import npdv_variants
from benchmarks.quality.command import main
from benchmarks.sets import write_set


class ThreeMeans:
    def __init__(self, seed):
        self.seed = seed

    def fit(self, X):
        self.embedding_ = X[:, :2]
        self.labels_ = KMeans(3, random_state=self.seed).fit_predict(X)
        self.cluster_probabilities_ = np.eye(3)[self.labels_]
        return self


@pytest.fixture
def benchmark(tmp_path, blobs, monkeypatch, capsys):
    write_set(blobs, tmp_path / "sets")
    monkeypatch.setattr(npdv_variants, "VARIANTS", {"three-means": ThreeMeans})

    def call(options):
        status = main([str(tmp_path / "sets"), "--cache", str(tmp_path / "cache"), *options.split()])
        out, err = capsys.readouterr()
        return status, " ".join(out.split()), err

    return call


def test_it_reports_against_the_peers_and_resumes(benchmark):
    assert benchmark("--methods variants --seeds 0")[0] == 0
    status, out, err = benchmark("--methods variants dp-mixture --seeds 0 1")
    assert status == 0
    assert "three-means, seed 0" not in err
    assert "three-means, seed 1" in err
    assert "| three-means | 3.0 | 3.0 |" in out.partition("Number of clusters")[2]
    assert "| three-means | 1.000 | 1.000 |" in out.partition("Agreement between seeds")[2].partition("#")[0]
    assert "(dp-mixture) | +0." in out.partition("Adjusted Rand index: gap")[2]
    assert "Incomplete" not in out


def test_cached_only_runs_no_peer_and_says_what_is_missing(benchmark):
    _, out, err = benchmark("--methods variants dp-mixture --seeds 0 --cached-only peers")
    assert "three-means, seed 0" in err
    assert "dp-mixture" not in err
    assert "have not been run for dp-mixture." in out


def test_bad_sets_fail_in_one_line(benchmark, tmp_path):
    assert benchmark("--sets blob")[::2] == (1, f"error: no set blob in {tmp_path / 'sets'}; it has blobs\n")
    np.savez(tmp_path / "sets" / "short.npz", X=np.zeros((4, 2)), y=np.zeros(3))
    assert "X must be (N, D) and y (N,)" in benchmark("--sets short")[2]
    np.savez(tmp_path / "sets" / "unlabelled.npz", X=np.zeros((4, 2)))
    assert "is not an .npz file with" in benchmark("--sets unlabelled")[2]
    np.savez(tmp_path / "sets" / "noise.npz", X=np.zeros((4, 2)), y=np.full(4, -1))
    assert "nothing to score" in benchmark("--sets noise")[2]


def test_noise_rows_are_not_scored_and_a_clusterer_gets_no_map_scores(benchmark, tmp_path, blobs):
    write_set(replace(blobs, y=np.where(np.arange(90) % 4, blobs.y, -1)), tmp_path / "sets")
    out = benchmark("--methods variants hdbscan --seeds 0")[1]
    tables = {table.partition(" |")[0]: table for table in out.split("### ")}
    assert "| hdbscan | 1.000 | 1.000 |" in tables["Adjusted Rand index"]
    assert "| three-means | 1.000 | 1.000 |" in tables["10-NN accuracy in the map"]
    assert "hdbscan" not in tables["10-NN accuracy in the map"]
