"""--group-column and --known-column, from a table to the results' files."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pyro_models.cli.npdv import main

BRIEF = ["--warm-up", "10", "--rounds", "0", "--visualization", "none"]
BRIEF += ["--likelihood", "gaussian(n_inducing=12)"]


@pytest.fixture
def table(tmp_path, monkeypatch):
    """Generated: three far blobs, of which two have a few labels, and the last is all at one site."""
    monkeypatch.chdir(tmp_path)
    blob = np.arange(90) % 3
    rows = pd.DataFrame(
        12 * np.eye(3)[blob] + np.random.default_rng(0).normal(size=(90, 3)), columns=[*"abc"]
    )
    rows["site"], rows["truth"] = np.where(blob == 2, 20, 10), np.array(["ash", "elm", "oak"])[blob]
    rows["tag"] = rows["truth"].where((rows.index < 12) & (blob < 2))
    rows.to_csv("rows.csv", index=False)
    return rows


def test_the_columns_reach_the_fit_and_its_files(table):
    columns = ["--group-column", "site", "--known-column", "tag", "--label-column", "truth"]
    model = ["--chains", "2", "--components", "normal-wishart"]
    assert main(["fit", "--input", "rows.csv", "--out", "run", *model, *columns, *BRIEF]) == 0
    points, clusters, groups = (pd.read_csv(f"run/{name}.csv") for name in ("points", "clusters", "groups"))
    assert points["name"].fillna("oak").tolist() == table["truth"].tolist()
    assert sorted(clusters["name"].fillna("")) == ["", "ash", "elm"]
    assert groups.set_index(["group", "cluster"])["weight_low"][20, points["cluster"][2]] > 0.8
    assert json.loads(Path("run/metrics.json").read_text("utf-8"))["ari"] == 1

    (table[[*"abc"]][:3] + 0.1).to_csv("new.csv", index=False)
    assert main(["apply", "run", "--input", "new.csv", "--out", "placed.csv"]) == 0
    assert pd.read_csv("placed.csv")["name"].fillna("").tolist() == ["ash", "elm", ""]

    assert main(["fit", "--input", "new.csv", "--out", "run", *BRIEF]) == 0
    assert not Path("run/groups.csv").exists()
    Path("run/groups.csv").write_text("mine")
    assert main(["fit", "--input", "rows.csv", "--out", "run", "--group-column", "site"]) == 1
    assert Path("run/groups.csv").read_text() == "mine"


@pytest.mark.usefixtures("table")
@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("--input rows.csv --prior hdp", "--group-column"),
        ("--input rows.csv --group-column site --prior mfm", "does not read groups"),
        ("--input rows.csv --known-column tag --preset iwmm", "posterior over partitions"),
        ("--dataset digits --known-column tag", "only to a table"),
        ("--corpus brown --group-column genre", "only --group-column is document"),
        ("--corpus brown --unit document --prior hdp", "a group of its own"),
    ],
)
def test_refusals(options, reason, capsys):
    assert main(["fit", "--out", "run", *options.split()]) == 1
    assert reason in capsys.readouterr().err
