"""The spectral anchors, the rotation step, the schedule and weight decay. All data is generated."""

from copy import deepcopy

import numpy as np
import pytest
import torch
from scipy.stats import spearmanr

from pyro_models import metrics, protovae
from pyro_models.data.images import sprites_orientation_y
from pyro_models.data.images.arrays import ArrayImages
from pyro_models.data.images.image_set import conform
from pyro_models.errors import InputError
from pyro_models.protovae import Aids, Checkpoints, PlainVAE, ProtoVAE, presets, settings
from pyro_models.protovae.aids import anchors, rotation, spectral
from pyro_models.protovae.aids.anchors import Anchors, Landmarks
from pyro_models.protovae.aids.guidance import guidance_for
from pyro_models.protovae.training.minibatches import Minibatches, some_indices
from pyro_models.protovae.training.plans import VAEPlan, loss_terms

CPU = torch.device("cpu")


def blobs(rows, columns):
    """A round blob at every place of a grid, and the places."""
    places = np.array(list(np.ndindex(rows, columns)))
    offsets = np.array(list(np.ndindex(32, 32))) - (places[:, None] + 3)
    return torch.tensor(np.exp(-(offsets**2).sum(-1) / 6).reshape(-1, 1, 32, 32)).float(), places


@pytest.mark.parametrize("sizes", [(14, 14), (26, 7)], ids=["equally smooth", "harmonics come first"])
def test_spectral_coordinates_find_each_factor_once(sizes):
    images, places = blobs(*sizes)
    order = np.random.default_rng(0).permutation(len(images))
    found = spectral.spectral_embedding(images[order], 3).coordinates
    assert found.shape == (len(images), 2)
    agreement = np.sort(abs(spearmanr(found, places[order]).statistic[2:, :2]), axis=1)
    assert agreement[:, 1].min() > 0.95
    assert agreement[:, 0].max() < 0.15


@pytest.mark.parametrize("count", [3, 120])
def test_few_or_identical_images_have_no_embedding(count):
    assert spectral.spectral_embedding(torch.zeros(count, 1, 4, 4), 3).coordinates.shape == (count, 0)


def test_the_embedding_sets_the_number_of_latents_unless_principal_components_do_as_well(tiny, tmp_path):
    moving = blobs(15, 15)[0]
    fading = torch.einsum("nk,kchw->nchw", torch.rand(121, 2), moving[[0, -1]]) / 2
    for images, dim, anchored in ((moving, 2, True), (fading, 12, False)):
        model = tiny(latent_dim="auto", max_steps=1, aids=Aids(anchor=1)).fit(images)
        assert ("anchor" in model.history_) == anchored
        model.save(tmp_path)
        loaded = ProtoVAE.load(tmp_path, "cpu")
        assert (loaded.latent_dim, loaded.latent_dim_, loaded.transform(images).shape[1]) == (
            "auto",
            dim,
            dim,
        )


def test_the_sharp_kernel_is_chosen_where_the_wide_one_folds_a_factor(monkeypatch):
    hearts = sprites_orientation_y()
    images = hearts.batch(torch.arange(len(hearts)), CPU)

    def follows_orientation():
        found = spectral.spectral_embedding(images, 2).coordinates
        return abs(spearmanr(found, hearts.grid.factors()[:, 0]).statistic[-1, :-1]).max()

    assert follows_orientation() > 0.85
    monkeypatch.setattr(spectral, "DECAY_RATES", spectral.DECAY_RATES[:1])
    assert follows_orientation() < 0.5


def test_a_large_set_gets_more_landmarks_and_a_run_of_the_first_release_keeps_its_own(
    tiny, tmp_path, monkeypatch
):
    pictures, places = blobs(25, 25)
    images, model = ArrayImages(pictures), tiny(max_steps=2, aids=Aids(anchor=5), latent_dim=2)
    monkeypatch.setattr(anchors, "LANDMARKS", 300)
    monkeypatch.setattr(spectral, "SPARSE_NEIGHBOURS", 12)

    def error(former):
        found = Landmarks(images, images.shape, 2, CPU, former).embedding.coordinates
        agreement = spearmanr(found, places[some_indices(images, len(found))]).statistic[2:, :2]
        return 1 - abs(agreement).max(1).min()

    assert error(former=False) < error(former=True) / 2
    with monkeypatch.context() as patch:
        patch.setattr(anchors, "MOST_LANDMARKS", 300)
        patch.setattr(settings, "_DEFAULTS_VERSION", {})
        whole = model.fit(images).transform(images)
        with pytest.raises(KeyboardInterrupt):
            model.fit(images, checkpoints=Checkpoints(tmp_path, deadline=0))
    model.fit(images, checkpoints=Checkpoints(tmp_path, resume=True))
    np.testing.assert_array_equal(model.transform(images), whole)


@pytest.mark.parametrize(("turn", "closed"), [(1, True), (0.75, False)])
def test_a_closed_curve_of_images_is_embedded_as_a_circle(turn, closed):
    path = np.exp(2j * np.pi * turn * np.arange(72) / 72)
    pixels = np.arange(32) - 16 + 1j * (np.arange(32)[:, None] - 16)
    images = torch.tensor(np.exp(-(abs(pixels - 11 * path[:, None, None, None]) ** 2) / 8)).float()
    found = spectral.spectral_embedding(images, 4).coordinates
    assert found.shape[1] == 2 * closed
    if closed:
        circle = 6**0.5 * (found - 0.5) @ [1, 1j]
        assert max(abs((circle * way).mean()) for way in (path, path.conj())) > 0.99


def test_a_grid_of_repeated_images_is_not_taken_for_a_closed_curve():
    images = blobs(8, 8)[0].repeat(5, 1, 1, 1)
    found, plain = (spectral.spectral_embedding(images, 4, loops).coordinates for loops in (True, False))
    np.testing.assert_array_equal(found, plain)


def test_the_pixel_weight_scales_the_reconstruction_alone(tiny, images):
    plain, weighted = (
        tiny(max_steps=1, aids=Aids(pixel_weight=weight)).fit(images, pairs=[[0, 1]]).history_
        for weight in (1, 3)
    )
    for name, ratio in {"reconstruction": 3, "known_pairs": 3, "kl": 1, "isometry": 1}.items():
        assert weighted[name][0] == pytest.approx(ratio * plain[name][0], rel=1e-5)


def test_conditional_ranks_make_a_wedge_square():
    u = np.random.default_rng(0).random((1500, 2))
    wedge = np.column_stack([u[:, 0] ** 3, (0.3 + u[:, 0]) * (u[:, 1] - 0.5)])
    assert abs(spectral.conditional_ranks(wedge) - u).mean() < 0.03


def test_the_anchor_is_the_expected_squared_error_of_a_draw(networks, batch):
    vae, images = networks(PlainVAE()), ArrayImages(blobs(11, 11)[0])
    term = Anchors(Landmarks(images, images.shape, 3, CPU), 7)
    np.testing.assert_allclose(torch.std_mean(term.targets[:, 0]), (1, 0), atol=0.01)
    term.images, term.targets = batch.images[:1], torch.tensor([[1.0, 2]])
    draws = vae.model.encode(term.images).sample((100_000,))[..., :2]
    guided = protovae.Batch(batch.images, batch.indices, 40, guidance=[term])
    expected = 7 * (draws - term.targets).square().sum(-1).mean().item()
    assert loss_terms(vae.model, vae.guide, guided)[0]["anchor"].item() == pytest.approx(expected, rel=0.01)


def test_the_sparsest_rotation_unmixes_rows_with_separate_supports():
    separate = torch.block_diag(*torch.randn(3, 1, 50))
    mixing = torch.linalg.qr(torch.randn(3, 3)).Q
    found = rotation.sparsest_rotation((mixing @ separate)[:, None])
    torch.testing.assert_close(found @ found.T, torch.eye(3), atol=1e-5, rtol=0)
    assert mixing.abs().amax(1).min() < 0.9
    assert (found @ mixing).abs().amax(1).min() > 0.999


def test_the_sparsest_rotation_parts_places_and_not_colour_channels():
    # Two latents tint half the image each. Their sum is pure red, and their difference pure green.
    left, right = torch.tensor([[1.0, 0], [1, 0]]), torch.tensor([[0.0, 1], [0, -1]])
    separate, turn = torch.stack([left, right]), torch.tensor([[0.8, 0.6], [-0.6, 0.8]])
    found = rotation.sparsest_rotation(torch.tensordot(turn, separate, dims=1))
    assert (found @ turn).abs().amax(1).min() > 0.999


def test_a_folded_rotation_turns_the_codes_and_keeps_the_reconstructions(networks, batch):
    vae, turn = networks(PlainVAE()), torch.linalg.qr(torch.randn(3, 3).double()).Q
    before = vae.model.encode(batch.images)
    pictures = vae.decode(before.mean)
    rotation.fold(turn, *rotation.latent_layers(vae))
    after = vae.model.encode(batch.images)
    torch.testing.assert_close(after.mean, before.mean @ turn.T)
    torch.testing.assert_close(after.variance.log(), before.variance.log() @ turn.square().T)
    torch.testing.assert_close(vae.decode(after.mean), pictures)


def test_rotations_are_skipped_aloud_where_they_cannot_be_folded(tiny, images):
    with pytest.warns(UserWarning, match="rotations are skipped"):
        tiny(objective=protovae.GroupifiedFactorVAE(), aids=Aids(rotations=1)).fit(images)


def test_the_schedules():
    assert [step for step in range(100) if Aids(rotations=3).rotates_at(step, 100)] == [25, 50, 75]
    assert not any(Aids().rotates_at(step, 100) for step in range(100))
    assert [Aids(cool_down=0.5).rate(done) for done in (0, 0.5, 0.75)] == [1, 1, 0.5]


def test_weight_decay_shrinks_all_but_the_discriminator_and_follows_the_cool_down(tiny, images):
    def weights(steps, **changes):
        return tiny(max_steps=steps, **changes).fit(images).networks_.state_dict()

    start, plain, decayed = weights(1, learning_rate=0), weights(1), weights(1, aids=Aids(weight_decay=5))
    for name in start:
        expected = 0 if "discriminator" in name else 1e-2 * 5
        torch.testing.assert_close(plain[name] - decayed[name], expected * start[name])
    full, cooled, name = weights(2), weights(2, aids=Aids(cool_down=1)), "model.decoder.dense.0.weight"
    torch.testing.assert_close(cooled[name] - plain[name], (full[name] - plain[name]) / 2)


def test_an_aided_run_in_slices_equals_an_unbroken_one(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(rotation, "MIN_STD", 0)
    images, pairs = conform(blobs(10, 10)[0], (1, 16, 16)), [[0, 1], [5, 15]]
    model = tiny(max_steps=3, aids=Aids(anchor=5, rotations=1, cool_down=1, weight_decay=1))
    whole = model.fit(images, pairs=pairs).transform(images)
    for resume in (False, True):
        with pytest.raises(KeyboardInterrupt):
            model.fit(images, pairs=pairs, checkpoints=Checkpoints(tmp_path, resume, deadline=0))
    with pytest.raises(InputError, match="its pairs was 2"):
        model.fit(images, pairs=pairs[:1], checkpoints=Checkpoints(tmp_path, resume=True))
    model.fit(images, pairs=pairs, checkpoints=Checkpoints(tmp_path, resume=True)).save(tmp_path / "model")
    loaded = ProtoVAE.load(tmp_path / "model", "cpu")
    assert "anchor" in loaded.history_
    np.testing.assert_array_equal(loaded.transform(images), whole)
    assert loaded.aids == model.aids


def test_a_run_resumes_with_its_own_anchors_where_the_embedding_comes_out_mirrored(
    tiny, tmp_path, monkeypatch
):
    images, model = conform(blobs(10, 10)[0], (1, 16, 16)), tiny(max_steps=2, aids=Aids(anchor=5))
    whole = model.fit(images).transform(images)
    with pytest.raises(KeyboardInterrupt):
        model.fit(images, checkpoints=Checkpoints(tmp_path, deadline=0))
    coordinates, unexplained = spectral.spectral_embedding(images, 3)
    for found, cause in (
        (coordinates[:, :1], "its anchors was"),
        (coordinates[:, :0], "have no spectral embedding"),
    ):
        monkeypatch.setattr(
            anchors, "spectral_embedding", lambda *_, c=found: spectral.SpectralEmbedding(c, unexplained)
        )
        with pytest.raises(InputError, match=cause):
            model.fit(images, checkpoints=Checkpoints(tmp_path, resume=True))
    monkeypatch.setattr(
        anchors, "spectral_embedding", lambda *_: spectral.SpectralEmbedding(1 - coordinates, unexplained)
    )
    model.fit(images, checkpoints=Checkpoints(tmp_path, resume=True))
    np.testing.assert_array_equal(model.transform(images), whole)


def test_aids_and_options_make_no_tensor_off_the_device(tiny, stray_tensors_to_meta, monkeypatch):
    monkeypatch.setattr(rotation, "MIN_STD", 0)
    images = conform(blobs(10, 10)[0], (1, 16, 16))
    objective = protovae.Prototypical(episode_size=4, several=2, curriculum=1, batch_tc=1, sparsity=1)
    vae, aids = tiny(max_steps=1, objective=objective).fit(images).networks_, Aids(anchor=1, rotations=1)

    def losses():
        torch.manual_seed(0)
        data, copy = ArrayImages(images), deepcopy(vae)
        batches, terms = (
            Minibatches(data, data.shape, 8, 0, CPU),
            guidance_for(data, data.shape, aids, [[0, 1]], Landmarks(data, data.shape, 3, CPU)),
        )
        assert len(terms) == 2
        return VAEPlan(copy, batches, 2, 0, aids=aids, guidance=terms).gradients(1)

    expected = losses()
    with stray_tensors_to_meta:
        torch.testing.assert_close(losses(), expected)


def test_the_cpu_preset_separates_x_from_y_and_does_not_without_its_aids():
    images, factors = blobs(14, 14)

    def mig(**changes):
        model = presets.cpu(max_steps=120, image_size=16, batch_size=32, device="cpu", **changes)
        return metrics.mig(model.fit(images).transform(images), factors)

    assert mig() > 0.5
    assert mig(aids=Aids()) < 0.3


@pytest.mark.parametrize("bad", [{"anchor": -1}, {"pixel_weight": 0}, {"cool_down": 2}, {"rotations": 0.5}])
def test_a_bad_aid_is_named(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        Aids(**bad)
