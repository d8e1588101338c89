"""The published models, on cases whose clusters are known."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score

from pyro_models.npdv import presets


def bend(points):
    """The points' spread across their main axis, as a share of that along it."""
    across, along = np.linalg.eigvalsh(np.cov(points.T)) ** 0.5
    return across / along


def test_the_warped_mixture_unbends_two_generated_half_moons():
    rng, classes = np.random.default_rng(0), np.arange(120) % 2
    angles, sides = rng.uniform(0, np.pi, 120), 1 - 2 * classes[:, None]
    rows = sides * (np.c_[np.cos(angles), np.sin(angles)] - [0.5, 0.25]) + 0.04 * rng.normal(size=(120, 2))
    model = presets.iwmm(device="cpu")
    model.set_params(schedule=replace(model.schedule, rounds=40)).fit(rows)
    assert adjusted_rand_score(classes, model.labels_) > 0.95
    for k in (0, 1):
        assert bend(model.latent_mean_[classes == k]) < bend(rows[classes == k]) / 2


@pytest.mark.filterwarnings("ignore:.*converge")
def test_the_literal_model_parts_digits_with_all_its_latents():
    rows, digits = load_digits(n_class=5, return_X_y=True)
    model = presets.literal(device="cpu").fit(rows[:360])
    assert model.latent_mean_.shape[1] == 48
    assert adjusted_rand_score(digits[:360], model.labels_) > 0.6
