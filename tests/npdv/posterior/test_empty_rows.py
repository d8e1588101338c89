"""An empty row is no evidence. All data here is generated."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from sklearn.preprocessing import normalize

from pyro_models import NPDV
from pyro_models.data import Dataset
from pyro_models.npdv.inputs.emptiness import Emptiness
from pyro_models.reports.npdv.findings import findings
from pyro_models.reports.npdv.tables import clusters_table
from tests.npdv.inputs.test_user_cases import BriefTSNE, brief

pytestmark = pytest.mark.filterwarnings("ignore:.* rows (are empty|have only missing)")

SIZES, EMPTY = [90, 45, 15], np.arange(150, 350)
DIRECTIONS = normalize(np.eye(3, 8).repeat(SIZES, 0) + 0.05 * np.random.default_rng(0).normal(size=(150, 8)))


@pytest.fixture(scope="module", params=[(0.0, 1), (np.nan, 2)], ids=["zeros", "missing, two chains"])
def fit(request):
    filler, chains = request.param
    rows = np.vstack([DIRECTIONS, np.full((len(EMPTY), 8), filler)])
    with pytest.warns(UserWarning, match="200 rows are empty"):
        return rows, brief(n_chains=chains).fit(rows)


def test_they_have_the_weights_as_probabilities_and_count_in_no_size(fit):
    rows, model = fit
    summary = model.summary()
    assert np.array_equal(np.flatnonzero(model.empty_), EMPTY)
    assert summary["size"].tolist() == SIZES
    assert summary["mean_probability"].min() > 0.95
    assert model.cluster_tree()["size"][0] == sum(SIZES)
    weights = summary["weight"] / summary["weight"].sum()
    np.testing.assert_allclose(model.cluster_probabilities_[EMPTY[0]], weights, atol=0.005)
    np.testing.assert_allclose(weights, np.divide(SIZES, 150), atol=0.02)
    np.testing.assert_allclose(model.predict_proba(rows[-2:]), model.cluster_probabilities_[-2:])
    assert np.isnan(model.outlier_scores()[EMPTY]).all()
    assert not np.isin(model.neighbours(20), EMPTY).any()
    assert model.map_uncertainty()[-1] == pytest.approx(model.map_uncertainty(rows[-1:])[0])


def test_they_do_not_move_between_clusters_together(fit):
    model = fit[1]
    weights = model.cluster_probabilities_[-1]
    assert model.same_cluster_probability(EMPTY[:2]) == pytest.approx(weights @ weights, abs=0.03)
    assert model.co_clustering([0, 150, 151])[0, 1] == pytest.approx(weights[0], abs=0.03)
    for draw in model.sample_assignments(3):
        np.testing.assert_allclose(np.bincount(draw[EMPTY]) / len(EMPTY), weights, atol=0.12)


def test_the_reports_leave_them_out(fit):
    rows, model = fit
    data = Dataset("rows", rows, feature_names=list("abcdefgh"))
    table, found = clusters_table(data, model), findings(data, model)
    assert table["size"].tolist() == SIZES
    assert "high a" in table["keywords"][0]
    clusters = found["levels"][found["fitted_level"]]["clusters"]
    assert [cluster["size"] for cluster in clusters] == SIZES
    assert max(row for cluster in clusters for row in cluster["typical"] + cluster["borderline"]) < EMPTY[0]


def test_a_saved_model_keeps_its_rule(fit, tmp_path):
    fit[1].save(tmp_path)
    loaded = NPDV.load(tmp_path, "cpu", visualization=BriefTSNE)
    np.testing.assert_allclose(loaded.cluster_probabilities_, fit[1].cluster_probabilities_)
    assert replace(loaded.fitted_, emptiness=Emptiness.COUNTED).counted.all()


def test_a_new_row_of_zeros_is_empty_though_no_fitted_one_was():
    model = brief().fit(sparse.csr_array(DIRECTIONS))
    with pytest.warns(UserWarning, match="1 rows are empty"):
        placed = model.place(sparse.csr_array((1, 8)))
    np.testing.assert_allclose(placed.probabilities[0], np.divide(SIZES, 150), atol=0.02)
    assert placed.new_cluster[0] == 0


@pytest.mark.parametrize("others", [3 * DIRECTIONS, np.eye(8, dtype=int)], ids=["measured", "dummy coding"])
def test_other_zeros_are_values(others):
    rows = np.pad(others, ((0, 1), (0, 0)))
    assert not Emptiness.of(rows).rows(rows).any()
