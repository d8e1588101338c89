"""`npdv compare` over several seeds and the values of an option."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.datasets import load_digits

from pyro_models import NPDV
from pyro_models.cli.npdv import main
from pyro_models.cli.npdv.compare import run
from pyro_models.cli.npdv.compare.results import count_summary
from pyro_models.cli.npdv.compare.sweep import Sweep
from pyro_models.errors import TrainingError
from pyro_models.npdv import Schedule, presets

COMMAND = (
    "compare --input rows.npy --out out --latent-dim 6 --held-out 0.05 --visualization none "
    "--likelihood gaussian(n_inducing=12)"
)


@pytest.fixture(autouse=True)
def _rows(tmp_path, monkeypatch):
    """Few digits, whose number of clusters is in doubt."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(run, "NPDV", partial(NPDV, schedule=Schedule(warm_up=5, rounds=0)))
    np.save("rows.npy", load_digits().data[:250])


def test_the_count_rises_with_the_concentration_and_seeds_are_summarised(monkeypatch, capsys):
    measure, counts = run.measure, []

    def watched(model, *rest):
        if model.random_state == 4 and not hasattr(model.prior, "concentration"):
            raise TrainingError("diverged")
        found = measure(model, *rest)
        counts.append(model.n_clusters_posterior())
        return found

    monkeypatch.setattr(run, "measure", watched)
    assert main(f"{COMMAND} --priors dp normal --seeds 3 4 --vary concentration 100 0.01".split()) == 0
    said, runs = capsys.readouterr().out, pd.read_csv("out/runs.csv")
    table = pd.read_csv("out/comparison.csv").sort_values("value").reset_index()
    assert runs["seed"].tolist() == [3, 4, 3, 4, 3]
    assert table["seeds"].tolist() == [2, 2, 1]
    assert table["problem"][2] == "seed 4: diverged"
    assert table["n_clusters_high"][0] < table["n_clusters_low"][1]
    first = runs["log_density"][:2]
    assert table.loc[0, ["log_density", "log_density_sd"]].tolist() == pytest.approx(
        [first.mean(), first.std()], abs=1e-6
    )
    assert first.std() > 0
    assert f"{first.mean():.2f} ({first.std():.2f})" in said
    posterior = pd.read_csv("out/n_clusters.csv").query("value == 100").set_index("n_clusters")["probability"]
    assert posterior.to_dict() == pytest.approx((counts[2].add(counts[3], fill_value=0) / 2).to_dict())
    assert Image.open("out/sensitivity.png").width == 2 * 484
    assert Image.open("out/n_clusters.png").height > 400


def test_the_interval_holds_nine_tenths():
    counts = pd.Series([0.05, 0.5, 0.39, 0.06], [2, 3, 4, 7])
    assert list(count_summary(counts).values()) == pytest.approx([3.58, 3, 7])


def test_another_parts_option_varies_and_the_rest_of_the_part_stays():
    graphs = [model.graph for _, model in Sweep.parse(["graph.perplexity", "5", "9"]).over(presets.literal())]
    assert [(graph.perplexity, graph.data_weight) for graph in graphs] == [(5, 0), (9, 0)]
    kernels = [model.kernel(2) for _, model in Sweep.parse(["kernel.depth", "1", "3"]).over(NPDV())]
    assert [kernel.depth for kernel in kernels] == [1, 3]


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("--vary concentration 1", "two or more values"),
        ("--vary concentration 1 nan", "'nan' is not one"),
        ("--vary concentration 0 1", "--vary concentration 0: "),
        ("--vary alpha 1 2", "no prior here has the option alpha; the first has concentration"),
        ("--vary kernel.lengthscale 1 2", "no kernel here"),
        ("--vary map.weight 1 2", "no part is called map"),
        ("--vary concentration " + " ".join(map(str, range(1, 40))), "too many"),
    ],
)
def test_a_sweep_that_cannot_work_is_refused_before_any_fit(options, reason, capsys):
    assert main(f"{COMMAND} {options}".split()) == 1
    said = capsys.readouterr().err
    assert reason in said
    assert "Fitting" not in said
