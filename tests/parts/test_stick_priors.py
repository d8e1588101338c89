"""The priors' weights against known results, and the same objects in ProtoVAE."""

import numpy as np
import pyro.distributions as dist
import pytest
import torch
from scipy import special, stats

from pyro_models import priors, protovae
from pyro_models.errors import InputError
from pyro_models.priors.components import Statistics
from pyro_models.priors.mixture import log_stick_weights
from pyro_models.runtime.parts import Start
from pyro_models.runtime.training.terms import site_terms, trace_pair


def seeing(prior, counts):
    counts, rows = torch.as_tensor(counts, dtype=torch.float64), torch.zeros(3, 2)
    prior.setup(Start(rows, rows, rows, torch.ones(2), 2, len(counts)))
    prior.update(Statistics(counts, torch.zeros_like(prior.sums), counts[:, None].expand(-1, 2)))
    return prior


def weights(parameters, draws=4000):
    sticks = dist.Beta(*parameters).sample((draws,))
    return log_stick_weights(sticks.log(), (-sticks).log1p()).exp()


def test_finite_sticks_are_a_dirichlet_before_and_after_data():
    counts = np.array([7.0, 0, 2, 11])
    prior = seeing(priors.FiniteMixture(0.5), counts)
    for parameters, alpha in ((prior.sticks(), np.full(4, 0.5)), (prior.sticks(prior.counts), counts + 0.5)):
        for drawn, a in zip(weights(parameters).T, alpha, strict=True):
            assert stats.kstest(drawn, stats.beta(a, alpha.sum() - a).cdf).pvalue > 1e-3


@pytest.mark.parametrize(("concentration", "discount"), [(1.0, 0.0), (1.0, 0.3), (4.0, 0.5)])
def test_two_points_share_a_pitman_yor_component_as_in_the_restaurant(concentration, discount):
    prior = seeing(priors.PitmanYor(concentration, discount), [0] * 300)
    together = weights(prior.sticks(), 2000).square().sum(1).mean()
    assert together == pytest.approx((1 - discount) / (1 + concentration), rel=0.04)


@pytest.mark.parametrize("counts", [[900, 90, 9, 1], [40] * 25], ids=["few", "many"])
def test_the_inferred_concentration_is_near_the_exact_posterior_mean(counts):
    """With the sticks integrated out, p(counts | alpha) is a product of Beta functions."""
    counts = np.pad(counts, (0, 60 - len(counts)))
    prior = seeing(priors.InferredDirichletProcess(2.0, 0.5), counts)
    alpha, later = np.linspace(1e-3, 40, 8000)[:, None], counts[::-1].cumsum()[::-1][1:]
    evidence = (special.betaln(1 + counts[:-1], alpha + later) + np.log(alpha)).sum(1)
    posterior = special.softmax(evidence + stats.gamma(2.0, scale=2.0).logpdf(alpha[:, 0]))
    assert float(prior.concentration) == pytest.approx(posterior @ alpha[:, 0], rel=0.03)


class LearntSticks(priors.MixturePrior):
    def setup(self, start):
        super().setup(start)
        self.log_alpha = torch.nn.Parameter(self.zero.new_zeros(()))

    def stick_prior(self, k):
        return 1.0, self.log_alpha.exp()


def test_a_parameter_of_the_sticks_follows_the_exact_evidence(quick, blobs):
    """With the sticks integrated out, d log p(counts) / d log alpha is a sum of digammas."""
    counts, later = np.array([900, 90, 30, 20]), np.array([140, 50, 20])
    prior = seeing(LearntSticks(), counts)
    for _ in range(50):
        (site_terms(*trace_pair(prior, prior.guide))["sticks"] / 50).backward()
    exact = (1 + special.digamma(1 + later) - special.digamma(2 + counts[:-1] + later)).sum()
    assert prior.log_alpha.grad.item() == pytest.approx(exact, abs=0.1)
    assert quick(prior=LearntSticks()).fit(blobs).model_.prior.log_alpha != 0


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (priors.PitmanYor, {"discount": 1}),
        (priors.FiniteMixture, {"concentration": 0}),
        (priors.InferredDirichletProcess, {"rate": float("nan")}),
    ],
)
def test_a_bad_option_is_named(kind, options):
    with pytest.raises(InputError, match=next(iter(options))):
        kind(**options)


@pytest.mark.parametrize(
    "kind", [priors.DirichletProcess, priors.InferredDirichletProcess, priors.PitmanYor, priors.FiniteMixture]
)
def test_protovae_trains_and_loads_with_the_same_prior(kind, tmp_path):
    images, prior = np.random.default_rng(0).random((16, 8, 8), np.float32), kind()
    small = protovae.Architecture((4, 4), (4, 4), (4, 4), 16, (8, 8))
    options = {"architecture": small, "prior": prior, "batch_size": 8, "learning_rate": 0.01, "device": "cpu"}
    short, long = (protovae.ProtoVAE(3, steps, **options).fit(images) for steps in (1, 3))
    long.save(tmp_path)
    loaded = protovae.ProtoVAE.load(tmp_path, "cpu", prior=prior)
    assert {"sticks", "means", "precisions"} <= {site[0] for site in long.guide_.prior_sites.sites}
    for before, after, again in zip(*(m.guide_.prior_sites.locs for m in (short, long, loaded)), strict=True):
        assert not torch.equal(before, after)
        assert torch.equal(after, again)
