import numpy as np
import pytest
import torch
from pyro import poutine
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import BayesianGaussianMixture

from pyro_models.clustering import MeanField
from pyro_models.clustering.assignments import Evidence
from pyro_models.priors import DirichletProcess, mixture
from pyro_models.priors.components import Statistics
from pyro_models.runtime.parts import Start


def set_up(part, x, truncation):
    part.setup(Start(x, x, x, torch.ones(x.shape[1]), 2, truncation))
    return part


def blobs(dims, spread=0.35):
    x, classes = make_blobs([120, 60, 30], dims, cluster_std=spread, center_box=(-2, 2), random_state=3)
    return torch.tensor(x), classes


def test_agrees_with_scikit_learns_dp_mixture_on_fixed_latents():
    x, _ = blobs(2)
    # Its diagonal prior is Gamma(dof / 2, covariance_prior / 2).
    theirs = BayesianGaussianMixture(
        n_components=6,
        covariance_type="diag",
        weight_concentration_prior=1.0,
        mean_prior=np.zeros(2),
        mean_precision_prior=mixture.MEAN_STRENGTH,
        degrees_of_freedom_prior=2 * mixture.PRECISION_SHAPE,
        covariance_prior=np.full(2, 2 * mixture.PRECISION_RATE),
        reg_covar=0,
        tol=1e-10,
        max_iter=2000,
        random_state=0,
    ).fit(x.numpy())
    responsibilities = torch.tensor(theirs.predict_proba(x.numpy()))

    ours, exact = set_up(DirichletProcess(), x, 6), torch.zeros_like(x)
    ours.update(Statistics.of(responsibilities, x, exact))
    components = ours.components()
    np.testing.assert_allclose(components.loc, theirs.means_, atol=1e-4)
    np.testing.assert_allclose(components.shape / components.rate, theirs.precisions_, rtol=1e-3)
    np.testing.assert_allclose(
        ours.sticks(ours.counts), np.array(theirs.weight_concentration_)[:, :-1], atol=1e-3
    )
    # It takes E log precision from a Wishart's, which differs by order 1 / count.
    np.testing.assert_allclose(ours.logits(x, exact).softmax(1), responsibilities, atol=0.01)


def test_logits_are_the_expected_log_joint_under_the_guide():
    x, classes = blobs(2)
    prior, variance = set_up(DirichletProcess(2.0), x, 3), torch.full_like(x, 0.05)
    prior.update(Statistics.of(torch.eye(3)[classes], x, variance))
    draws = []
    for _ in range(1000):
        drawn = poutine.replay(prior, trace=poutine.trace(prior.guide).get_trace())()
        points = x[:4] + variance[:4].sqrt() * torch.randn(4, 2)
        draws.append(
            drawn.mixture_distribution.logits + drawn.component_distribution.log_prob(points[:, None])
        )
    draws = torch.stack(draws)
    assert ((draws.mean(0) - prior.logits(x[:4], variance[:4])).abs() < 4 * draws.std(0) / 1000**0.5).all()


def test_sites_and_the_prior_mean_of_the_weights():
    prior = set_up(DirichletProcess(3.0), torch.zeros(5, 2), 4)
    assert poutine.trace(prior).get_trace().stochastic_nodes == ["sticks", "precisions", "means"]
    weights = torch.stack([prior().mixture_distribution.probs for _ in range(1000)])
    assert weights.mean(0).tolist() == pytest.approx([1 / 4, 3 / 16, 9 / 64, 27 / 64], abs=0.025)


def test_late_weights_do_not_underflow():
    logits = set_up(DirichletProcess(0.5), torch.zeros(5, 2), 400)().mixture_distribution.logits
    assert logits.isfinite().all()
    assert logits.min() < -200


def test_mean_field_with_merges_recovers_the_blobs_from_many_components():
    x, classes = blobs(4, spread=0.25)
    assignments = set_up(MeanField(), x, 20)
    evidence = Evidence(set_up(DirichletProcess(), x, 20), x, torch.zeros_like(x), None, x)
    assignments.seed(evidence)
    assert len(assignments.logits.argmax(1).unique()) > 10
    for _ in range(3):
        assignments.update(evidence)
    assert adjusted_rand_score(classes, assignments.logits.argmax(1)) == 1
