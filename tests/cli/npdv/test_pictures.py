"""`npdv fit` and `npdv apply` on generated pictures."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from pyro_models import NPDV
from pyro_models.cli.npdv import main
from pyro_models.data.features import picture_embedder
from pyro_models.npdv import Schedule
from pyro_models.reports.packing import unpack
from pyro_models.visualization import TSNE


class MeanColour:
    """Stands in for a vision model."""

    def __init__(self, name, device):
        self.probe = np.float32([name == "other", name != "other"])

    def __call__(self, pictures):
        return np.float32([np.mean(picture, (0, 1)) for picture in pictures])


def test_pictures_are_mapped_and_new_ones_join_their_kind(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("pyro_models.cli.npdv.fit.NPDV", partial(NPDV, schedule=Schedule(3, 0)))
    monkeypatch.setattr(TSNE, "steps", 10)
    monkeypatch.setattr(picture_embedder, "_network", MeanColour)
    noise = np.random.default_rng(0)
    for folder, count in (("photos", 25), ("new", 2)):
        for kind, colour in (("blue", [0, 0, 200]), ("red", [200, 0, 0])):
            Path(folder, kind).mkdir(parents=True)
            for number, pixels in enumerate(colour + noise.integers(50, size=(count, 6, 6, 3))):
                Image.fromarray(np.uint8(pixels)).save(f"{folder}/{kind}/{number}.png")

    assert main(["fit", "--input", "photos", "--embedder", "colour", "--out", "run", "--device", "cpu"]) == 0
    points, page = pd.read_csv("run/points.csv"), unpack("NPDV", tmp_path / "run/report.html")
    assert points.groupby("cluster")["label"].nunique().tolist() == [1, 1]
    assert list(page["pixels"][:, 0, 0, 0] > 128) == list(points["label"] == "red")
    assert page["features"] is None
    sheet = np.asarray(Image.open("run/typical-pictures.png"))
    for cluster, label in points.groupby("cluster")["label"].first().items():
        row = sheet[round(len(sheet) * (cluster + 1) / 2.6), sheet.shape[1] // 3 :].mean(0)
        assert (row[0] > row[2]) == (label == "red")

    assert main(["apply", "run", "--input", "new", "--out", "placed.csv", "--device", "cpu"]) == 0
    placed = pd.read_csv("placed.csv")
    assert list(placed["cluster"]) == list(points.groupby("label")["cluster"].first().repeat(2))
    assert main(["apply", "run", "--input", "new/red/0.png", "--embedder", "other"]) == 1
    assert "gives other vectors" in capsys.readouterr().err
