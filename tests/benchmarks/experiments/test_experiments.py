"""The slides' experiments, at a tiny size and with PCA standing in for the peers."""

from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.datasets import make_blobs

from benchmarks.experiments import brown, iwmm, mammoth, newsgroups
from benchmarks.experiments.command import main
from benchmarks.methods.peers import LinearMap
from benchmarks.quality.results import ResultCache
from benchmarks.sets import LabelledSet
from pyro_models.npdv import presets


def table(text):
    """The first Markdown table, as rows of cells."""
    lines = next(block for block in text.split("\n\n") if block.startswith("|")).splitlines()
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in lines[2:]]


def test_mammoth_scores_each_map_against_the_body(tmp_path, monkeypatch):
    monkeypatch.setattr(mammoth, "PEERS", {"PCA": LinearMap(n_components=3)})
    body = np.random.default_rng(0).uniform(-1, 1, (150, 3)) * [3, 2, 1]
    findings = mammoth.run(body, ResultCache(tmp_path), 0)
    errors = {row[0]: float(row[1]) for row in table(findings.text)}
    assert errors["NPDV (MF)"] < errors["PCA"] < 0.5
    assert set(findings.figures) == {"mammoth.png", "relevance.png"}


def test_newsgroups_cross_table_counts_every_post(tmp_path, monkeypatch):
    for peer in ("OpenTSNE", "PaCMAP"):
        monkeypatch.setattr(newsgroups, peer, LinearMap)
    X, y = make_blobs([60, 40, 20], 8, random_state=0)
    findings = newsgroups.run(LabelledSet("blobs", X.astype(np.float32), y), ResultCache(tmp_path), 0, 1, 2)
    assert [row[1:] for row in table(findings.tables[1])] == [
        ["60", "0", "0"],
        ["0", "40", "0"],
        ["0", "0", "20"],
    ]


def test_brown_picks_a_cluster_of_its_own_for_each_topic():
    texts = ["God and church", "the church", "hot cells", "cells divide", "a church of cells", "social order"]
    points = pd.DataFrame({"text": texts, "cluster": [2, 2, 0, 0, 0, 1]})
    assert brown.pick_clusters(points, brown.TOPICS) == {"religion": 2, "science": 0, "social thought": 1}


def test_iwmm_puts_the_quoted_figure_beside_ours(tmp_path, monkeypatch):
    model = presets.iwmm(latent_dim=2)
    model.schedule = replace(model.schedule, rounds=15)
    monkeypatch.setattr(iwmm, "METHODS", {"iWMM": lambda X, seed: model.fit(X)})
    assert main(["iwmm", "--sets", "wine", "--seeds", "0", "--out", str(tmp_path)]) == 0
    ((name, method, rand, quoted, *_),) = table((tmp_path / "results.md").read_text())
    assert (name, method, quoted) == ("wine", "iWMM", "0.77")
    assert float(rand) > 0.77
