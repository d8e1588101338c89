from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from benchmarks.posterior import between_seeds, guides, known_answers, pooling
from benchmarks.posterior.command import main
from pyro_models.npdv import NPDV, Schedule


def test_the_true_posterior_is_the_logistic_and_its_distance_ignores_the_clusters_order():
    rows, true = known_answers.mixture(200, 3, 2, (0.75, 0.25), seed=0)
    np.testing.assert_allclose(true[:, 1], expit(2 * rows[:, 0] - 2 - np.log(3)))
    assert known_answers.total_variation(true[:, ::-1], true) == 0
    assert known_answers.total_variation(np.ones((200, 1)), true) == pytest.approx(true[:, 1].mean())


def test_the_interval_leaves_a_twentieth_on_each_side():
    posterior = pd.Series([0.04, 0.3, 0.6, 0.03, 0.03], [2, 3, 5, 6, 9])
    assert between_seeds.interval(SimpleNamespace(n_clusters_posterior=lambda: posterior)) == (3, 6)


def test_seeds_agree_on_distant_blobs(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(between_seeds, "NPDV", lambda **options: NPDV(schedule=Schedule(10, 0), **options))
    np.savez(tmp_path / "blobs.npz", X=known_answers.mixture(150, 4, 12, (1 / 3,) * 3, seed=0)[0])
    figure = tmp_path / "curve.png"
    assert main(["seeds", str(tmp_path / "blobs.npz"), "--seeds", "0", "1", "--figure", str(figure)]) == 0
    cells = [cell.strip() for cell in capsys.readouterr().out.splitlines()[-2].split("|")]
    assert [cells[1], cells[2][:2], *cells[3:5]] == ["blobs", "3 ", "1.00", "1.00"]
    assert figure.stat().st_size > 1000


def test_lone_and_pooled_chains_recover_distant_blobs(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(pooling, "NPDV", lambda **options: NPDV(schedule=Schedule(10, 0), **options))
    monkeypatch.setattr(pooling, "CHAINS", 2)
    rows, true = known_answers.mixture(150, 4, 12, (1 / 3,) * 3, seed=0)
    np.savez(tmp_path / "blobs.npz", X=rows, y=true.argmax(1))
    assert main(["chains", str(tmp_path / "blobs.npz"), "--seeds", "0"]) == 0
    row = next(line for line in capsys.readouterr().out.splitlines() if "blobs" in line)
    assert [cell.strip() for cell in row.split("|")][2:4] == ["1 of 1", "1.000, 1.000"]


def test_a_point_has_none_of_the_references_spread(capsys, monkeypatch):
    monkeypatch.setattr(guides, "GUIDES", ("point", "gaussian"))
    monkeypatch.setattr(guides, "SCHEDULE", Schedule(2, 1, 1))
    monkeypatch.setattr(guides, "SAMPLER", {"n_draws": 8, "warm_up": 8, "n_chains": 1, "max_tree_depth": 1})
    assert main(["guides", "--seeds", "0"]) == 0
    point, gaussian = (float(line.split("|")[2]) for line in capsys.readouterr().out.splitlines()[-2:])
    assert point == 0 < gaussian
