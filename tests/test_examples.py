"""The worked examples of docs/examples run, and show what their text says."""

import warnings
from dataclasses import astuple
from pathlib import Path

import pytest
from sklearn.metrics import adjusted_rand_score

from pyro_models import NPDV
from pyro_models.npdv import Schedule
from tests.manual import run_page


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a page's code, and returns its variables."""
    monkeypatch.chdir(tmp_path)

    def run_example(name, schedule=None):
        if schedule:
            monkeypatch.setattr(Schedule.__init__, "__defaults__", astuple(schedule))
        with warnings.catch_warnings(action="ignore"):
            variables = run_page(f"docs/examples/{name}.md", __name__=name)
        assert Path(f"{name}.png").exists()
        return variables

    return run_example


def test_the_named_topics_hold_their_newsgroups_and_are_saved(run, real_data):
    real_data("20newsgroups")
    classes, model = run("topics")["data"].labels, NPDV.load("topics-model")
    names = model.cluster_names_[model.labels_]
    for name, group in {"sport": "rec", "religion": "religion", "computers": "comp"}.items():
        assert (classes[names == name] == group).mean() > 0.6


def test_the_number_of_clusters_follows_the_prior(run):
    models = run("prior", Schedule(20, 0))["models"]
    posteriors = [model.n_clusters_posterior() for model in models.values()]
    low, usual, high, even = (posterior @ posterior.index for posterior in posteriors)
    assert low < usual < even < high


def test_batches_join_and_a_lone_type_stays_apart(run):
    pytest.importorskip("anndata")
    cells = run("cells", Schedule(20, 0))["adata"].obs
    assert adjusted_rand_score(cells["type"], cells["npdv"]) > 0.98
    assert adjusted_rand_score(2 * cells["type"] + (cells["batch"] == "first"), cells["plain"]) > 0.98
