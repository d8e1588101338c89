import math

import numpy as np
import pytest
import torch
from pyro import poutine
from scipy import stats

from pyro_models import NPDV, ProtoVAE
from pyro_models.errors import InputError
from pyro_models.protovae import Aids, CircularLatents, LatentMixtures, PlainVAE
from pyro_models.protovae.factors.priors import NoisyCircles


def test_the_circles_density_is_the_mean_over_angles_and_its_draws_follow_it():
    torch.manual_seed(0)
    circles, z = NoisyCircles(torch.tensor([0.8]).double(), 3), torch.randn(5, 3).double()
    around = np.linspace(0, 2 * math.pi, 500, endpoint=False)
    centres = math.sqrt(1.6) * np.column_stack([np.cos(around), np.sin(around)])
    pair = stats.norm(centres, math.sqrt(0.2)).pdf(z[:, None, :2]).prod(2).mean(1)
    np.testing.assert_allclose(circles.log_prob(z), np.log(pair) + stats.norm.logpdf(z[:, 2]))
    radii = circles.sample((3000,))[:, :2].norm(dim=1)
    assert stats.kstest(radii, stats.rice(math.sqrt(8), scale=math.sqrt(0.2)).cdf).pvalue > 0.01


def test_each_latent_has_its_own_stick_breaking_mixture(networks):
    prior = networks(PlainVAE(), prior=LatentMixtures(truncation=3)).model.prior
    means, z = torch.arange(9.0).view(3, 3).double() / 4, torch.tensor([0.1, 1, 2]).double()
    sites = {
        "sticks": torch.tensor([0.5, 0.2]).double().expand(3, 2),
        "means": means,
        "scales": 0 * means + 0.5,
    }
    expected = np.log(stats.norm(means, 0.5).pdf(z[:, None]) @ [0.5, 0.1, 0.4]).sum()
    assert poutine.condition(prior, sites)().log_prob(z).item() == pytest.approx(expected)


@pytest.mark.parametrize("prior", [CircularLatents(), LatentMixtures(2.0, 4)], ids=repr)
def test_a_prior_is_trained_with_rotations_and_loads_by_name_and_npdv_refuses_it(
    prior, tiny, images, tmp_path
):
    start = tiny(prior=prior, learning_rate=0).fit(images).guide_.prior_sites.locs[0]
    model = tiny(prior=prior, aids=Aids(rotations=1)).fit(images)
    assert (model.guide_.prior_sites.locs[0] != start).all()
    model.save(tmp_path)
    assert repr(ProtoVAE.load(tmp_path, "cpu").prior) == repr(prior)
    with pytest.raises(InputError, match="a prior for ProtoVAE"):
        NPDV(prior=prior).fit(np.random.default_rng(0).normal(size=(40, 4)))
