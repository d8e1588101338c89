"""Whole fits at the defaults, on generated data with a known answer and on digits."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial import procrustes
from scipy.special import expit
from sklearn.datasets import load_digits, make_blobs
from sklearn.metrics import adjusted_rand_score, homogeneity_score

from pyro_models import NPDV
from pyro_models.metrics import knn_accuracy
from pyro_models.metrics.clusters import error_recall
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


def test_probabilities_follow_the_true_posterior_between_overlapping_blobs():
    Y, classes = make_blobs(500, centers=[[-2.2, 0, 0], [2.2, 0, 0]], random_state=0)
    model = NPDV().fit(Y)
    assert model.n_clusters_ == 2
    ours, true = model.cluster_probabilities_[:, model.labels_[Y[:, 0].argmax()]], expit(4.4 * Y[:, 0])
    assert abs(ours - true).mean() < abs(true.round() - true).mean()
    assert error_recall(model.cluster_probabilities_.max(1), model.labels_, classes) > 0.8


def test_other_resolutions_need_no_refit():
    model = NPDV(schedule=Schedule(warm_up=40, rounds=1)).fit(load_digits().data[:600])
    coarser, finer = (model.probabilities_at(resolution).argmax(1) for resolution in (0.05, 8))
    assert coarser.max() + 1 < model.n_clusters_ < finer.max() + 1
    assert homogeneity_score(model.labels_, finer) > 0.95
    assert homogeneity_score(coarser, model.labels_) > 0.95


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_code_for_a_missing_value_does_not_ruin_the_other_rows(container):
    Y, classes = make_blobs(150, 10, centers=3, random_state=7)
    Y[4, 2], Y[9] = 999_999, -9999
    with pytest.warns(UserWarning, match=r"2 rows lie over 30 times .* 4, 9 "):
        model = NPDV(schedule=Schedule(warm_up=40, rounds=1)).fit(container(Y))
    assert adjusted_rand_score(np.delete(classes, [4, 9]), np.delete(model.labels_, [4, 9])) == 1
    assert set(model.score_samples(Y).argsort()[:2]) == {4, 9}
