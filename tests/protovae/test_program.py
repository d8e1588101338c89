"""Where the gradients go, and that what is trained is an ordinary Pyro program."""

import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro.infer import Predictive, Trace_ELBO, TraceMeanField_ELBO
from torch import nn

from pyro_models import protovae
from pyro_models.protovae.networks.encoder_decoder import Decoder, Encoder
from pyro_models.protovae.networks.pair_network import PairNetwork
from pyro_models.protovae.objectives.divergence import kl_per_image, kl_per_latent
from pyro_models.protovae.objectives.prototypical import DEPARTURES
from pyro_models.protovae.training.plans import loss_terms


def reached(vae, loss):
    penalty = vae.model.penalty
    parts = {"encoder": vae.guide, "decoder": vae.model.decoder, "discriminator": penalty.discriminator}
    parts |= dict(getattr(penalty, "pairs", nn.Module()).named_children())
    assert sum(len(list(part.parameters())) for part in parts.values()) == len(list(vae.parameters()))
    vae.zero_grad()
    loss.backward(retain_graph=True)
    return {
        name
        for name, part in parts.items()
        if any(w.grad is not None and w.grad.any() for w in part.parameters())
    }


@pytest.mark.parametrize("departs", [False, True])
def test_each_gradient_reaches_the_networks_that_its_equation_names(networks, batch, departs):
    vae = networks(protovae.Prototypical(**dict.fromkeys(DEPARTURES, departs)))
    terms, z = loss_terms(vae.model, vae.guide, batch)
    terms["discriminator"] = vae.model.penalty.discriminator.loss(z)
    assert {name: reached(vae, term) for name, term in terms.items()} == {
        "reconstruction": {"encoder", "decoder"},
        "kl": {"encoder"},
        "uniqueness": {"encoder", "decoder", "trunk", "embedding"},
        "consistency": {"encoder", "decoder", "trunk", "embedding"},
        "isometry": {"encoder", "decoder", "trunk", "change"},
        "adversarial": {"encoder"},
        "discriminator": {"discriminator"},
    }


def test_the_gradients_of_groupified_factor_vae(networks, batch):
    vae = networks(protovae.GroupifiedFactorVAE(active_kl=0))
    terms, _ = loss_terms(vae.model, vae.guide, batch)
    assert reached(vae, terms["total_correlation"]) == {"encoder"}
    for name in ("commutation", "inversion", "reencoding"):
        assert reached(vae, terms[name]) == {"encoder", "decoder"}


@pytest.mark.parametrize("detach", [True, False])
def test_the_kl_weight_carries_a_gradient_unless_detached(networks, batch, detach):
    vae = networks(protovae.Prototypical(detach_kl=detach))
    vae.model.penalty.pairs.embedding.weight.data.zero_()  # which leaves the weight as the only path
    terms, _ = loss_terms(vae.model, vae.guide, batch)
    assert ("encoder" in reached(vae, terms["uniqueness"])) != detach


def test_the_trained_loss_and_its_gradient_are_stock_pyros(networks, batch, objective):
    vae = networks(objective)
    weights = list(vae.parameters())
    torch.manual_seed(1)
    stock = (
        TraceMeanField_ELBO(max_plate_nesting=1).differentiable_loss(vae.model, vae.guide, batch)
        / batch.total
    )
    torch.manual_seed(1)
    ours = sum(loss_terms(vae.model, vae.guide, batch)[0].values())
    torch.testing.assert_close(ours, stock)
    torch.testing.assert_close(
        *(torch.autograd.grad(loss, weights, materialize_grads=True) for loss in (ours, stock))
    )


def test_the_loss_per_image_does_not_depend_on_the_size_of_the_set(networks, batch, objective):
    vae, found = networks(objective), []
    for total in (5, 5000):
        torch.manual_seed(1)
        found.append(loss_terms(vae.model, vae.guide, protovae.Batch(batch.images, batch.indices, total))[0])
    torch.testing.assert_close(*found)


def test_predictive_draws_latents(networks, batch):
    vae = networks(protovae.Prototypical())
    draws = Predictive(vae.model, guide=vae.guide, num_samples=2, return_sites=["z"])(batch)
    assert draws["z"].shape == (2, 5, 3)


def test_no_tensor_is_made_off_the_device(networks, batch, objective, stray_tensors_to_meta):
    vae = networks(objective)

    def losses():
        torch.manual_seed(1)
        terms, z = loss_terms(vae.model, vae.guide, batch)
        discriminator = getattr(vae.model.penalty, "discriminator", None)
        return terms, discriminator and discriminator.loss(z)

    with stray_tensors_to_meta:
        found = losses()
    torch.testing.assert_close(found, losses())


class MixturePrior(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("ones", torch.ones(2, 3))

    def forward(self):
        weights = pyro.sample("weights", dist.Dirichlet(self.ones[:, 0]))
        with pyro.plate("components", 2):
            centres = pyro.sample("centres", dist.Normal(0 * self.ones, 2).to_event(1))
        return dist.MixtureSameFamily(dist.Categorical(weights), dist.Normal(centres, 1).to_event(1))


def test_a_prior_with_sites_of_its_own_gives_stock_pyros_loss(networks, batch):
    vae = networks(protovae.Prototypical(), prior=MixturePrior())
    torch.manual_seed(1)
    stock = Trace_ELBO(max_plate_nesting=1).differentiable_loss(vae.model, vae.guide, batch) / batch.total
    torch.manual_seed(1)
    terms, _ = loss_terms(vae.model, vae.guide, batch)
    assert {"weights", "centres"} < terms.keys()
    torch.testing.assert_close(sum(terms.values()), stock)


def test_such_a_prior_trains_and_loads(tiny, images, tmp_path):
    short, long = (tiny(prior=MixturePrior(), max_steps=steps).fit(images) for steps in (1, 4))
    long.save(tmp_path)
    loaded = protovae.ProtoVAE.load(tmp_path, "cpu", prior=MixturePrior())
    assert torch.equal(loaded.guide_.prior_sites.locs[1], long.guide_.prior_sites.locs[1])
    assert not torch.equal(short.guide_.prior_sites.locs[1], long.guide_.prior_sites.locs[1])


def test_the_estimated_kl_agrees_with_the_exact_one():
    loc = torch.stack([torch.randn(20_000), torch.zeros(20_000)], dim=1)
    posterior = dist.Normal(0.8 * loc, torch.tensor([0.6, 1.0])).to_event(1)
    diagonal, general = (
        dist.Normal(torch.zeros(2), 1).to_event(1),
        dist.MultivariateNormal(torch.zeros(2), torch.eye(2)),
    )
    z = posterior.sample()
    exact = kl_per_image(posterior, diagonal, z).mean().item()
    assert kl_per_image(posterior, general, z).mean().item() == pytest.approx(exact, abs=0.02)
    assert kl_per_latent(posterior, general).tolist() == pytest.approx([exact, 0], abs=0.02)


@pytest.mark.parametrize("log_variance", [-300, 300])
def test_an_extreme_variance_leaves_the_loss_and_its_gradient_finite(networks, batch, log_variance):
    vae = networks(protovae.Prototypical()).float()
    vae.guide.local.encoder.head.bias.data[3] = log_variance
    terms, _ = loss_terms(vae.model, vae.guide, protovae.Batch(batch.images.float(), batch.indices, 5))
    loss = sum(terms.values())
    assert loss.isfinite()
    assert all(part.isfinite().all() for part in torch.autograd.grad(loss, list(vae.guide.parameters())))


def test_the_default_networks_are_table_2():
    def shapes(network):
        return [tuple(weight.shape[:2]) for weight in network.parameters() if weight.ndim > 1]

    shape, paper = (3, 64, 64), protovae.Architecture()
    trunk = [(32, 32), (64, 32), (64, 64), (128, 1024)]
    assert shapes(Encoder(shape, 10, paper)) == [(32, 3), *trunk, (20, 128)]
    assert shapes(PairNetwork(shape, 10, 2, paper)) == [(32, 6), *trunk, (2, 128), (10, 128)]
    assert shapes(Decoder(shape, 10, paper)) == [(128, 10), (1024, 128), *[(64, 64)] * 3, (64, 3)]


def test_the_presets_steps_are_the_papers_epochs():
    presets = protovae.presets
    for preset, epochs, count in [
        (presets.DSPRITES, 50, 737_280),
        (presets.SHAPES3D, 30, 480_000),
        (presets.MPI3D, 30, 1_036_800),
        (presets.CELEBA, 30, 202_599),
    ]:
        assert preset.steps == epochs * count // preset.batch_size
