"""Pyro's `Predictive` on a fitted model, against distributions that are known in closed form."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from gpytorch.kernels import RBFKernel
from pyro import poutine
from pyro.infer import Predictive
from scipy import stats

import pyro_models
from pyro_models.errors import InputError
from pyro_models.kernels import ARD
from pyro_models.likelihoods import PoissonLikelihood
from pyro_models.priors import DirichletProcess, InferredDirichletProcess, NormalWishart, StudentT
from tests.manual import run_page

DRAWS = 200


@pytest.fixture(scope="module")
def model(brief, rows):
    return brief(prior=InferredDirichletProcess(2.0, 0.5), kernel=ARD(RBFKernel)).fit(rows)


@pytest.fixture(scope="module")
def prior(model):
    torch.manual_seed(0)
    return Predictive(model.model_, num_samples=DRAWS)()


def test_parallel_draws_are_refused_by_name(model):
    with pytest.raises(InputError, match="`parallel` off"):
        Predictive(model.model_, guide=model.guide_, num_samples=2, parallel=True)()


def is_standard_normal(values):
    return stats.kstest(values.flatten(), "norm").pvalue > 1e-3


def whitened(covariance, values):
    return torch.linalg.solve_triangular(torch.linalg.cholesky(covariance), values.double(), upper=False)


def test_the_posterior_replicates_the_rows_in_their_own_units(single, rows, groups):
    drawn = Predictive(single.model_, guide=single.guide_, num_samples=40)()
    assert drawn["y"].shape == (40, 90, 3)
    assert all(value.numel() for value in drawn.values())
    replicas = single.to_rows(drawn["y"])
    assert replicas.shape == (40, 91, 4)
    assert np.square(replicas.mean(0) - rows).mean() < 0.05 * rows.var(0).mean()
    assert replicas[..., :3].std(0).min() > 1
    assert (replicas[..., 3] == 7).all()
    assert (replicas[:, 0] == replicas[:, -1]).all()
    clusters = drawn["partition"][:, 0].gather(1, drawn["z"])[:, single.point_index_].numpy()
    assert np.mean((clusters == clusters[:, :1]) == (groups == 0)) > 0.99


def test_to_rows_inverts_the_encoding_and_checks_the_shape(single, rows):
    np.testing.assert_allclose(single.to_rows(single.model_.data.y), rows, rtol=1e-5)
    with pytest.raises(InputError, match=r"\(\.\.\., 90, 3\), not \(91, 4\)"):
        single.to_rows(rows)


@torch.no_grad()
def test_rows_from_the_prior_have_the_exact_gps_covariance_and_no_trace_of_the_data(model, prior):
    likelihood, noise = model.model_.likelihood, model.model_.likelihood.noise * torch.eye(90)
    scores = [
        whitened((likelihood.log_signal.exp() * model.model_.kernel(x).to_dense() + noise).double(), y)
        for x, y in zip(prior["x"], prior["y"], strict=True)
    ]
    assert is_standard_normal(torch.stack(scores))
    assert is_standard_normal(torch.stack(scores)[:, 0])


def test_the_priors_components_and_partition_are_not_the_fitted_ones(model, prior):
    assert model.model_.prior.learnt_measure is not None
    assert stats.kstest(prior["precisions"][:, 0, 0].flatten(), stats.gamma(1, scale=10).cdf).pvalue > 1e-3
    assert is_standard_normal(prior["means"] * (0.1 * prior["precisions"]).sqrt())
    # Given alpha, the Chinese restaurant process opens sum_i alpha / (alpha + i) tables on average.
    alpha, size = prior["concentration"].reshape(-1, 1), len(model.model_.clustering.cluster_of)
    assert prior["partition"].shape == (DRAWS, 1, size)
    assert stats.kstest(alpha[:, 0], stats.gamma(2, scale=2).cdf).pvalue > 1e-3
    line = stats.linregress(
        (alpha / (alpha + torch.arange(size))).sum(1), prior["partition"].amax((1, 2)) + 1
    )
    assert abs(line.slope - 1) < 4 * line.stderr < 0.35


@pytest.mark.parametrize("family", [NormalWishart, StudentT])
def test_another_familys_prior_forgets_its_learnt_base_measure(family, brief, rows):
    fit = brief(prior=DirichletProcess(components=family()), max_clusters=12).fit(rows)
    replicas = Predictive(fit.model_, guide=fit.guide_, num_samples=5)()["y"]
    assert (replicas.mean(0) - fit.model_.data.y).square().mean() < 0.2 * fit.model_.data.y.var()
    vague, means = copy.deepcopy(fit.model_), []
    vague.prior.given_components.make_base_measure()
    for own in (fit.model_, vague):
        torch.manual_seed(0)
        means.append(Predictive(own, num_samples=1)()["means"])
    torch.testing.assert_close(*means)


@pytest.mark.parametrize("counts", [False, True])
def test_given_latents_share_one_function_from_the_posterior(counts, brief, model, rows):
    fit = (brief(likelihood=PoissonLikelihood(6)).fit((rows / 20).round()) if counts else model).model_
    x = fit.likelihood.inducing.detach()[torch.arange(fit.data.total) % 2]  # Where f has no residual.
    f = Predictive(fit.bare, {"x": x.expand(DRAWS, -1, -1)}, return_sites=["f"])()["f"]
    with torch.no_grad():
        mean, variance = fit.likelihood.function(*fit.likelihood.basis(fit.kernel, x))
    assert is_standard_normal(((f - mean) / variance.sqrt())[:, 0])
    assert (f[:, 0] - f[:, 2]).std() < 0.5 * f[:, 0].std(0).min()


def test_a_replayed_guide_counts_as_given_and_the_model_is_left_as_it_was(model):
    before = {name: tensor.clone() for name, tensor in model.fitted_.program.tensors().items()}
    data, drawn = model.model_.data, poutine.trace(model.guide_).get_trace()
    masked = poutine.mask(poutine.replay(model.model_.bare, trace=drawn), mask=False)
    y = poutine.trace(masked).get_trace(replace(data, y=None)).nodes["y"]["value"]
    assert (y - data.y).square().mean() < 0.6 * data.y.var()
    Predictive(model.model_, num_samples=1)()
    torch.testing.assert_close(model.fitted_.program.tensors(), before, rtol=0, atol=0)
    assert poutine.trace(model.model_.bare).get_trace().nodes["y"]["is_observed"]


def test_one_component_has_one_cluster_a_priori(brief, rows):
    with pytest.warns(UserWarning, match="cap"):
        model = brief(max_clusters=1).fit(rows)
    assert not Predictive(model.model_, num_samples=2)()["partition"].any()


@pytest.mark.filterwarnings("ignore")
def test_the_manuals_code_runs(brief, monkeypatch):
    pytest.importorskip("arviz")
    monkeypatch.setattr(pyro_models, "NPDV", lambda n_chains: brief(n_chains=2))
    names = run_page("docs/workflow.md")
    assert names["replicas"].shape == names["imagined"].shape == (50, 150, 4)
