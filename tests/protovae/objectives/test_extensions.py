"""The terms that go past the paper, each against a plain computation."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from pyro import poutine
from torch.nn.functional import binary_cross_entropy

from pyro_models.data.images import FactorGrid
from pyro_models.data.images.arrays import ArrayImages
from pyro_models.errors import InputError
from pyro_models.protovae import BetaTCVAE, PlainVAE, Prototypical
from pyro_models.protovae.aids.known_pairs import KnownPairs, exchange
from pyro_models.protovae.evaluation import supervising_pairs
from pyro_models.protovae.objectives.interventions import enlarged, intervene_on_several
from pyro_models.protovae.training.plans import loss_terms


@pytest.fixture
def step(networks, batch, monkeypatch):
    """step(objective) gives the networks, the terms, the latents and the sets of interventions."""

    def take(objective):
        torch.manual_seed(0)
        vae, seen = networks(objective), []
        intervene = vae.model.penalty._intervene
        monkeypatch.setattr(vae.model.penalty, "_intervene", lambda *a: seen.append(intervene(*a)) or seen[0])
        return vae, *loss_terms(vae.model, vae.guide, batch), seen[0][0]

    return take


def test_a_joint_intervention_takes_so_many_latents_from_one_other_example():
    z = torch.arange(60.0)[:, None].repeat(1, 5)
    intervened = intervene_on_several(z, 2)
    changed = intervened != z
    assert (changed.sum(1) == 2).all()
    assert (intervened[changed].reshape(60, 2).diff() == 0).all()
    assert len(changed.unique(dim=0)) == 10


def test_joint_isometry_asks_for_the_size_of_every_change(step):
    vae, terms, z, sets = step(Prototypical(kappa=3, several=2))
    assert ((sets[-1] != z).sum(1) == 2).all()
    _, change = vae.model.penalty.pairs(vae.decode(z), vae.decode(sets[-1]))
    torch.testing.assert_close(
        terms["joint_isometry"], 3 * (change - (sets[-1] - z).abs()).square().sum() / 5
    )


def test_the_curriculum_stretches_small_changes_by_less_and_less(step):
    stretched = enlarged(torch.ones(4), torch.tensor([1, 1.1, 0.9, 4]), 0.5)
    assert stretched.tolist() == [1, 1.5, 0.5, 4]
    _, _, z, sets = step(Prototypical(curriculum=50))
    torch.testing.assert_close((sets - z).abs().sum(-1), z.new_full((4, 5), 50 * (1 - 0.2)))
    assert Prototypical(curriculum=1).scheduled


def test_sparsity_is_the_l1_norm_of_the_changes_in_a_smaller_episode(step):
    vae, terms, z, sets = step(Prototypical(sparsity=2, episode_size=3))
    assert sets.shape == (4, 3, 3)
    norms = [(vae.decode(sets[k, [i]]) - vae.decode(z[[i]])).abs().sum() for k, i in np.ndindex(3, 3)]
    torch.testing.assert_close(terms["sparsity"], 2 * sum(norms) / 3)


def test_batch_tc_is_beta_tcvaes_term_and_needs_no_discriminator(networks, batch):
    vae, other = networks(Prototypical(alpha=0, batch_tc=4)), networks(BetaTCVAE(beta=5))
    assert vae.model.penalty.discriminator is None
    replayed = poutine.replay(vae.guide, trace=poutine.trace(vae.guide).get_trace(batch))
    ours, theirs = (loss_terms(net.model, replayed, batch)[0]["total_correlation"] for net in (vae, other))
    torch.testing.assert_close(ours, theirs)
    assert ours != 0


def test_a_pair_exchanges_the_latent_that_differs_most_for_its_variance():
    mean, variance = torch.tensor([[0.0, 0], [3, 1]]), torch.tensor([[1, 0.01], [1, 0.01]])
    assert exchange(mean + 10, mean, variance).tolist() == [[10, 11], [13, 10]]


def test_known_pairs_must_decode_to_the_partner(networks, batch):
    vae, images = networks(PlainVAE()).float(), torch.rand(3, 1, 8, 8)
    head = vae.guide.local.encoder.head
    head.weight.data[3:], head.bias.data[3:] = 0, -40  # so that a draw is the mean
    known = KnownPairs(ArrayImages(images), (1, 8, 8), [[2, 0]])
    terms, _ = loss_terms(vae.model, vae.guide, replace(batch, images=batch.images.float(), guidance=[known]))
    z = vae.latents(images[[2, 0]]).detach()
    k = (z[0] - z[1]).abs().argmax()
    z[:, k] = z[:, k].flip(0)
    expected = binary_cross_entropy(vae.decode(z), images[[0, 2]], reduction="sum") / 2
    torch.testing.assert_close(terms["known_pairs"], expected)


def test_drawn_pairs_differ_in_exactly_one_factor():
    pairs = supervising_pairs(FactorGrid(("a", "b", "c"), (2, 3, 4)), 50)
    differs = np.diff(np.unravel_index(pairs, (2, 3, 4)))[..., 0] != 0
    assert (differs.sum(0) == 1).all()
    assert differs.sum(1).tolist() == [17, 17, 16]


@pytest.mark.parametrize(
    ("pairs", "cause"), [([[0, 36]], "names image 36"), ([0, 1], "shape"), ([[0.5, 1]], "whole numbers")]
)
def test_bad_pairs_are_named(tiny, images, pairs, cause):
    with pytest.raises(InputError, match=cause):
        tiny().fit(images, pairs=pairs)


@pytest.mark.parametrize(
    "bad", [{"several": 1}, {"several": 4}, {"episode_size": 2}, {"sparsity": "1"}, {"log_ratio": "false"}]
)
def test_a_bad_option_is_named(tiny, images, bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        tiny(objective=Prototypical(**bad)).fit(images)
