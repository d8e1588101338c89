"""`npdv fit --protovae`, on generated pictures."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from pyro_models import NPDV, ProtoVAE
from pyro_models.cli.npdv import fit_main
from pyro_models.data.images import read_images
from pyro_models.npdv import Schedule
from pyro_models.protovae import Architecture, PlainVAE
from pyro_models.reports.npdv import maps
from pyro_models.reports.packing import unpack


@pytest.fixture
def colours(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    colours = np.random.default_rng(0).integers(256, size=(40, 3))
    (tmp_path / "photos").mkdir()
    for number, colour in enumerate(colours.tolist()):
        Image.new("RGB", (8, 6), tuple(colour)).save(f"photos/p{number:02}.png")
    small = Architecture((4,), (4,), (4,), 8)
    model = ProtoVAE(3, 2, objective=PlainVAE(), architecture=small, device="cpu").fit(read_images("photos"))
    model.latent_kl_ = np.array([2.0, 0.0, 1.0])
    model.save("run/model")
    return colours


def test_the_used_latents_are_mapped_and_each_row_keeps_its_picture(colours, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "pyro_models.cli.npdv.fit.NPDV", partial(NPDV, schedule=Schedule(warm_up=3, rounds=0))
    )
    drawn = []
    monkeypatch.setattr(maps, "draw_pictures", lambda ax, points, pictures, frames: drawn.append(pictures))
    options = "--input photos --protovae run --limit 30 --out out --device cpu"
    assert fit_main(options.split()) == 0
    rows = [int(name[1:3]) for name in pd.read_csv("out/points.csv")["id"]]
    page = unpack("NPDV", tmp_path / "out/report.html")
    codes = ProtoVAE.load("run/model", "cpu").transform(read_images("photos"))
    assert (len(rows), page["features"]["names"]) == (30, ["z0", "z2"])
    np.testing.assert_allclose(page["features"]["values"], codes[rows][:, [0, 2]], atol=1e-6)
    np.testing.assert_allclose(page["pixels"][:, 0, 0], colours[rows], atol=12)
    np.testing.assert_array_equal(drawn[0][:, 0, 0], colours[rows])


@pytest.mark.usefixtures("colours")
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--dataset rooms", "add --protovae"),
        ("--dataset digits --protovae run", "needs images"),
        ("--input photos --protovae photos", "not a saved model"),
        ("--input photos --protovae run --label-column a", "no option for texts or columns"),
    ],
)
def test_a_wrong_combination_is_named(options, cause, capsys):
    assert fit_main(options.split()) == 1
    assert cause in capsys.readouterr().err


@pytest.mark.usefixtures("colours")
def test_a_model_with_one_latent_in_use_gives_two_and_a_warning(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(
        "pyro_models.cli.npdv.fit.NPDV", partial(NPDV, schedule=Schedule(warm_up=3, rounds=0))
    )
    model = ProtoVAE.load("run/model", "cpu")
    model.latent_kl_ = np.array([0.0, 0.01, 1.0])
    model.save("run/model")
    assert fit_main(["--input", "photos", "--protovae", "run", "--out", "out", "--device", "cpu"]) == 0
    assert "only 1 of its latents" in capsys.readouterr().err
    assert unpack("NPDV", tmp_path / "out/report.html")["features"]["names"] == ["z1", "z2"]
