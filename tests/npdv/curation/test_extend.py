"""Rows that are added to a fit."""

import numpy as np
import pytest

from pyro_models import NPDV
from pyro_models.errors import InputError
from pyro_models.guides import EncoderGuide, SmoothGuide
from pyro_models.npdv import presets
from pyro_models.npdv.curation import extension
from pyro_models.reports.npdv.diagnostics import fit_warnings
from pyro_models.visualization import NoVisualization


def test_a_late_class_founds_a_cluster_and_the_rest_stays(model, fitted, blobs, tmp_path):
    rows, classes = blobs
    model.rename({1: "b"}).merge([2, 3]).save(tmp_path)
    model = NPDV.load(tmp_path).extend(np.vstack([rows[140:], rows[:140:10] + 0.05, rows[:2]]))
    expected = np.array([0, 1, 2, 2, 3])[np.r_[classes, classes[:140:10], classes[:2]]]
    np.testing.assert_array_equal(model.labels_, expected)
    assert model.new_clusters_.tolist() == [3]
    assert model.cluster_names_.tolist() == [None, "b", None, None]
    shift = np.linalg.norm(model.embedding_[:140] - fitted.embedding_, axis=1).mean()
    assert shift < 0.3 * fitted.embedding_.var(0).sum() ** 0.5
    np.testing.assert_array_equal(model.embedding_[-2:], model.embedding_[:2])
    model.save(tmp_path)
    model = NPDV.load(tmp_path)
    assert model.predict(rows[[0, 60, -1]] + 0.05).tolist() == [0, 1, 3]
    assert not len(model.extend(rows[::17] - 0.05).new_clusters_)
    assert model.convergence_ == fitted.convergence_
    assert fitted.convergence_.gain
    (added,) = set(fit_warnings(model)) - set(fit_warnings(fitted))
    assert "conditional on the earlier clusters" in added
    np.testing.assert_array_equal(model.labels_[: len(expected)], expected)


@pytest.mark.parametrize("options", [{"n_chains": 2}, {"guide": EncoderGuide(8)}], ids=["chains", "encoder"])
def test_other_fits_grow_with_their_groups_and_known_labels(small, blobs, options):
    rows, classes = blobs
    known, groups = np.where(np.arange(140) % 4, None, classes[:140] + 10), np.arange(140) % 2
    model = small(visualization=NoVisualization(), **options).fit(
        rows[:140], groups=groups, known_labels=known
    )
    model.extend(rows[140:], groups=[7] * 30)
    np.testing.assert_array_equal(model.labels_, classes)
    assert model.cluster_names_.tolist() == [10, 11, 12, 13, None]
    assert model.group_weights(50).set_index(["group", "cluster"])["weight"][7, 4] > 0.5


def test_what_cannot_be_added_leaves_the_model_as_it_was(model, small, blobs):
    rows = blobs[0]
    with pytest.raises(ValueError, match="features"):
        model.extend(rows[:, :3])
    with pytest.raises(InputError, match="without groups"):
        model.extend(rows[140:], groups=np.arange(30) % 2)
    assert len(model.extend(rows[:3]).labels_) == 143
    textbook = small(clustering=presets.literal().clustering, visualization=NoVisualization(), max_clusters=8)
    with pytest.raises(InputError, match="other than MeanField"):
        textbook.fit(rows[:140]).extend(rows[140:])


def test_an_empty_row_anchors_no_cluster(small, blobs, monkeypatch):
    """It lies in every component, so with several chains it would pull a new cluster into its own."""
    monkeypatch.setattr(extension, "ANCHORED", 1.0)
    rows = np.vstack([np.full(6, np.nan), blobs[0][:90:3]])
    with pytest.warns(UserWarning, match="only missing cells"):
        model = small(visualization=NoVisualization()).fit(rows)
    anchored = model.extend(blobs[0][140::3]).fitted_.side.known_labels.codes >= 0
    assert anchored[: len(rows)].tolist() == [False] + [True] * 30


def test_a_guide_that_cannot_take_further_points_is_refused(small, blobs):
    model = small(guide=SmoothGuide(), visualization=NoVisualization()).fit(blobs[0][:60])
    with pytest.raises(InputError, match="cannot give SmoothGuide further points"):
        model.extend(blobs[0][60:63])
    assert len(model.labels_) == 60
