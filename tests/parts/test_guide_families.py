"""Each guide, trained on a Gaussian target whose best approximation in its family is known."""

import pyro.distributions as dist
import pytest
import torch

from pyro_models import guides
from pyro_models.npdv import Schedule
from pyro_models.runtime.parts import Start

COVARIANCE = 0.09 * torch.tensor([[1, 0.9, 0.8], [0.9, 1, 0.72], [0.8, 0.72, 1]])
MEAN_FIELD = (1 / COVARIANCE.inverse().diagonal()).diag()


@pytest.mark.parametrize(
    ("guide", "best"),
    [
        (guides.GaussianGuide(), MEAN_FIELD),
        (guides.EncoderGuide(64), MEAN_FIELD),
        (guides.LowRankGuide(2), COVARIANCE),
        (guides.FullCovarianceGuide(), COVARIANCE),
        (guides.PointGuide(), 0 * COVARIANCE),
    ],
    ids=["gaussian", "encoder", "low-rank", "full", "point"],
)
def test_a_guide_finds_the_best_member_of_its_family(guide, best):
    features = torch.randn(40, 3)
    start = Start(features, features, features, torch.ones(3), 2, 1)
    target = dist.MultivariateNormal(features.tanh() + 0.5, COVARIANCE)
    guide.setup(start)
    optimiser = torch.optim.Adam(guide.parameters(), betas=(0.9, 0.99))
    for step in range(300):
        optimiser.param_groups[0]["lr"] = 0.08 * (1 - step / 300)
        q = guide(start.batch())
        x = q.rsample((8,))
        optimiser.zero_grad()
        (q.log_prob(x) - target.log_prob(x)).mean().backward()
        optimiser.step()
    gaps = (q.sample((200,)) - q.mean).flatten(0, 1).detach()
    assert (q.mean - target.mean).square().mean().sqrt() < 0.05
    torch.testing.assert_close(gaps.T @ gaps / len(gaps), best, atol=0.003, rtol=0.1)


def test_the_encoder_starts_at_the_principal_components_and_has_no_weights_per_row(quick, blobs):
    options = {"schedule": Schedule(warm_up=0, rounds=0)}
    free, amortised = (quick(guide=g, **options).fit(blobs) for g in (None, guides.EncoderGuide(7)))
    assert amortised.latent_mean_ == pytest.approx(free.latent_mean_, abs=1e-3)
    assert all(len(blobs) not in tensor.shape for tensor in amortised.guide_.latents.state_dict().values())
