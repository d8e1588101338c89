"""A user's own pictures: some are kept from training, and a fit that only memorises is named."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA

from pyro_models import ProtoVAE
from pyro_models.cli.protovae import main
from pyro_models.data.images.arrays import ArrayImages
from pyro_models.protovae import held_out

NOISE = np.random.default_rng(0).random((40, 8, 8), dtype=np.float32)


def fit(tmp_path, *options):
    np.save(tmp_path / "noise.npy", NOISE)
    common = [
        "fit",
        "--input",
        str(tmp_path / "noise.npy"),
        "--out",
        str(tmp_path / "run"),
        "--preset",
        "cpu",
    ]
    return main([*common, "--method", "vae", "--latent-dim", "6", "--device", "cpu", *options])


def test_noise_is_memorised_and_the_command_says_so(tmp_path, capsys):
    assert fit(tmp_path, "--steps", "100", "--aid", "pixel_weight=40", "--aid", "rotations=0") == 0
    found, model = (
        json.loads((tmp_path / "run/metrics.json").read_text()),
        ProtoVAE.load(tmp_path / "run/model"),
    )
    unseen, seen = NOISE[found["held_out"]], np.delete(NOISE, found["held_out"], 0).reshape(36, -1)
    errors = model.inverse_transform(model.transform(unseen))[..., 0] - unseen
    assert found["held_out_mse"] == pytest.approx(np.square(errors).mean(), rel=1e-4)
    linear, flat = PCA(6).fit(seen), unseen.reshape(4, -1)
    errors = linear.inverse_transform(linear.transform(flat)).clip(0, 1) - flat
    assert found["held_out_pca_mse"] == pytest.approx(np.square(errors).mean(), rel=1e-3)
    assert "It has memorised" in capsys.readouterr().err
    assert "no better than PCA" in (tmp_path / "run/report.html").read_text(encoding="utf-8")
    assert len(pd.read_csv(tmp_path / "run/codes.csv")) == found["images"] == 40


def test_a_run_that_began_on_all_images_resumes_on_them(tmp_path):
    assert fit(tmp_path, "--steps", "2", "--hold-out", "0") == fit(tmp_path, "--steps", "3", "--resume") == 0
    assert "held_out" not in json.loads((tmp_path / "run/metrics.json").read_text())


def test_a_fit_that_beats_pca_has_no_problem_and_few_images_are_all_used():
    assert held_out.fit_problems({"active_latents": 2, "held_out_mse": 0.01, "held_out_pca_mse": 0.02}) == []
    assert held_out.split(ArrayImages(NOISE[:39]), 0.1)[1] is None
