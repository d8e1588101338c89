"""The bare model under Pyro's own inference."""

import copy
from dataclasses import replace

import numpy as np
import pyro
import pytest
import torch
from gpytorch.kernels import RBFKernel
from pyro import poutine
from pyro.infer import MCMC, NUTS, SVI, Predictive, TraceEnum_ELBO, infer_discrete
from pyro.infer.autoguide import AutoNormal, init_to_median, init_to_value
from sklearn.metrics import adjusted_rand_score

from pyro_models.clustering import MeanField
from pyro_models.kernels import ARD
from pyro_models.likelihoods import GaussianLikelihood
from pyro_models.npdv import Schedule

CONTINUOUS = ("sticks", "precisions", "means", "x")
GROUPS = np.arange(24) % 2


@pytest.fixture(autouse=True)
def _own_parameter_store():
    with pyro.get_param_store().scope():
        yield


@pytest.fixture(scope="module")
def fit(quick):
    """Generated: two groups of 12 rows along a line in 4 columns."""
    rng = np.random.default_rng(0)
    rows = np.outer(4 * GROUPS + 0.5 * rng.normal(size=24), [1, -1, 0.5, 2]) + 0.3 * rng.normal(size=(24, 4))
    parts = {"kernel": ARD(RBFKernel), "likelihood": GaussianLikelihood(6), "clustering": MeanField()}
    with pytest.warns(UserWarning, match="perplexity"):
        return quick(latent_dim=1, max_clusters=3, schedule=Schedule(40, 6), **parts).fit(rows)


def guide_draw(fit):
    nodes = poutine.trace(fit.guide_).get_trace().nodes
    return {name: nodes[name]["value"].detach() for name in CONTINUOUS}


def assignments(model, values, temperature):
    return infer_discrete(
        poutine.condition(model, values), first_available_dim=-2, temperature=temperature
    )()[0]


def test_svi_with_autonormal_finds_the_latents_and_trains_registered_weights(fit):
    model = copy.deepcopy(fit.model_)

    def registered():
        pyro.module("npdv", model)
        model.bare()

    guide = AutoNormal(poutine.block(model.bare, hide=["z"]), init_loc_fn=init_to_median)
    svi = SVI(registered, guide, pyro.optim.Adam({"lr": 0.05}), TraceEnum_ELBO(max_plate_nesting=1))
    losses = [svi.step() for _ in range(80)]
    assert np.mean(losses[-10:]) < losses[0] / 2
    assert np.corrcoef(guide.median()["x"][:, 0], fit.latent_mean_[:, 0])[0, 1] > 0.9
    assert not torch.equal(model.kernel.lengthscale, fit.model_.kernel.lengthscale)


def test_predictive_reproduces_the_rows(fit):
    data = fit.model_.data
    drawn = Predictive(fit.model_.bare, guide=fit.guide_, num_samples=30)(replace(data, y=None))
    assert drawn["y"].shape == (30, 24, 4)
    assert (drawn["y"].mean(0) - data.y).square().mean() < 0.1 * data.y.var()


def test_infer_discrete_gives_the_fits_clusters(fit):
    z = assignments(fit.model_.bare, guide_draw(fit), temperature=0)
    assert adjusted_rand_score(z, fit.labels_) == adjusted_rand_score(GROUPS, fit.labels_) == 1


def test_render_model_draws_the_dependencies(fit):
    source = pyro.render_model(fit.model_.bare).source
    for edge in ("sticks -> z", "precisions -> means", "means -> x", "z -> x", "x -> y"):
        assert edge in source
    assert "label=points" in source


def test_nuts_agrees_with_the_guide_on_which_points_share_a_component(fit):
    """The chain starts with all components alike, so it has to find the groups itself."""
    start = {
        "x": fit.fitted_.moments[0].double(),
        "sticks": torch.full((2,), 0.5, dtype=torch.float64),
        "means": torch.zeros(3, 1, dtype=torch.float64),
        "precisions": torch.ones(3, 1, dtype=torch.float64),
    }
    model = copy.deepcopy(fit.model_).double()
    model.data = replace(model.data, y=model.data.y.double())
    sampler = NUTS(
        model.bare, max_tree_depth=3, max_plate_nesting=1, init_strategy=init_to_value(values=start)
    )
    chain = MCMC(sampler, num_samples=40, warmup_steps=40, disable_progbar=True)
    chain.run()
    draws = chain.get_samples()
    z = torch.stack([assignments(model.bare, {k: v[i] for k, v in draws.items()}, 1) for i in range(40)])
    by_nuts = (z[:, :, None] == z[:, None]).double().mean(0).numpy()
    by_guide = fit.cluster_probabilities_ @ fit.cluster_probabilities_.T
    assert np.abs(by_nuts - by_guide).mean() < 0.1
    assert draws["x"].std(0).min() > 0.01, "the chain did not move"
    assert (np.abs(draws["x"].mean(0).numpy() - fit.latent_mean_) < 2 * fit.latent_std_).all()
