"""Known labels name clusters, split and join them, and leave room for new ones."""

import numpy as np
import pandas as pd
import pytest
from pyro import poutine
from pyro.infer import Predictive

from pyro_models import NPDV
from pyro_models.clustering import MeanField
from pyro_models.errors import InputError
from pyro_models.npdv import sample_reference
from pyro_models.npdv.inference.plan import TrainingPlan
from pyro_models.priors import MixtureOfFiniteMixtures, StandardNormal, StudentT

BLOB = np.arange(90) % 3


def first_rows(names, count=12):
    """Labels for the first rows of `blobs`, by blob."""
    return [names[blob] if row < count else None for row, blob in enumerate(BLOB)]


def names_of(model):
    return model.cluster_names_[model.labels_].tolist()


@pytest.fixture(scope="module")
def fitted(brief, blobs):
    return brief().fit(blobs, known_labels=first_rows(["ash", "elm", None]))


def test_clusters_take_the_names_and_a_new_one_appears(fitted, blobs):
    assert names_of(fitted) == ["ash", "elm", None] * 30
    assert fitted.summary()["name"].tolist() == fitted.cluster_names_.tolist()
    assert fitted.cluster_names_[fitted.predict(blobs[:3] + 0.1)].tolist() == ["ash", "elm", None]


def test_the_guides_draws_satisfy_the_observed_site(fitted):
    guide = poutine.trace(fitted.guide_).get_trace()
    model = poutine.replay(fitted.model_, trace=guide)
    assert poutine.trace(model).get_trace().log_prob_sum().isfinite()
    z = guide.nodes["z"]["value"]
    z[0] = z[1]
    trace = poutine.trace(model).get_trace()
    trace.compute_log_prob()
    assert trace.nodes["known"]["log_prob"].isinf().nonzero().tolist() == [[0]]


def test_predictive_does_not_hand_back_the_labels(fitted):
    for guide in (fitted.guide_, None):
        drawn = Predictive(fitted.model_, guide=guide, num_samples=2)()
        assert drawn["y"].isfinite().all()
        assert "known" not in drawn


def test_one_name_joins_far_blobs(brief, blobs):
    model = brief().fit(blobs, known_labels=first_rows([7, 7, 3], 18))
    assert names_of(model) == [7, 7, 3] * 30
    assert model.n_clusters_posterior().idxmax() == 2


@pytest.mark.parametrize(
    "options", [{}, {"n_chains": 2}, {"prior": MixtureOfFiniteMixtures(components=StudentT())}], ids=str
)
@pytest.mark.filterwarnings("ignore:.*chains")
def test_two_names_split_one_gaussian(options, brief):
    rows = np.random.default_rng(0).normal(size=(200, 2))
    sides = (rows[:, 0] > 0).astype(int)
    model = brief(**options).fit(rows, known_labels=np.where(np.arange(200) < 30, sides, -1))
    assert np.mean(np.equal(names_of(model), sides)[30:]) > 0.85
    assert options or brief().fit(rows).n_clusters_ == 1


@pytest.mark.parametrize("n_chains", [1, 3])
@pytest.mark.filterwarnings("ignore:.*chains")
def test_even_arbitrary_labels_hold_in_every_draw_and_after_loading(n_chains, brief, blobs, tmp_path):
    known = np.where(np.arange(90) < 20, np.arange(90) % 7, np.nan)
    brief(n_chains=n_chains).fit(blobs, known_labels=known).save(tmp_path)
    model = NPDV.load(tmp_path)
    assert names_of(model)[:20] == known[:20].tolist()
    np.testing.assert_allclose(model.cluster_probabilities_[:20].max(1), 1)
    np.testing.assert_allclose(model.co_clustering(np.arange(20)), known[:20, None] == known[:20], atol=1e-9)
    assert all(len(model.summary(resolution)) for resolution in (0.3, 2))
    assert model.cluster_tree()["size"][0] == 90


def test_copies_with_different_labels_keep_them(brief, blobs):
    model = brief().fit(np.vstack([blobs, blobs[:1]]), known_labels=[*first_rows("abc"), "b"])
    assert (names_of(model)[0], names_of(model)[-1]) == ("a", "b")


def test_labels_and_groups_work_together(brief, blobs):
    model = brief().fit(blobs, groups=BLOB == 0, known_labels=first_rows("abc"))
    table = model.group_weights(100)
    assert table[table["group"]].set_index("name")["weight"]["a"] > 0.9


def test_every_way_to_say_unknown_is_as_no_labels(brief, blobs):
    model = brief().fit(blobs, known_labels=[-1, None, np.nan, pd.NA, "", "-1"] * 15)
    np.testing.assert_array_equal(model.cluster_probabilities_, brief().fit(blobs).cluster_probabilities_)
    assert names_of(model) == [None] * 90


def test_a_fit_resumes_with_its_own_labels_only(brief, blobs, fitted, tmp_path, monkeypatch):
    advance, known = TrainingPlan.advance, first_rows(["ash", "elm", None])

    def interrupted(plan):
        if plan.done == 5:
            raise KeyboardInterrupt
        advance(plan)

    with monkeypatch.context() as patch:
        patch.setattr("pyro_models.npdv.inference.checkpoints.SECONDS_BETWEEN_CHECKPOINTS", 0)
        patch.setattr(TrainingPlan, "advance", interrupted)
        with pytest.raises(KeyboardInterrupt):
            brief().fit(blobs, known_labels=known, checkpoint=tmp_path)
    with pytest.raises(InputError, match="its known_labels was"):
        brief().fit(blobs, known_labels=known[::-1], checkpoint=tmp_path, resume=True)
    resumed = brief().fit(blobs, known_labels=known, checkpoint=tmp_path, resume=True)
    np.testing.assert_array_equal(resumed.cluster_probabilities_, fitted.cluster_probabilities_)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"prior": StandardNormal()}, "need a prior that clusters"),
        ({"clustering": MeanField()}, "MeanField has none"),
        ({"max_clusters": 2}, "3 classes, but max_clusters is 2"),
    ],
)
def test_refusals(options, reason, brief, blobs):
    with pytest.raises(InputError, match=reason):
        brief(**options).fit(blobs, known_labels=first_rows("abc"))


def test_the_mcmc_reference_refuses_what_it_would_ignore(fitted, brief, blobs):
    for model in (fitted, brief().fit(blobs, groups=BLOB)):
        with pytest.raises(InputError, match="groups or known_labels"):
            sample_reference(model)


def test_the_label_of_an_empty_row_is_not_used(brief, blobs):
    rows, labels = np.vstack([blobs, np.full((1, 3), np.nan)]), ["a", "b", "c"] * 3 + [None] * 81
    with pytest.warns(UserWarning, match="empty rows are not used|only missing cells") as caught:
        fits = [brief().fit(rows, known_labels=[*labels, name]) for name in (None, "b")]
    assert any("labels of 1 empty rows" in str(warning.message) for warning in caught)
    np.testing.assert_array_equal(*(fit.cluster_probabilities_ for fit in fits))
