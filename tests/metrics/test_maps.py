from collections import Counter
from itertools import permutations

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.stats import ortho_group
from sklearn import manifold

from pyro_models.metrics import knn_accuracy, maps, triplet_accuracy, trustworthiness
from pyro_models.metrics.maps import procrustes_error


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("k", [1, 4, 10])
def test_knn_accuracy_equals_a_vote_counted_point_by_point(rng, k):
    labels = rng.integers(3, size=90)
    points = rng.normal(size=(90, 2)) + labels[:, None]
    distances = cdist(points, points) + np.diag(np.full(90, np.inf))
    votes = [Counter(labels[row.argsort()[:k]]) for row in distances]
    winners = [max(sorted(vote), key=vote.get) for vote in votes]
    assert knn_accuracy(points, np.array(list("abc"))[labels], k) == np.mean(winners == labels)


def test_a_point_does_not_vote_for_itself_through_its_duplicate(rng):
    twins = np.repeat(rng.normal(size=(30, 2)), 2, axis=0)
    assert knn_accuracy(twins, [0, 1] * 30, k=1) == 0
    assert knn_accuracy(twins, np.repeat(np.arange(30), 2), k=1) == 1


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix, sparse.coo_array])
def test_trustworthiness_equals_scikit_learns_across_blocks(rng, monkeypatch, container):
    monkeypatch.setattr(maps, "_BLOCK_ENTRIES", 5000)
    data = rng.normal(size=(150, 6))
    expected = manifold.trustworthiness(data, data[:, :2], n_neighbors=7)
    assert trustworthiness(container(data), data[:, :2], k=7) == pytest.approx(expected)


def test_sampled_trustworthiness_is_close_and_repeatable(rng):
    data = rng.normal(size=(800, 5))
    first, again, other = (trustworthiness(data, data[:, :2], max_queries=200, seed=s) for s in (0, 0, 1))
    assert first == again != other
    assert first == pytest.approx(manifold.trustworthiness(data, data[:, :2], n_neighbors=10), abs=0.02)


def test_trustworthiness_survives_a_large_offset(rng):
    data = (rng.normal(size=(100, 2)) + 1e4).astype(np.float32)
    assert trustworthiness(data, data) == pytest.approx(1)


def test_trustworthiness_refuses_too_few_points(rng):
    with pytest.raises(ValueError, match="more than 2 k = 20"):
        trustworthiness(rng.normal(size=(20, 3)), rng.normal(size=(20, 2)))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_triplet_accuracy_estimates_the_count_over_all_triplets(rng, container):
    data = rng.integers(256, size=(20, 5), dtype=np.uint8)
    far, near = cdist(data, data), cdist(data[:, :2], data[:, :2])
    agree = [(far[i, j] < far[i, k]) == (near[i, j] < near[i, k]) for i, j, k in permutations(range(20), 3)]
    assert triplet_accuracy(container(data), data[:, :2]) == pytest.approx(np.mean(agree), abs=0.01)


def test_triplet_accuracy_of_a_scaled_copy_and_of_a_collapsed_map(rng):
    data = rng.normal(size=(50, 2))
    assert triplet_accuracy(data, 1 - 3 * data) == 1
    assert triplet_accuracy(data, np.zeros((50, 2))) == 0.5


def test_procrustes_error_ignores_similarity_transforms(rng):
    shape = rng.normal(size=(40, 3))
    moved = 5 * shape @ ortho_group.rvs(3, random_state=0) + 2
    assert procrustes_error(shape, moved) == pytest.approx(0, abs=1e-12)


def test_procrustes_error_of_a_projection_is_the_variance_it_drops(rng):
    shape = rng.normal(size=(40, 3)) * [3, 2, 1]
    u, s, _ = np.linalg.svd(shape - shape.mean(axis=0), full_matrices=False)
    assert procrustes_error(shape, u[:, :2] * s[:2]) == pytest.approx(s[2] ** 2 / np.sum(s**2))
