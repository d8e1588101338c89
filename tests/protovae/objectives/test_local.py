"""`LocalPrototypical`: what its pair network can see, and how its weights fall."""

from dataclasses import replace

import pytest
import torch

from pyro_models.errors import InputError
from pyro_models.protovae import Architecture, LocalPrototypical
from pyro_models.protovae.networks.pair_network import ChangeMapNetwork, change_map
from pyro_models.protovae.training.plans import loss_terms

PAIR_TERMS = ("uniqueness", "consistency", "isometry")


@pytest.fixture
def terms(networks, batch):
    """terms(progress, **options) are a step's terms, always from the same weights and random draws."""

    def take(progress=0, **options):
        torch.manual_seed(0)
        vae = networks(LocalPrototypical(**options))
        return loss_terms(vae.model, vae.guide, replace(batch, progress=progress))[0]

    return take


def test_a_change_map_is_each_pixels_root_mean_square_change_and_has_a_gradient_at_none():
    after = torch.zeros(3, 1, 2)
    after[:, 0, 0] = torch.tensor([0.1, -0.5, 0.7])
    found = change_map(torch.zeros(3, 1, 2), after.requires_grad_())
    torch.testing.assert_close(found, torch.tensor([[[0.5, 0.01]]]), atol=2e-4, rtol=0)
    assert torch.autograd.grad(found.sum(), after)[0].isfinite().all()


@pytest.mark.parametrize("widths", [(), (4,)])
def test_the_network_sees_where_an_image_changed_but_not_its_colour_or_direction(widths):
    network = ChangeMapNetwork((3, 8, 8), 3, 2, Architecture(widths, widths, widths))
    grey = torch.full((1, 3, 8, 8), 0.5)
    redder, less_blue, elsewhere = grey.clone(), grey.clone(), grey.clone()
    redder[:, 0, :4], less_blue[:, 2, :4], elsewhere[:, 0, 4:] = 1, 0, 1
    torch.testing.assert_close(network(grey, less_blue), network(grey, redder))
    assert not torch.allclose(network(grey, elsewhere)[0], network(grey, redder)[0], atol=1e-4)


def test_the_maps_are_of_the_decoded_pairs_with_noise_of_the_given_size(networks, batch, monkeypatch):
    vae, seen = networks(LocalPrototypical(noise=0.3)), {}
    penalty, intervene = vae.model.penalty, vae.model.penalty._intervene
    monkeypatch.setattr(penalty, "_intervene", lambda *a: seen.setdefault("episode", intervene(*a)))
    penalty.pairs.trunk.register_forward_pre_hook(lambda _, inputs: seen.update(maps=inputs[0]))
    _, z = loss_terms(vae.model, vae.guide, batch)
    clean = [change_map(vae.decode(z), vae.decode(latents)) for latents in seen["episode"][0]]
    noise = seen["maps"] - torch.stack(clean, dim=1).flatten(0, 1)
    assert (noise.mean().item(), noise.std().item()) == pytest.approx((0, 0.3), abs=0.02)


@pytest.mark.parametrize(("progress", "share"), [(0.2, 1), (0.3, 0.1), (0.4, 0.01), (1, 0.01)])
def test_only_the_pair_terms_fall(terms, progress, share):
    whole, found = terms(progress, relax=0), terms(progress, relax=0.4, relaxed=0.01)
    for name in (*PAIR_TERMS, "adversarial", "kl"):
        torch.testing.assert_close(found[name], whole[name] * (share if name in PAIR_TERMS else 1))


def test_falling_weights_are_a_schedule():
    assert LocalPrototypical().scheduled
    assert not LocalPrototypical(relax=0).scheduled


@pytest.mark.parametrize("bad", [{"relax": 2}, {"relaxed": 1.5}, {"relaxed": 0.5, "relax": 0}, {"noise": -1}])
def test_a_bad_option_is_named(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        LocalPrototypical(**bad)
