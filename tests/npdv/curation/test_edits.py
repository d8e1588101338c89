"""Names, merges and resolutions after a fit, and the clusters by another column."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from pyro_models import NPDV
from pyro_models.errors import InputError
from pyro_models.npdv.curation.breakdown import breakdown


def test_a_merge_adds_up_probabilities_for_old_and_new_rows(model, fitted, blobs):
    model.merge([3, 1])
    sums, new = np.eye(3)[[0, 1, 2, 1]], blobs[0][::9] + 0.1
    np.testing.assert_allclose(model.cluster_probabilities_, fitted.cluster_probabilities_ @ sums)
    np.testing.assert_allclose(model.predict_proba(new), fitted.predict_proba(new) @ sums)
    np.testing.assert_allclose(model.sample_weights(5), fitted.sample_weights(5) @ sums)
    assert model.summary()["size"].tolist() == [50, 60, 30]
    assert set(model.cluster_tree()["cluster"].dropna()) == {0, 1, 2}
    np.testing.assert_array_equal(model.sample_partitions(5), fitted.sample_partitions(5))
    for resolution in (1, 2):
        together = (each.co_clustering(np.arange(140), resolution) for each in (model, fitted))
        np.testing.assert_array_equal(*together)


def test_names_follow_their_rows_and_every_edit_can_be_undone_after_saving(model, tmp_path):
    model.rename({1: "b", 3: "d"}).merge([0, 2]).merge([1, 2]).rename({0: "a"}).save(tmp_path)
    model = NPDV.load(tmp_path)
    for names in (["a", "b + d"], [None, "b + d"], [None, "b", "d"], [None, "b", None, "d"]):
        assert model.cluster_names_.tolist() == model.summary()["name"].tolist() == names
        model.undo()
    with pytest.raises(InputError, match="no edit to undo"):
        model.undo()


def test_a_resolution_keeps_names_and_merges(model, fitted):
    assert (model.set_resolution(0.5).labels_ == fitted.probabilities_at(0.5).argmax(1)).all()
    assert model.n_clusters_ == 2
    model.undo().edit(names={0: "a", 1: "b", 2: "c"}, merges=[[2, 3]]).set_resolution(0.25)
    assert model.cluster_names_.tolist() == ["a + b + c"]
    assert model.set_resolution(1).cluster_names_.tolist() == ["a", "b", "c"]
    assert model.rename({1: None}).cluster_names_.tolist() == ["a", None, "c"]


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        ({"names": {4: "e"}}, "cluster's number"),
        ({"names": {0: 1}}, "must be a string"),
        ({"merges": [[1, 1]]}, "two or more"),
        ({"resolution": 0}, "resolution"),
    ],
)
def test_a_bad_edit_changes_nothing(model, edit, cause):
    with pytest.raises(InputError, match=cause):
        model.edit(**edit)
    assert not model.pool_.edits.steps


def shares(values, probabilities, period=None):
    rng, empty = np.random.default_rng(0), np.arange(len(values)) == 40
    draws = rng.multinomial(1, probabilities, (4000, len(values))).argmax(2)
    return breakdown(values, period, probabilities, empty, iter(draws), level=0.95, n_draws=4000, rng=rng)


def test_sure_rows_give_betas_intervals_and_doubt_widens_them():
    labels, values = np.array([0] * 15 + [1] * 25 + [0]), ["a"] * 20 + ["b"] * 19 + [None, "a"]
    table = shares(values, np.eye(2)[labels])
    assert table["value"].tolist() == ["a", "a", "b", "b", None, None]
    assert table["size"].tolist() == [15, 5, 0, 19, 0, 1]
    exact = stats.beta(15 + 15 / 40, 5 + 25 / 40)
    found = table.loc[0, ["share", "share_low", "share_high"]].to_numpy(float)
    np.testing.assert_allclose(found, [exact.mean(), *exact.interval(0.95)], atol=0.015)
    doubtful = shares(values, np.tile([0.75, 0.25], (41, 1)))
    assert doubtful["share_high"][0] - doubtful["share_low"][0] > 1.2 * np.ptp(found)


def test_dates_become_periods_and_many_numbers_deciles():
    days, sure = pd.date_range("2023-01-01", periods=40, freq="9D"), np.ones((40, 1))
    for given in (days, days.strftime("%Y-%m-%dT%H:%M:%SZ")):
        assert shares(given, sure)["value"].tolist() == list(pd.period_range("2023-01", "2023-12", freq="M"))
    assert shares(days, sure, "Q")["size"].sum() == 40
    assert shares([str(n) for n in range(40)], sure)["size"].tolist() == [4] * 10
    with pytest.raises(InputError, match="begin with the year"):
        shares(days.strftime("%d/%m/%Y"), sure, "M")


def test_doubt_about_a_merge_widens_the_shares_only_if_the_clusters_vary(model, blobs, monkeypatch):
    (own,) = (named := model.pool_.named_partitions()).members
    fitted = own.as_fitted().draws[0]
    doubtful = own.with_draws(np.stack([fitted] * 3 + [np.where(fitted == 1, 0, fitted)]))
    monkeypatch.setattr(model, "_named", lambda resolution: replace(named, members=[doubtful]))
    fixed, varied = (
        model.clusters_by(blobs[1][:140], vary_clusters=vary).set_index(["value", "cluster"]).loc[1, 1]
        for vary in (False, True)
    )
    assert fixed["share_low"] > 0.9
    assert varied["share"] == pytest.approx(0.75, abs=0.03)
    assert varied["share_low"] < 0.01 < 0.99 < varied["share_high"]
