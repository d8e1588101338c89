"""`npdv edit`, `npdv by` and `npdv extend` on one folder of generated tickets."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from pyro_models.cli.npdv import main

TOPICS = [
    "invoice refund payment charge receipt card",
    "password login account locked reset email",
    "parcel courier delivery tracking address delayed",
    "screen battery charger broken warranty repair",
]


def tickets(topics, seed):
    rng = np.random.default_rng(seed)
    texts = [" ".join(rng.choice(TOPICS[topic].split(), 9)) for topic in topics]
    texts = [f"{text} {rng.choice(TOPICS[3].split())}" for text in texts]  # So the fit knows those words.
    days = pd.date_range("2024-01-01", periods=len(topics), freq="2D").strftime("%Y-%m-%d")
    return pd.DataFrame({"text": texts, "date": days, "cluster": [f"desk {topic}" for topic in topics]})


def test_from_a_fit_to_named_and_grown_clusters(tmp_path, monkeypatch, capsys):
    def run(command):
        status = main(command.split())
        return status, "".join(capsys.readouterr())

    monkeypatch.chdir(tmp_path)
    topics = np.repeat([0, 1, 2], [50, 40, 30])
    tickets(topics, 0).to_csv("old.csv", index=False)
    tickets([3] * 30 + [2] * 5, 1).to_csv("new.csv", index=False)
    assert run("fit --input old.csv --out out --warm-up 10 --rounds 0")[0] == 0
    points = pd.read_csv("out/points.csv")
    assert (points["cluster"] == topics).all()
    assert points["cluster_input"].tolist() == [f"desk {topic}" for topic in topics]

    assert "cluster's number" in run("edit out --merge 0 9")[1]
    Path("names.csv").write_text("cluster;name\n0;Bürö\n1;Bürö\n")
    assert run("edit out --edits names.csv --rename 2=Post")[0] == 0
    assert pd.read_csv("out/clusters.csv")[["size", "name"]].values.tolist() == [[90, "Bürö"], [30, "Post"]]
    assert run("apply out --input old.csv --out placed.csv")[0] == 0
    assert pd.read_csv("placed.csv")["name"].equals(pd.read_csv("out/points.csv")["name"])
    assert json.loads(run("inspect out --point 119 --json")[1])["columns"]["cluster"] == "desk 2"
    assert "Post" in run("inspect out")[1]

    assert "the columns are date, cluster" in run("by out author")[1]
    assert run("by out date --period Q")[0] == 0
    shares = pd.read_csv("out/by-date.csv").set_index(["value", "name"])["share"]
    assert shares["2024Q1", "Bürö"] > 0.9
    assert shares["2024Q3", "Bürö"] < 0.2
    assert Path("out/by-date.png").exists()

    assert run("edit out --undo")[0] == 0
    assert len(pd.read_csv("out/clusters.csv")) == 3
    assert "New clusters: 3." in run("extend out --input new.csv")[1]
    points = pd.read_csv("out/points.csv")
    assert points["cluster"].tolist() == [*topics, *[3] * 30, *[2] * 5]
    assert "battery" in pd.read_csv("out/clusters.csv")["keywords"][3]


def test_curation_after_a_limit_with_batches_labels_and_empty_rows(tmp_path, monkeypatch, capsys):
    def run(command):
        status = main(command.split())
        return status, "".join(capsys.readouterr())

    monkeypatch.chdir(tmp_path)
    blob = np.arange(90) % 2
    rows = pd.DataFrame(12 * np.eye(2)[blob] + np.random.default_rng(0).normal(size=(90, 2)), columns=[*"ab"])
    rows["kit"], rows["truth"] = np.arange(90) // 2 % 2 + 7, np.array(["ash", "elm"])[blob]
    rows["tag"] = rows["truth"].where(rows.index < 20)
    rows[:80].to_csv("old.csv", index=False)
    Path("new.csv").write_text("a,b,kit\n12.1,0.2,7\n,,\n0.3,11.8,8\n")
    side = "--limit 50 --batch-column kit --label-column truth --known-column tag"
    brief = "--warm-up 10 --rounds 0 --visualization none --likelihood gaussian(n_inducing=12)"
    assert run(f"fit --input old.csv --out out {side} {brief}")[0] == 0

    assert run("apply out --input new.csv --out placed.csv")[0] == 0
    assert pd.read_csv("placed.csv")["empty"].tolist() == [0, 1, 0]
    assert "whole output folder" in run("edit out/model --undo")[1]

    assert run("by out known")[0] == 0
    Path("names.csv").write_text("cluster,name\n0,'+1 club\n1,'tis\n")  # As clusters.csv escapes a formula.
    assert "earlier clusters are still in by-known.csv" in run("edit out --edits names.csv")[1]
    overview = json.loads(run("inspect out --json")[1])
    assert [cluster["name"] for cluster in overview["clusters"]] == ["+1 club", "'tis"]

    said = run("extend out --input new.csv")[1]
    assert "--label-column" in said
    assert "reads no known labels" in said
    ids = pd.read_csv("out/points.csv")["id"]
    assert len(ids) == 53
    assert ids.is_monotonic_increasing
    assert "counts in no cluster" in run(f"inspect out --point {ids[51]}")[1]
    assert "counts in no cluster" not in run(f"inspect out --point {ids[52]}")[1]
