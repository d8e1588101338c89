"""Covariates and size factors, on generated rows whose types and batches are known."""

import copy

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import adjusted_rand_score

from benchmarks.posterior.batches import mixing
from pyro_models import NPDV, InputError
from pyro_models.likelihoods import GaussianLikelihood, PoissonLikelihood
from pyro_models.npdv import Schedule

RNG = np.random.default_rng(0)
CENTRES, SHIFT, SLOPE = 1.2 * RNG.normal(size=(5, 20)), 1.5 * RNG.normal(size=20), RNG.normal(size=20)


def cells(types, batch, seed):
    return (
        CENTRES[types]
        + np.outer(batch == "b", SHIFT)
        + np.random.default_rng(seed).normal(0, 0.4, (len(types), 20))
    )


def small(**options):
    options = {"likelihood": GaussianLikelihood(32), "schedule": Schedule(warm_up=30, rounds=0)} | options
    return NPDV(device="cpu", **options)


TYPES = np.repeat([0, 1, 2, 0, 1, 3], 35)  # Types 2 and 3 are each in one batch only.
BATCH = np.repeat(["a", "b"], 105)
Y = cells(TYPES, BATCH, 1)


@pytest.fixture(scope="module")
def model():
    return small().fit(Y, covariates=pd.DataFrame({"kit": BATCH}))


def test_shared_types_mix_and_a_type_of_one_batch_stays_apart(model):
    assert small().fit(Y).n_clusters_ == 6
    assert adjusted_rand_score(TYPES, model.labels_) == 1
    assert mixing(model.embedding_, TYPES, BATCH) > 0.8


def test_the_effect_is_that_of_an_exact_gp_with_the_same_kernel(model):
    npdv, x = model.model_, model.fitted_.moments[0].double()
    likelihood, c, y = npdv.likelihood, npdv.data.covariates.double(), npdv.data.y.double()
    with torch.no_grad():
        phi = likelihood.basis(npdv.kernel, x)[0]
        a, b = (3 * likelihood.effects.raw_scales.double()).exp()
        nuisance = (a * c) @ (a * c).T + (b * c) @ (b * c).T * (phi @ phi.T)
        covariance = phi @ phi.T + nuisance + likelihood.noise * torch.eye(len(x))
        exact = nuisance @ torch.linalg.solve(covariance, y)
        torch.testing.assert_close(likelihood.covariate_effect(npdv.kernel, x, c), exact, atol=0.01, rtol=0)


def test_new_rows_are_placed_and_filled_in_by_their_own_batch_after_loading(model, tmp_path):
    model.save(tmp_path)
    loaded, types, batch = NPDV.load(tmp_path), np.tile([0, 1, 2, 3], 2), np.repeat(["b", "a"], 4)
    rows, own = cells(types, batch, 2), [model.labels_[kind == TYPES][0] for kind in types]
    assert loaded.predict(rows, covariates={"kit": batch}).tolist() == own
    assert loaded.score(rows, covariates=batch) > loaded.score(rows, covariates=batch[::-1]) + 10
    gappy = np.where(np.arange(20) < 5, np.nan, rows)
    assert np.sqrt(np.mean((loaded.impute(gappy, covariates=batch) - rows)[:, :5] ** 2)) < 0.6


def test_extend_reads_the_new_rows_batches(model):
    types, batch = np.repeat([0, 4, 4], 15), np.repeat(["b", "a", "b"], 15)
    grown = copy.deepcopy(model).extend(cells(types, batch, 3), covariates=batch)
    assert grown.labels_.tolist() == [*model.labels_, *[model.labels_[0]] * 15, *[4] * 30]


def test_a_quantity_is_explained_away():
    types, age = np.repeat([0, 1], 60), np.tile([20.5, 70.5], 60) + np.random.default_rng(4).normal(size=120)
    rows = cells(types, np.full(120, "a"), 4) + np.outer(age / 25, SLOPE)
    assert adjusted_rand_score(types, small().fit(rows, covariates=age).labels_) == 1


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (None, "fitted with covariates .'kit'"),
        (["a", "c"], "category 'c', whose effect is unknown"),
        (["a", None], "no usable value in 1 rows, first in row 1"),
        (["a"], "for 2 rows"),
        ({"lab": ["a", "b"]}, "lacks the column 'kit'"),
    ],
)
def test_wrong_covariates_of_new_rows_are_refused(model, given, cause):
    with pytest.raises(InputError, match=cause):
        model.predict(Y[:2], covariates=given)


@pytest.mark.parametrize(
    ("given", "cause"), [(["a"] * 210, "in every row"), (list(map(str, range(210))), "an identifier")]
)
def test_covariates_that_say_nothing_or_everything_are_refused(given, cause):
    with pytest.raises(InputError, match=cause):
        small().fit(Y, covariates=given)


def test_a_size_factor_takes_up_the_depth():
    rng, types, depth = np.random.default_rng(5), np.repeat([0, 1], 50), np.tile([1.0, 8.0], 50)
    counts = rng.poisson(depth[:, None] * np.exp(1.5 + CENTRES[types] / 2))
    sized, plain = (small(likelihood=PoissonLikelihood(8, size_factor=s)).fit(counts) for s in (True, False))
    assert adjusted_rand_score(types, sized.labels_) == 1
    assert plain.n_clusters_ == 4
    gappy = np.where(np.arange(20) == 0, np.nan, counts[:50])
    filled = sized.impute(gappy)[:, 0] / depth[:50]
    assert filled == pytest.approx(np.exp(1.5 + CENTRES[0, 0] / 2), rel=0.35)
