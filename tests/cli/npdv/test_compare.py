from functools import partial

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from pyro_models import NPDV
from pyro_models.cli.npdv import main
from pyro_models.cli.npdv.compare import run
from pyro_models.cli.npdv.raw_counts import in_own_units
from pyro_models.data.readers import read_input
from pyro_models.likelihoods import GaussianLikelihood, PoissonLikelihood
from pyro_models.npdv import Schedule, presets

QUICK = partial(NPDV, schedule=Schedule(warm_up=20, rounds=1))
COMMAND = "compare --input rows.csv --label-column kind --out out --visualization none --device cpu"
POSITIVE = """
import pyro.distributions as dist
from pyro_models.priors import Prior

class Positive(Prior):
    def forward(self):
        return dist.Gamma(self.zero + 2, 1.0).to_event(1)
"""


@pytest.fixture(autouse=True)
def rows(tmp_path, monkeypatch):
    """Generated: counts in three groups, with columns of very different sizes."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(run, "NPDV", QUICK)
    groups = np.arange(90) % 3
    counts = np.random.default_rng(0).poisson((1 + 6 * np.eye(3, 4)[groups]) * [10, 30, 900, 2])
    pd.DataFrame(counts, columns=list("abcd")).assign(kind=np.array(list("xyz"))[groups]).to_csv(
        "rows.csv", index=False
    )
    (tmp_path / "mine.py").write_text(POSITIVE)
    return counts


def compare(options):
    return main(f"{COMMAND} {options}".split())


def test_pairs_are_ranked_on_rows_that_no_fit_saw(capsys):
    options = (
        "--likelihood gaussian(n_inducing=12) --priors normal dp mine.py:Positive --guides gaussian encoder"
    )
    assert compare(options) == 0
    said = capsys.readouterr()
    assert said.err.index("Positive + encoder is refused") < said.err.index("Fitting")
    table = pd.read_csv("out/comparison.csv")
    assert table["log_density"][:4].is_monotonic_decreasing
    assert table[:4].groupby("prior")["clusters"].agg(list).to_dict() == {"dp": [3, 3], "normal": [1, 1]}
    assert table["problem"][4:].str.contains("rules out").all()
    assert table["behind_best"][:4].tolist() == pytest.approx(
        table["log_density"][0] - table["log_density"][:4]
    )
    assert f"{table['log_density'][0]:.2f}" in said.out
    assert Image.open("out/maps.png").size == (3 * 440, 2 * 473)

    data = read_input("rows.csv", None, "kind")
    fitted, held_out = run.split(data, 0.2, 0)
    assert (len(held_out), sorted([*fitted, *held_out])) == (18, list(range(90)))
    again = QUICK(likelihood=GaussianLikelihood(12), visualization=run.build_part("visualization", "none"))
    score = again.set_params(device="cpu").fit(data.features[fitted]).score(data.features[held_out])
    assert table.query("prior == 'dp' and guide == 'gaussian'")["log_density"].item() == pytest.approx(score)


def test_a_preset_holds_for_every_pair_unless_an_option_overrides_it(monkeypatch):
    models, measure = [], run.measure
    monkeypatch.setattr(presets, "NPDV", QUICK)
    monkeypatch.setattr(run, "measure", lambda m, *rest: models.append(m) or measure(m, *rest))
    assert compare("--preset literal --likelihood gaussian(n_inducing=12) --priors dp finite") == 0
    parts = [[type(p).__name__ for p in (m.prior, m.clustering, m.visualization)] for m in models]
    assert parts == [[name, "MeanField", "NoVisualization"] for name in ("DirichletProcess", "FiniteMixture")]
    assert models[0].max_clusters == presets.literal().max_clusters != NPDV().max_clusters


def test_counts_reach_the_likelihood_unscaled(rows):
    data = read_input("rows.csv", None, "kind")
    assert data.featurizer.standardises
    own = in_own_units(data, PoissonLikelihood())
    assert np.array_equal(own.features, rows)
    assert np.array_equal(own.featurizer.transform(rows), rows)
    assert compare("--likelihood poisson(n_inducing=12) --priors dp") == 0


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("--priors mine.py:Positive", "none of the pairs"),
        ("--guides gaussian exact", "--guide must be one of"),
        ("--held-out 1", "must leave at least 3"),
        ("--likelihood bernoulli", "needs 0 or 1"),
    ],
)
def test_what_cannot_work_is_refused_before_any_fit(options, reason, capsys, tmp_path):
    assert compare(options) == 1
    said = capsys.readouterr().err
    assert reason in said
    assert "Fitting" not in said
    assert not (tmp_path / "out").exists()
