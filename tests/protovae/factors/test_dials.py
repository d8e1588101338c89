"""Dials from generated latents whose factors are known."""

import math

import numpy as np
import pytest
import torch
from scipy.stats import spearmanr

from pyro_models import ProtoVAE
from pyro_models.errors import InputError
from pyro_models.protovae import DisCo
from pyro_models.protovae.factors import dials as module
from pyro_models.protovae.factors.dials import find_dials
from pyro_models.protovae.factors.rings import find_rings


@pytest.fixture(autouse=True)
def _short(monkeypatch):
    monkeypatch.setattr(module, "STEPS", 150)
    torch.manual_seed(0)


def standard(*columns):
    z = torch.column_stack(columns)
    z = z + 0.05 * torch.randn_like(z)
    return (z - z.mean(0)) / z.std(0)


def agreement(turns, angle):
    """1 if the dial is the angle up to an offset and a direction."""
    return max(float((1j * (2 * math.pi * turns + sign * angle)).exp().mean().abs()) for sign in (1, -1))


def test_a_ring_with_its_harmonics_and_a_line_that_leans_on_it_become_two_dials(monkeypatch):
    monkeypatch.undo()  # A third harmonic needs all the steps.
    angle, size = 2 * math.pi * torch.rand(2000), torch.rand(2000)
    harmonics = (3 * angle).cos(), (3 * angle).sin()
    z = standard(*harmonics, angle.cos(), size + 0.25 * angle.sin(), angle.sin(), torch.randn(2000))
    dials = find_dials(z, torch.tensor([2.0, 2, 3, 2, 3, 0]))
    found = dials(z).detach()
    assert (dials.count, len(dials.planes)) == (2, 1)
    assert agreement(found[:, 0], angle) > 0.98
    assert abs(spearmanr(z[:, 3], size).statistic) < 0.87
    assert abs(spearmanr(found[:, 1], size).statistic) > 0.96
    np.testing.assert_allclose(
        found[:, 1].quantile(torch.tensor([0.1, 0.5, 0.9])), [0.1, 0.5, 0.9], atol=0.01
    )
    back = dials.latents(found).detach()
    assert (back - z)[:, 2:5].square().mean() < 0.03
    torch.testing.assert_close(dials.latents(found + torch.tensor([1, 0])), back, atol=1e-3, rtol=0)


def test_two_rings_are_kept_apart():
    first, second = 2 * math.pi * torch.rand(2, 1500)
    z = standard(first.cos(), second.cos(), first.sin(), second.sin())
    found = find_dials(z, torch.tensor([3.0, 2, 3, 2]))(z).detach()
    assert found.shape[1] == 2
    assert min(agreement(found[:, 0], first), agreement(found[:, 1], second)) > 0.98


@pytest.mark.parametrize("count", [60, 1500])
@pytest.mark.parametrize("kind", ["normal", "square", "turned corners", "bars", "arc", "bowl"])
def test_what_is_not_a_ring_is_not_taken_for_one(kind, count):
    u, v = 2 * torch.rand(2, count) - 1
    columns = {
        "normal": tuple(torch.randn(4, count)),
        "square": (u, v),
        "turned corners": (u.sign() + v.sign() / 2, v.sign() - u.sign() / 2),
        "bars": (u.sign(), v),
        "arc": (u.cos(), u.sin()),
        "bowl": (u, v, u**2 + v**2),
    }[kind]
    assert len(find_rings(standard(*columns), torch.ones(len(columns)))) == 0


def test_latents_that_are_already_independent_keep_their_order():
    z = standard(*torch.cartesian_prod(torch.arange(30.0), torch.arange(30.0))[torch.randperm(900)].T)
    found = find_dials(z, torch.tensor([3.0, 2]))(z).detach()
    assert all((found[z[:, k].argsort(), k].diff() >= -1e-6).all() for k in range(2))


def test_few_independent_images_lose_no_latent_to_overfitting():
    assert find_dials(torch.randn(60, 5), torch.ones(5)).count == 5


def test_a_models_factors_are_saved_and_leave_its_codes_alone(tiny, images, tmp_path):
    images = np.concatenate([images, images // 2])
    model = tiny().fit(images)
    codes, model.latent_kl_ = model.transform(images), np.ones(3, np.float32)
    with pytest.raises(InputError, match="call fit_factors"):
        model.factors(images)
    with pytest.raises(InputError, match="at least 50 images"):
        model.fit_factors(images[:49])
    factors = model.fit_factors(images).factors(images)
    model.save(tmp_path)
    loaded = ProtoVAE.load(tmp_path, "cpu")
    np.testing.assert_array_equal(loaded.factors(images), factors)
    np.testing.assert_array_equal(loaded.transform(images), codes)
    assert 0 <= factors.min() < factors.max() <= 1
    np.testing.assert_allclose(loaded.from_factors(factors), model.inverse_transform(codes), atol=0.02)
    with pytest.raises(InputError, match="factors must have shape"):
        loaded.from_factors(np.zeros((1, 9)))
    with pytest.raises(InputError, match="DisCo"):
        loaded.fit_disco(images, DisCo(steps=1, queries=2)).fit_factors(images)
    model.latent_kl_ = np.zeros(3, np.float32)
    with pytest.raises(InputError, match="no latent is in use"):
        model.fit_factors(images)
