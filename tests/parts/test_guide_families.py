"""Each guide, trained on a target whose best approximation in its family is known."""

import pyro.distributions as dist
import pytest
import torch
from pyro.infer import autoguide

from pyro_models import guides
from pyro_models.contracts import check_part
from pyro_models.guides import draws
from pyro_models.npdv import Schedule
from pyro_models.runtime.parts import Start

COVARIANCE = 0.09 * torch.tensor([[1, 0.9, 0.8], [0.9, 1, 0.72], [0.8, 0.72, 1]])
MEAN_FIELD = (1 / COVARIANCE.inverse().diagonal()).diag()


def trained(guide, latents, log_density, steps=300, draws=8):
    """q(x) after Adam on KL(q, target). `log_density` gives each row's share of the target's."""
    start = Start(latents, latents, latents, torch.ones(latents.shape[1]), 2, 1)
    guide.setup(start)
    rates = guide.rates()
    groups = [{"params": [p], "rate": rates.get(p, 1)} for p in guide.parameters()]
    optimiser = torch.optim.Adam(groups, betas=(0.9, 0.99))
    for step in range(steps):
        for group in optimiser.param_groups:
            group["lr"] = 0.08 * (1 - step / steps) * group["rate"]
        q = guide(start.batch())
        x = q.rsample((draws,))
        optimiser.zero_grad()
        (q.log_prob(x) - log_density(x)).mean().backward()
        optimiser.step()
    return guide(start.batch())


@pytest.mark.parametrize(
    ("guide", "best"),
    [
        (guides.GaussianGuide(), MEAN_FIELD),
        (guides.SmoothGuide(), MEAN_FIELD),
        (guides.EncoderGuide(64), MEAN_FIELD),
        (guides.LowRankGuide(2), COVARIANCE),
        (guides.FullCovarianceGuide(), COVARIANCE),
        (guides.PointGuide(), 0 * COVARIANCE),
    ],
    ids=["gaussian", "smooth", "encoder", "low-rank", "full", "point"],
)
def test_a_guide_finds_the_best_member_of_its_family(guide, best):
    features = torch.randn(40, 3)
    target = dist.MultivariateNormal(features.tanh() + 0.5, COVARIANCE)
    q = trained(guide, features, target.log_prob)
    gaps = (q.sample((200,)) - q.mean).flatten(0, 1).detach()
    assert (q.mean - target.mean).square().mean().sqrt() < 0.05
    torch.testing.assert_close(gaps.T @ gaps / len(gaps), best, atol=0.003, rtol=0.1)


def test_the_encoder_starts_at_the_principal_components_and_has_no_weights_per_row(quick, blobs):
    options = {"schedule": Schedule(warm_up=0, rounds=0)}
    free, amortised = (quick(guide=g, **options).fit(blobs) for g in (None, guides.EncoderGuide(7)))
    assert amortised.latent_mean_ == pytest.approx(free.latent_mean_, abs=1e-3)
    assert all(len(blobs) not in tensor.shape for tensor in amortised.guide_.latents.state_dict().values())


@pytest.mark.parametrize(
    ("kind", "correlation"),
    [(autoguide.AutoNormal, 0), (autoguide.AutoMultivariateNormal, 0.9), (autoguide.AutoIAFNormal, 0.9)],
)
def test_only_a_joint_autoguide_learns_the_correlation_between_rows(kind, correlation):
    target = dist.MultivariateNormal(torch.ones(2), COVARIANCE[:2, :2])
    guide = guides.PyroAutoguide(kind)
    q = trained(guide, torch.zeros(2, 1), lambda x: target.log_prob(x[..., 0])[..., None] / 2, 150, 64)
    x = q.sample((4000,))
    assert torch.corrcoef(x[..., 0].T)[0, 1] == pytest.approx(correlation, abs=0.05)
    # The target is normalised, so this checks the guide's density too. Mean field loses -log(1 - 0.9^2) / 2.
    divergence = (q.log_prob(x).sum(1) - target.log_prob(x[..., 0])).mean()
    assert divergence.item() == pytest.approx(0 if correlation else 0.83, abs=0.06)
    mean, variance = guide.moments(Start(*[torch.zeros(2, 1)] * 4, 2, 1).batch())
    torch.testing.assert_close((mean, variance), (x.mean(0), x.var(0)), atol=0.01, rtol=0.02)


def test_the_flow_captures_a_skewed_and_curved_posterior_that_the_gaussian_cannot():
    """x_1 is Gumbel, and x_2 lies near a parabola over it, which opens up in some rows and down in others."""
    bend = torch.tensor([1.0, -1.0]).repeat(6)

    def log_density(x):
        first, second = x.unbind(-1)
        return dist.Gumbel(0.0, 0.4).log_prob(first) + dist.Normal(bend * first**2, 0.2).log_prob(second)

    divergences = []
    for guide in (guides.GaussianGuide(), guides.FlowGuide()):
        q = trained(guide, 0.3 * torch.stack([0 * bend, bend], 1), log_density, 200, 16)
        x = q.sample((1000,))
        divergences.append((q.log_prob(x) - log_density(x)).mean().item())
    assert 0 < divergences[1] < divergences[0] / 2


class SkewedGuide(guides.GaussianGuide):
    """A log-normal that does not know its moments."""

    def forward(self, batch):
        return dist.TransformedDistribution(self.base(batch), [dist.transforms.ExpTransform()])

    def base(self, batch):
        return super().forward(batch)


class SkewedLaplaceGuide(SkewedGuide):
    def base(self, batch):
        gaussian = super().base(batch)
        return dist.Laplace(gaussian.mean, gaussian.stddev).to_event(1)


@pytest.mark.parametrize(
    ("guide", "growth"),
    [(SkewedGuide(), lambda t: torch.e ** (t**2 / 2)), (SkewedLaplaceGuide(), lambda t: 1 / (1 - t**2))],
    ids=["stratified", "random"],
)
def test_sampled_moments_are_right_and_repeatable(guide, growth, monkeypatch):
    """`growth` is the noise's moment generating function, and its scale is 0.1."""
    monkeypatch.setattr(draws, "BLOCK_NUMBERS", 2**11)
    latents = torch.randn(12, 3)
    start = Start(latents, latents, latents, torch.ones(3), 2, 1)
    guide.setup(start)
    state = torch.get_rng_state()
    mean, variance = guide.moments(start.batch())
    assert torch.equal(state, torch.get_rng_state())
    torch.testing.assert_close(mean, latents.exp() * growth(0.1), atol=0, rtol=0.015)
    exact = latents.exp() ** 2 * (growth(0.2) - growth(0.1) ** 2)
    torch.testing.assert_close(variance, exact, atol=0, rtol=0.25)
    assert (variance / exact).mean() == pytest.approx(1, abs=0.03)
    torch.manual_seed(1)
    assert torch.equal(guide.moments(start.batch())[0], mean)


def test_a_guide_with_no_closed_form_moments_keeps_the_contract():
    assert "answers_survive_saving" in check_part(SkewedLaplaceGuide())
