import numpy as np
import pytest
import torch
from PIL import Image

from pyro_models.data.images import FactorGrid, Sprites
from pyro_models.data.images.arrays import ArrayImages
from pyro_models.protovae import Prototypical, presets
from pyro_models.reports.protovae.figures import embed_pairs, one_factor_pairs, prototype_figure
from pyro_models.reports.protovae.traversals import save_animation, traverse

IMAGES = Sprites(shapes=[0], scales=[5], orientations=[0], xs=[0, 9, 18], ys=[0, 20])


def fitted(**objective):
    return presets.cpu(Prototypical(**objective), max_steps=2, latent_dim=3, device="cpu").fit(IMAGES)


def test_traversals_run_from_minus_two_to_two_in_order_of_kl(tmp_path):
    model = fitted()
    model.latent_kl_ = np.array([0.1, 3.0, 1.0])
    model.networks_.latents = lambda images: torch.zeros(len(images), 3)
    model.networks_.decode = lambda z: ((z + 2) / 4)[..., None, None].expand(
        -1, -1, 32, 32
    )  # latent as colour
    traversals = traverse(model, IMAGES)
    assert [label.split()[0] for label in traversals.moves.labels] == ["z1", "z2", "z0"]
    assert traversals.moves.frames[0, 0, [0, -1], 0, 0].tolist() == [[128, 0, 128], [128, 255, 128]]
    save_animation(traversals, tmp_path / "a.gif")
    with Image.open(tmp_path / "a.gif") as animation:
        assert animation.n_frames == 40


def test_large_images_are_drawn_smaller():
    images = ArrayImages(np.random.default_rng(0).random((3, 16, 256)))
    model = presets.cpu(max_steps=1, latent_dim=2, image_size=256, device="cpu").fit(images)
    assert traverse(model, images).moves.frames.shape[-3:] == (8, 128, 3)


def test_pairs_differ_in_exactly_their_own_factor():
    before, after = one_factor_pairs(FactorGrid(("a", "b", "c"), (2, 5, 3)), 50)
    assert ((before != after) == np.eye(3, dtype=bool)[:, None]).all()


@pytest.mark.parametrize(("apart", "least", "most"), [(50, 1, 1), (0, 0.4, 0.6)])
def test_the_prototype_space_states_how_well_it_parts_the_factors(apart, least, most, monkeypatch):
    embedded = np.random.default_rng(0).normal(size=(2, 200, 2)) + apart * np.arange(2)[:, None, None]
    monkeypatch.setattr("pyro_models.reports.protovae.figures.embed_pairs", lambda *_: embedded)
    title = prototype_figure(None, IMAGES).axes[0].get_title()
    assert least <= float(title.split("changed factor: ")[1][:4]) <= most


@pytest.mark.parametrize("dim", [1, 2, 3])
def test_the_prototype_space_shows_each_factor(dim):
    model = fitted(embedding_dim=dim)
    assert embed_pairs(model, IMAGES, 7).shape == (2, 7, dim)
    assert [text.get_text() for text in prototype_figure(model, IMAGES).legends[0].get_texts()] == ["x", "y"]
