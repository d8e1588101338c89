import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from benchmarks.methods import peers
from benchmarks.methods.base import versions
from benchmarks.methods.peers import LinearMap
from pyro_models.errors import InputError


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


def test_noise_joins_the_cluster_of_its_nearest_clustered_point():
    X, labels = np.array([[1.0, 0], [9, 9], [1, 1], [9, 5]]), np.array([3, 7, -1, -1])
    assert peers.without_noise(labels, X, "euclidean").tolist() == [3, 7, 3, 7]
    assert peers.without_noise(labels, X, "cosine").tolist() == [3, 7, 7, 7]
    assert peers.without_noise(np.full(4, -1), X, "euclidean").tolist() == [0, 0, 0, 0]


def test_plain_hdbscan_assigns_a_group_too_small_to_be_a_cluster(blobs):
    far = blobs.X[blobs.y == 0][:7] + np.float32([60, 0, 0, 0, 0])
    X = np.concatenate([blobs.X, far])
    assert len(set(peers.Hdbscan().fit(X, 0).labels)) == 4
    output = peers.PEERS["hdbscan"].fit(X, 0)
    assert adjusted_rand_score([*blobs.y, *[0] * 7], output.labels) == 1
    assert output.embedding is None
