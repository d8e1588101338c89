"""Binary and count likelihoods: the maths against other methods, and what they learn from generated rows."""

import numpy as np
import pyro.distributions as dist
import pytest
import torch
from scipy import integrate, sparse, stats
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.metrics import adjusted_rand_score

from pyro_models import NPDV, likelihoods
from pyro_models.cli.npdv.parts import build_part
from pyro_models.contracts import check_part
from pyro_models.errors import InputError
from pyro_models.likelihoods import non_gaussian
from pyro_models.likelihoods.discrete import expected_softplus
from pyro_models.npdv import Schedule
from pyro_models.runtime.parts import Start


@pytest.mark.parametrize("mean", [-8.0, -2.0, 0.0, 1.0, 6.0])
@pytest.mark.parametrize("variance", [0.01, 1.0, 9.0])
def test_the_softplus_bound_is_above_the_integral_and_at_its_best_tilt(mean, variance):
    exact = integrate.quad(lambda z: np.logaddexp(0, mean + variance**0.5 * z) * stats.norm.pdf(z), -12, 12)[
        0
    ]
    bound = expected_softplus(*torch.tensor([mean, variance], dtype=torch.float64))
    a = np.linspace(0, 1, 10_001)
    best = (a**2 * variance / 2 + np.logaddexp(0, mean + (0.5 - a) * variance)).min()
    assert 0 <= bound - exact + 1e-9 < 0.02 * variance**1.5
    assert float(bound) == pytest.approx(best, abs=1e-3)


def converged(likelihood, phi, y):
    likelihood.setup(start := Start(y, y, phi, torch.ones(phi.shape[1]), 2, 1))
    if hasattr(likelihood, "offset"):
        likelihood.offset.zero_()
    for _ in range(25):
        likelihood.update_inducing(phi, torch.zeros_like(phi[:, 0]), start.batch())
    return likelihood


class KnownNoise(likelihoods.NonGaussianLikelihood):
    def observations(self, f):
        return dist.Normal(f, 0.5)


def test_newton_steps_with_quadrature_reach_the_conjugate_posterior():
    phi = torch.randn(30, 5, dtype=torch.float64) @ torch.randn(5, 5, dtype=torch.float64)
    y = phi @ torch.randn(5, 2, dtype=torch.float64) + 0.5 * torch.randn(30, 2)
    likelihood = converged(KnownNoise(5), phi, y)
    evidence = stats.multivariate_normal(cov=phi @ phi.T + 0.25 * torch.eye(30)).logpdf(y.T).sum()
    elbo = likelihood.eval().bound(phi, torch.zeros_like(phi[:, 0]), y).sum() - likelihood.kl()
    assert float(elbo) == pytest.approx(evidence, abs=1e-4)


@pytest.mark.parametrize("name", ["bernoulli", "poisson"])
def test_with_many_rows_the_weights_are_scikit_learns_for_the_observed_cells(name):
    phi = torch.randn(1500, 4, dtype=torch.float64) * torch.tensor([1, 0.5, 0.5, 0.2])
    f = phi @ torch.tensor([[1.0], [-1.0], [0.5], [2.0]], dtype=torch.float64)
    y = torch.bernoulli(f.sigmoid()) if name == "bernoulli" else torch.poisson(f.exp())
    y[:300] = torch.nan
    peer = LogisticRegression(C=1.0) if name == "bernoulli" else PoissonRegressor(alpha=1 / 1200)
    peer.set_params(fit_intercept=False, tol=1e-8).fit(phi[300:].numpy(), y[300:, 0].numpy())
    likelihood = converged(build_part("likelihood", f"{name}(n_inducing=4)"), phi, y)
    assert likelihood.weights[:, 0].numpy() == pytest.approx(peer.coef_.ravel(), abs=0.02)


def test_a_likelihood_of_one_method_keeps_the_contract():
    assert "bound_matches_the_observations" in check_part(KnownNoise(12))


@pytest.fixture(scope="module", params=["bernoulli", "poisson", "negative-binomial"])
def case(request, quick, generate):
    """A fit to 150 rows with a tenth of the cells missing; the other 30 rows are new."""
    rows, means, groups = generate(request.param, 180, 40)
    gappy = np.where(np.random.default_rng(1).random(rows.shape) < 0.1, np.nan, rows)
    likelihood = build_part("likelihood", f"{request.param}(n_inducing=16)")
    schedule = Schedule(warm_up=60, rounds=1, round_map_steps=1)
    model = quick(likelihood=likelihood, latent_dim=4, max_clusters=12, schedule=schedule).fit(gappy[:150])
    return model, gappy, means, groups


def test_it_finds_the_groups_of_fitted_and_new_rows(case):
    model, rows, _, groups = case
    assert adjusted_rand_score(groups, np.r_[model.labels_, model.predict(rows[150:])]) > 0.9


def test_imputed_cells_are_near_their_true_means(case):
    model, rows, means, _ = case
    missing = np.isnan(rows)
    filled, std = model.impute(rows, return_std=True)
    error, by_column_means = (
        np.abs(guess - means)[missing].mean() for guess in (filled, np.nanmean(rows, 0))
    )
    assert error < 0.45 * by_column_means
    assert np.array_equal(std > 0, missing)


def test_rows_with_shuffled_columns_score_lower(case):
    model, rows, *_ = case
    new = np.nan_to_num(rows[150:])
    scores = model.score_samples(np.r_[new, np.random.default_rng(0).permuted(new, axis=0)])
    assert scores.max() < 0
    assert np.median(scores[:30]) > np.quantile(scores[30:], 0.95)


def test_samples_are_whole_numbers_with_the_datas_correlations(case, tmp_path):
    model, rows, *_ = case
    model.save(tmp_path)
    drawn = NPDV.load(tmp_path, "cpu").sample(1000)[0]
    assert np.array_equal(drawn, np.abs(drawn).round())
    real, made = (
        np.corrcoef(np.log1p(table).T)[np.triu_indices(40, 1)] for table in (model.impute(rows), drawn)
    )
    assert np.corrcoef(real, made)[0, 1] > 0.85


def test_the_dispersion_is_learnt(quick, generate):
    options = {"latent_dim": 3, "schedule": Schedule(warm_up=60, rounds=0)}
    model = quick(likelihood=likelihoods.NegativeBinomialLikelihood(16), **options)
    spread, plain = (
        model.fit(generate(name, 150, 30)[0]).model_.likelihood.dispersion.median().item()
        for name in ("negative-binomial", "poisson")
    )
    assert 2 < spread < 4.5 < 10 < plain


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize(
    ("name", "value"), [("bernoulli", 2), ("bernoulli", 0.5), ("poisson", -1), ("negative-binomial", 2.5)]
)
def test_a_wrong_value_is_refused_with_its_place(name, value, form, quick, generate):
    rows = generate("bernoulli", 20, 40)[0]
    rows[7, 3] = value
    with pytest.raises(InputError, match=f"row 7, column 3 .* is {value}$"):
        quick(likelihood=build_part("likelihood", name)).fit(form(rows))


def test_too_many_cells_are_refused(quick, generate, monkeypatch):
    monkeypatch.setattr(non_gaussian, "MAX_CELLS", 100)
    with pytest.raises(InputError, match="up to 100 cells"):
        quick(likelihood=likelihoods.PoissonLikelihood()).fit(generate("poisson", 20, 6)[0])


WIDE_COUNTS = np.random.default_rng(0).poisson(np.outer(np.linspace(1, 8, 45), np.linspace(0.5, 2, 100)))


class Fixed(likelihoods.PoissonLikelihood):
    def __init__(self, points=4):
        super().__init__(points)
        self.points = points


class PassesOn(likelihoods.PoissonLikelihood):
    def __init__(self, **options):
        super().__init__(**options)


def saved_counts(quick, likelihood, folder):
    options = {"latent_dim": 2, "schedule": Schedule(warm_up=2, rounds=0)}
    quick(likelihood=likelihood, **options).fit(WIDE_COUNTS).save(folder)


def test_a_subclass_whose_constructor_has_no_size_factor_loads(quick, tmp_path):
    saved_counts(quick, Fixed(), tmp_path)
    assert NPDV.load(tmp_path, likelihood=Fixed).model_.likelihood.sizes is None


def test_a_subclass_with_unknown_arguments_asks_for_an_instance(quick, tmp_path):
    saved_counts(quick, PassesOn(n_inducing=4), tmp_path)
    with pytest.raises(InputError, match=r"likelihood=PassesOn\(\.\.\.\)"):
        NPDV.load(tmp_path, likelihood=PassesOn)
    assert NPDV.load(tmp_path, likelihood=PassesOn(n_inducing=4)).likelihood.n_inducing == 4


def test_the_instance_that_got_size_factors_in_the_fit_loads_it(quick, tmp_path):
    saved_counts(quick, given := likelihoods.PoissonLikelihood(4), tmp_path)
    assert NPDV.load(tmp_path, likelihood=given).model_.likelihood.sizes


def test_size_factors_keep_the_contract():
    assert "bound_matches_the_observations" in check_part(likelihoods.PoissonLikelihood(4), WIDE_COUNTS)
