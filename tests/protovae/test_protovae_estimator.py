import copy
import json
import pickle
from dataclasses import dataclass, fields

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from sklearn.exceptions import NotFittedError
from torch import nn

from pyro_models import ProtoVAE, priors, protovae
from pyro_models.errors import InputError


def test_every_objective_trains_saves_and_loads(tiny, images, objective, tmp_path):
    model = tiny(objective=objective).fit(images)
    assert not np.allclose(
        model.transform(images), tiny(objective=objective, max_steps=1).fit_transform(images)
    )
    model.save(tmp_path)
    codes = model.transform(images)
    for same in (ProtoVAE.load(tmp_path, "cpu"), copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(same.transform(images), codes)
        np.testing.assert_array_equal(same.inverse_transform(codes), model.inverse_transform(codes))
        assert (same.objective, same.history_) == (objective, model.history_)


def test_protovae_learns_to_reconstruct_and_to_tell_interventions_apart(tiny, images):
    wider = protovae.Architecture((16, 16), (16, 16), (16, 16), 32, (16,))
    objective = protovae.Prototypical(alpha=1, lambda_=1, kappa=1)
    model = tiny(objective=objective, architecture=wider, latent_dim=2, max_steps=250, batch_size=18).fit(
        images
    )
    error = np.mean((model.inverse_transform(model.transform(images)) - images / 255) ** 2)
    assert error < 0.4 * np.var(images / 255, axis=0).mean()
    surprise = np.mean(model.history_["uniqueness"][-30:]) / (np.mean(model.history_["kl"][-30:]) / 2)
    assert surprise < 0.8 * np.log(2)


def test_disco_trains_a_new_encoder_and_leaves_the_vae_alone(tiny, images, tmp_path):
    model = tiny(objective=protovae.PlainVAE()).fit(images)
    before, codes = copy.deepcopy(model.networks_.state_dict()), model.transform(images)
    model.fit_disco(images, protovae.DisCo(steps=4, queries=8, learning_rate=1e-2))
    torch.testing.assert_close(
        {name: model.networks_.state_dict()[name] for name in before}, before, rtol=0, atol=0
    )
    assert not np.allclose(model.transform(images), codes)
    model.save(tmp_path)
    loaded = ProtoVAE.load(tmp_path, "cpu")
    np.testing.assert_array_equal(loaded.transform(images), model.transform(images))
    np.testing.assert_array_equal(loaded.inverse_transform(codes), model.inverse_transform(codes))


class MovingSpot(nn.Module):
    """A decoder that needs no training: the latents are the position of a spot."""

    def forward(self, z):
        row, column = z.T[..., None, None, None]
        pixels = torch.arange(8) - 3.5
        return 2 - ((pixels[:, None] - row) ** 2 + (pixels - column) ** 2) / 2


@pytest.mark.parametrize("seed", range(3))
def test_disco_learns_to_give_each_direction_an_output_of_its_own(tiny, images, seed):
    wider = protovae.Architecture((16, 16), (16, 16), (16, 16), 32, (16,))
    model = tiny(decoder=MovingSpot(), latent_dim=2, architecture=wider, max_steps=1, random_state=seed)
    model.fit(images)

    @torch.no_grad()
    def overlap():
        """The cosine between the mean changes in the outputs along the two directions."""
        vae, z = model.networks_, torch.randn(200, 2)
        changes = [
            vae.codes(vae.decode(z + step)) - vae.codes(vae.decode(z)) for step in vae.disco.directions
        ]
        return torch.cosine_similarity(*(change.abs().mean(0) for change in changes), dim=0).item()

    model.fit_disco(images, protovae.DisCo(steps=1, queries=8, learning_rate=0))
    untrained = overlap()
    model.fit_disco(images, protovae.DisCo(steps=200, queries=8, learning_rate=1e-2))
    assert overlap() < 0.7 < untrained


def test_a_fit_repeats_and_touches_nothing_else(tiny, images):
    pyro.get_param_store().clear()
    state, untouched = torch.get_rng_state(), images.copy()
    first = tiny().fit(images)
    codes = first.transform(images)
    assert tiny(latent_dim=np.int64(5)).fit_transform(images).shape == (36, 5)
    np.testing.assert_array_equal(tiny().fit_transform(images), codes)
    np.testing.assert_array_equal(first.transform(images), codes)
    assert not np.allclose(tiny(random_state=1).fit_transform(images), codes)
    np.testing.assert_array_equal(images, untouched)
    assert torch.equal(torch.get_rng_state(), state)
    assert not pyro.get_param_store().keys()
    assert dist.util.is_validation_enabled()


def test_an_image_has_one_code_alone_or_in_a_batch(tiny, images):
    images[0] //= 255  # so dark that, alone, it could pass for a binary image
    model = tiny().fit(images)
    codes = model.transform(images)
    np.testing.assert_allclose(model.transform(images[:1]), codes[:1], atol=1e-6)
    np.testing.assert_allclose(model.transform(images[::-1]), codes[::-1], atol=1e-6)
    larger_and_in_colour = images.repeat(2, 1).repeat(2, 2)[..., None].repeat(3, 3)
    np.testing.assert_allclose(model.transform(larger_and_in_colour), codes, atol=1e-6)


@pytest.mark.parametrize("shape", [(3, 7, 13), (4, 9, 5, 3), (4, 3, 10, 10), (4, 100, 30, 1), (4, 1, 1)])
def test_images_come_back_in_the_shape_they_had(tiny, shape):
    images = np.random.default_rng(0).random(shape)
    model = tiny(max_steps=1, image_size=16).fit(images)
    assert max(model.networks_.sizes.image[1:]) <= 16
    assert model.inverse_transform(model.transform(images)).shape == shape


class LinearEncoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(64, 6)

    def forward(self, images):
        loc, log_scale = self.layer(images.flatten(1)).chunk(2, dim=1)
        return loc, log_scale.exp()


class CorrelatedGuide(protovae.AmortisedGuide):
    def __init__(self):
        super().__init__()
        self.encoder, self.factor = LinearEncoder(), nn.Parameter(torch.full((3, 1), 0.1))

    def posterior(self, images):
        loc, scale = self.encoder(images)
        return dist.LowRankMultivariateNormal(loc, self.factor, scale**2)


class LaplacePrior(nn.Module):
    def __init__(self):
        super().__init__()
        self.loc = nn.Parameter(torch.zeros(3))

    def forward(self):
        return dist.Laplace(self.loc, 1.0).to_event(1)


def linear_decoder():
    return nn.Sequential(nn.Linear(3, 64), nn.Unflatten(1, (1, 8, 8)))


@pytest.mark.parametrize(
    ("name", "make", "find"),
    [
        ("encoder", LinearEncoder, lambda model: model.guide_.local.encoder),
        ("decoder", linear_decoder, lambda model: model.model_.decoder),
        ("prior", LaplacePrior, lambda model: model.model_.prior),
        ("guide", CorrelatedGuide, lambda model: model.guide_.local),
    ],
)
def test_each_part_can_be_replaced(tiny, images, tmp_path, name, make, find):
    part = make()
    model = tiny(**{name: part}).fit(images)
    for given, trained in zip(part.parameters(), find(model).parameters(), strict=True):
        assert not torch.equal(given, trained)
    model.save(tmp_path)
    with pytest.raises(InputError, match=f"load it with {name}={type(part).__name__}"):
        ProtoVAE.load(tmp_path)
    loaded = ProtoVAE.load(tmp_path, "cpu", **{name: make()})
    torch.testing.assert_close(loaded.networks_.state_dict(), model.networks_.state_dict())


def test_a_built_in_prior_loads_by_itself_and_another_is_refused(tiny, images, tmp_path):
    model = tiny(prior=priors.PitmanYor(2.0, 0.4)).fit(images)
    model.save(tmp_path)
    loaded = ProtoVAE.load(tmp_path, "cpu")
    assert loaded.prior.settings() == {"concentration": 2.0, "discount": 0.4}
    torch.testing.assert_close(loaded.networks_.state_dict(), model.networks_.state_dict())
    for own, cause in (
        ({"prior": priors.DirichletProcess()}, "prior is PitmanYor"),
        ({"prio": 1}, "no prio"),
    ):
        with pytest.raises(InputError, match=cause):
            ProtoVAE.load(tmp_path, **own)


@pytest.mark.parametrize("family", [priors.NormalWishart(dof=3.0), priors.StudentT(5.0)], ids=repr)
def test_a_priors_components_are_trained_and_load_by_themselves(tiny, images, tmp_path, family):
    model = tiny(prior=priors.DirichletProcess(components=family)).fit(images)
    model.save(tmp_path)
    loaded = ProtoVAE.load(tmp_path, "cpu")
    assert repr(loaded.prior.given_components) == repr(family)
    torch.testing.assert_close(loaded.networks_.state_dict(), model.networks_.state_dict())
    assert model.history_ != tiny(prior=priors.DirichletProcess()).fit(images).history_


def test_a_saved_model_holds_every_setting(tiny, images, tmp_path):
    tiny().fit(images).save(tmp_path)
    saved = json.loads((tmp_path / "model.json").read_text())["config"]["settings"]
    assert tiny().get_params(deep=False).keys() - saved.keys() == {"acceleration", "device", "verbose"}
    for kind, found in [
        (protovae.Prototypical, saved["objective"]["settings"]),
        (protovae.Architecture, saved["architecture"]),
        (protovae.Aids, saved["aids"]),
    ]:
        assert list(found) == [field.name for field in fields(kind)]


@dataclass(frozen=True)
class Sparse(protovae.Objective):
    weight: float = 1.0

    def factors(self, vae):
        pyro.factor("sparsity", -self.weight * vae.z.abs().sum(1).mean())


def test_a_negative_weight_is_refused_whatever_its_annotation():
    @dataclass(frozen=True)
    class Optional(protovae.Objective):
        weight: float | None = None

    assert Optional().weight is None
    with pytest.raises(InputError, match="weight must be"):
        Optional(-1.0)


def test_an_objective_of_ones_own(tiny, images, tmp_path):
    model = tiny(objective=Sparse()).fit(images)
    parts = [model.history_[name][-1] for name in ("reconstruction", "kl", "sparsity")]
    assert sum(parts) == pytest.approx(model.history_["loss"][-1])
    model.save(tmp_path)
    assert ProtoVAE.load(tmp_path, objective=Sparse()).history_ == model.history_
    with pytest.raises(InputError, match=r"weight was 1\.0, and is now 5"):
        ProtoVAE.load(tmp_path, objective=Sparse(5))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"latent_dim": 2.0}, "latent_dim must be a whole number"),
        ({"latent_dim": "all"}, "latent_dim must be a whole number"),
        ({"latent_dim": 10**6}, "latent_dim must be a whole number from 1 to 256"),
        ({"batch_size": 2}, "batch_size"),
        ({"learning_rate": float("nan")}, "learning_rate"),
        ({"objective": "beta-vae"}, "objective must be an instance of Objective"),
        ({"latent_dim": 4, "encoder": LinearEncoder()}, r"posterior's mean has shape \(2, 3\)"),
        ({"latent_dim": 4, "decoder": linear_decoder()}, "decoder's output fails"),
        ({"encoder": LinearEncoder(), "guide": CorrelatedGuide()}, "not both"),
    ],
)
def test_bad_options_are_named(tiny, images, options, message):
    with pytest.raises(InputError, match=message):
        tiny(**options).fit(images)


def test_identical_images_are_pointed_out(tiny, images):
    with pytest.warns(UserWarning, match="all 5 images that were checked are identical"):
        tiny().fit(images[[0] * 5])


def test_misuse_is_explained(tiny, images):
    with pytest.raises(InputError, match="at least 3 images"):
        tiny().fit(images[:2])
    with pytest.raises(NotFittedError):
        tiny().transform(images)
    with pytest.raises(InputError, match=r"shape \(N, 3\)"):
        tiny().fit(images).inverse_transform(np.zeros((3, 5)))


@pytest.mark.cuda
def test_a_model_trained_on_cuda_loads_on_the_cpu(tiny, images, objective, cuda, tmp_path):
    model = tiny(objective=objective, device=cuda).fit(images)
    model.fit_disco(images, protovae.DisCo(steps=2, queries=2)).save(tmp_path)
    np.testing.assert_allclose(
        ProtoVAE.load(tmp_path, "cpu").transform(images), model.transform(images), atol=1e-2
    )
