"""The runaway KL, its cause, and the warnings for it and for a discriminator that wins."""

import warnings
from dataclasses import replace

import numpy as np
import pytest
import torch

from pyro_models import protovae
from pyro_models.priors import PitmanYor
from pyro_models.protovae import Aids, Architecture, Prototypical
from pyro_models.protovae.training import health, trainer
from pyro_models.protovae.training.health import HealthCheck


@pytest.fixture(autouse=True)
def _check_often(monkeypatch):
    monkeypatch.setattr(trainer, "CHECK_EVERY", 20)


def warned(action, *arguments):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        action(*arguments)
    return [str(warning.message) for warning in caught if warning.category is UserWarning]


def test_the_kl_runs_away_with_one_warning_only_if_its_weights_are_detached(tiny, images, monkeypatch):
    monkeypatch.setattr(health, "MAX_LATENT_KL", 5)
    # Large weights and steps bring on in 300 steps what takes thousands at the paper's.
    printed = Prototypical(alpha=0, lambda_=100, kappa=0, episode_size=8)
    options = {"architecture": Architecture((), (), (), 16), "aids": Aids(pixel_weight=30)}
    stable, runaway = (
        tiny(objective=objective, max_steps=300, batch_size=16, learning_rate=3e-2, **options)
        for objective in (printed, replace(printed, detach_kl=True))
    )
    assert warned(stable.fit, images) == []
    assert 0.5 < stable.latent_kl_.max() < 4
    (message,) = warned(runaway.fit, images)
    assert "the KL is running away" in message
    assert "detach_kl=False" in message
    assert runaway.latent_kl_.sum() > 4 * stable.latent_kl_.sum()


class Copies(torch.nn.Module):
    """An encoder whose `count` first latents are all the image's brightness; the others are noise."""

    def __init__(self, count):
        super().__init__()
        self.register_buffer("copied", torch.arange(8) < count)

    def forward(self, images):
        loc = (4 * images.mean((1, 2, 3)) - 2)[:, None] * self.copied
        return loc, torch.where(self.copied, 0.01, 1).expand_as(loc)


@pytest.mark.parametrize(("copies", "wins"), [(8, True), (1, False)])
def test_a_discriminator_that_wins_is_announced_once(tiny, copies, wins):
    images = np.linspace(0, 1, 64)[:, None, None] * np.ones((2, 2))
    model = tiny(
        objective=protovae.FactorVAE(discriminator_learning_rate=1e-2),
        architecture=Architecture((), (), (), 4, (64,)),
        encoder=Copies(copies),
        latent_dim=8,
        batch_size=64,
        max_steps=160,
    )
    assert ["the discriminator has won" in message for message in warned(model.fit, images)] == [True] * wins


def test_a_large_kl_is_no_fault_where_the_objective_asks_for_it(networks, batch):
    vae = networks(protovae.PlainVAE())
    vae.guide.local.encoder.head.bias.data[1] = 9
    (message,) = warned(HealthCheck(vae, protovae.PlainVAE(), batch.images), 500, {})
    assert message.startswith("at step 500 the KL is running away: latent 1 has")
    assert "detach_kl" not in message
    assert warned(HealthCheck(vae, protovae.AnnealedVAE(), batch.images), 500, {}) == []


def test_the_check_changes_nothing_and_is_not_skipped_between_reads(tiny, images, monkeypatch):
    def codes(**changes):
        return tiny(max_steps=5, prior=PitmanYor(), **changes).fit(images).transform(images)

    unchecked, steps, check = codes(), [], HealthCheck.__call__
    monkeypatch.setattr(trainer, "CHECK_EVERY", 2)
    monkeypatch.setattr(HealthCheck, "__call__", lambda *args: steps.append(args[1]) or check(*args))
    np.testing.assert_array_equal(codes(acceleration=protovae.Acceleration(read_every=3)), unchecked)
    assert steps == [2, 4]
