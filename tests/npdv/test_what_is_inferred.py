"""Whole fits at the defaults, on generated data with a known answer and on digits."""

import numpy as np
import pytest
from scipy.spatial import procrustes
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from pyro_models import NPDV
from pyro_models.metrics import knn_accuracy
from pyro_models.npdv import Schedule, presets
from pyro_models.visualization import MatrixFactorization


def planted(dims, rows=300):
    rng = np.random.default_rng(dims)
    latents = rng.normal(size=(rows, dims))
    hidden = np.maximum(latents @ rng.normal(size=(dims, 200)) / dims**0.5 + rng.normal(size=200), 0)
    values = hidden @ rng.normal(size=(200, 30))
    return latents, values / values.std(0).mean() + 0.1 * rng.normal(size=values.shape)


@pytest.mark.parametrize("build", [NPDV, presets.literal])
def test_three_blobs_give_three_clusters(build):
    Y, classes = make_blobs(300, 10, centers=3, random_state=7)
    model = build().fit(Y)
    assert model.n_clusters_ == 3
    assert adjusted_rand_score(classes, model.labels_) == 1
    assert knn_accuracy(model.embedding_, classes) == 1


@pytest.mark.parametrize("dims", [2, 4, 10, 40])
def test_one_gaussian_gives_one_cluster(dims):
    assert NPDV().fit(np.random.default_rng(dims).normal(size=(500, dims))).n_clusters_ == 1


def test_minibatches_find_many_uneven_clusters():
    Y, classes = make_blobs([300, 200, 100, 60, 60, 40, 40, 30], 12, random_state=1)
    model = NPDV(schedule=Schedule(warm_up=50, rounds=1, batch_size=256)).fit(Y)
    assert adjusted_rand_score(classes, model.labels_) == 1


@pytest.mark.parametrize("dims", [2, 5])
def test_ard_finds_a_planted_latent_dimension(dims):
    model = NPDV(latent_dim=12).fit(planted(dims)[1])
    assert model.n_active_dims_ == dims
    relevance = np.sort(model.relevance_)[::-1]
    assert relevance[dims - 1] > 5 * relevance[dims]


def test_matrix_factorization_recovers_the_latents_shape():
    latents, Y = planted(3)
    model = NPDV(3, visualization=MatrixFactorization()).fit(Y)
    shuffled = np.random.default_rng(0).permutation(latents)
    assert procrustes(latents, model.embedding_)[2] < 0.1 < 0.9 < procrustes(shuffled, model.embedding_)[2]
