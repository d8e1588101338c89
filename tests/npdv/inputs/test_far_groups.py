"""Groups of rows with vast gaps between them. All data here is generated."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from pyro_models import NPDV
from pyro_models.npdv.inputs.encoding import Encoding
from pyro_models.npdv.inputs.far_groups import FarGroups
from tests.npdv.inputs.test_user_cases import TRUTH, Y, brief

FAR_Y = (Y + 1e4 * (TRUTH == 0)[:, None]).astype(np.float32)
MEANS = np.stack([FAR_Y[blob == TRUTH].mean(0) for blob in range(3)])


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


def hidden(values, share):
    return np.where(np.random.default_rng(1).random(values.shape) < share, np.nan, values)


@pytest.fixture(scope="module")
def model():
    with pytest.warns(UserWarning, match="2 groups .* not to scale") as caught:
        fitted = NPDV(device="cpu").fit(FAR_Y)
    assert [warning.filename for warning in caught] == [__file__]
    return fitted


LAYOUTS = {
    "one column": ([200, 100], np.outer([0, 1e4], np.eye(10)[3])),
    "only column": ([100, 100], [[0], [1e4]]),
    "two columns": ([100, 100, 100], [[0, 0], [1e4, 0], [3e5, -2e5]]),
    "hundreds of columns": ([100, 100, 100], 1e4 * normal(3, 400)),
    "one of hundreds": ([150, 150], np.outer([0, 1e5], np.eye(400)[3])),
    "nested": ([80] * 4, np.outer([0, 1e3, 1e8, 1e8 + 1e4], np.ones(10))),
    "each a little farther": ([60] * 5, np.outer([0, 1e2, 1e3, 1e4, 1e5], np.ones(10))),
    "a loop": ([60] * 5, 1e4 * np.array([[0, 0], [9, 0], [9, 10], [0, 10], [0, 9.5]])),
    "a dozen": ([40] * 12, 1e5 * normal(12, 10)),
    "small": ([300, 12, 6], 1e4 * normal(3, 10)),
    "missed by the sample": ([30_000, 20_000, 3], 1e4 * normal(3, 10)),
}


@pytest.mark.parametrize("missing", [0, 0.2])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_groups_move_rigidly_until_the_gaps_are_merely_large(layout, missing):
    sizes, centres = LAYOUTS[layout]
    groups = np.repeat(np.arange(len(sizes)), sizes)
    values = np.asarray(centres)[groups] + normal(len(groups), len(centres[0]))
    far = FarGroups.find(hidden(values, missing))
    moved = far.move(values)
    means = np.stack([moved[groups == group].mean(0) for group in range(len(sizes))])
    radius = np.linalg.norm(moved - means[groups], axis=1).max()
    between = cdist(means, means) + np.diag(np.full(len(sizes), np.nan))
    assert 4 * radius < np.nanmin(between) <= np.nanmax(between) < 15 * len(sizes) * radius
    for group in range(len(sizes)):
        assert np.ptp((moved - values)[groups == group], axis=0).max() < 1e-6
    np.testing.assert_allclose(far.restore(moved), values, rtol=0, atol=1e-6)


def test_a_lone_row_with_missing_cells_does_not_hide_a_group():
    values = np.repeat(1e4 * normal(3, 10), [300, 12, 1], axis=0) + normal(313, 10)
    values[-1, ::2] = np.nan
    moved = FarGroups.find(values).move(values)
    assert (np.nanmax(moved, 0) - np.nanmin(moved, 0)).max() < 50


ORDINARY = {
    "blobs": Y,
    "blobs with missing cells": hidden(Y, 0.3),
    "blobs in one column": make_blobs(150, centers=[[0], [40]], random_state=0)[0],
    "near-duplicates": np.vstack([Y, Y[7] + 1e-3 * normal(200, 10)]),
    "near-duplicates apart": np.vstack([Y, 20 + 1e-6 * normal(200, 10)]),
    "mostly near-duplicates": np.vstack([Y, Y[7] + 1e-3 * normal(30_000, 10)]),
    "twins": np.vstack([Y[:10], Y[:10] + 1e-5]),
    "a binary column": np.column_stack([1e-3 * normal(300, 4), TRUTH == 0]),
    "a column of codes": np.column_stack([Y, np.array([10, 2000, 90_000])[TRUTH]]),
    "all discrete": np.random.default_rng(0).integers(3, size=(300, 4)) * [1.0, 1.0, 1e3, 1e6],
    "mixed units": Y * np.logspace(-4, 5, 10),
    "skewed": np.exp(2 * normal(2000, 3)),
    "three rows": np.array([[0.0], [1.0], [1e6]]),
    "sparse": sparse.csr_array(FAR_Y),
}


@pytest.mark.parametrize("kind", ORDINARY)
def test_other_data_has_no_far_groups(kind):
    assert FarGroups.find(ORDINARY[kind]) is None


@pytest.mark.parametrize("scale", [1e-150, 1e160])
def test_units_do_not_matter(scale):
    values = FAR_Y.astype(np.float64)
    moved = FarGroups.find(values * scale).move(values * scale)
    np.testing.assert_allclose(moved / scale, FarGroups.find(values).move(values), atol=1e-6)


def test_columns_without_a_gap_keep_their_values():
    values = np.column_stack([Y, np.full(300, 0.1), np.full(300, np.nan)])
    values[TRUTH == 0, 0] += 1e4
    np.testing.assert_array_equal(FarGroups.find(values).move(values)[:, 1:], values[:, 1:])


def test_the_units_of_the_columns_decide_on_standardising_and_the_gaps_do_not():
    def standardised(values):
        return np.ptp(Encoding.fit(FarGroups.find(values).move(values), "auto").scale) > 0

    assert not standardised(Y + np.outer(TRUTH == 0, [1e4] * 4 + [0] * 6))
    assert standardised(Y * np.logspace(0, 4, 10) + 1e9 * (TRUTH == 0)[:, None])


def test_a_row_far_from_every_group_stays_far():
    far = FarGroups.find(FAR_Y)
    steps = np.linspace(-200, 200, 401)[:, None]
    new = np.vstack([MEANS[0] + steps, MEANS[1] + steps, MEANS[2] + steps, MEANS.mean(0)])
    before, after = cdist(new, FAR_Y).min(1), cdist(far.move(new), far.move(FAR_Y)).min(1)
    assert (after > 0.6 * before).all()


def test_a_blob_moved_far_away_leaves_three_clusters(model):
    assert model.n_clusters_ == 3
    assert adjusted_rand_score(TRUTH, model.labels_) == 1
    assert model.latent_mean_.shape[1] == 10
    np.testing.assert_array_equal(model.transform(FAR_Y), model.embedding_)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_new_rows_join_their_blob_and_those_in_the_gap_score_low(model, container):
    new = FAR_Y[:30] + 0.3
    np.testing.assert_array_equal(model.predict(container(new)), model.labels_[:30])
    scores = model.score_samples(container(new))
    assert abs(scores.mean() - (-5 * np.log(2 * np.pi * np.e) - np.log(3))) < 5
    between = MEANS[0] - np.array([[10.0], [20], [30], [5000]])
    assert model.score_samples(container(between)).max() < scores.min() - 10


def test_imputed_cells_are_in_the_users_units(model):
    new = MEANS[TRUTH] + normal(300, 10)
    gapped = hidden(new, 0.2)
    (filled, std), missing = model.impute(gapped, return_std=True), np.isnan(gapped)
    np.testing.assert_array_equal(filled[~missing], new[~missing])
    errors = (filled - new)[missing]
    assert np.sqrt(np.mean(errors**2)) < 1.4
    assert 0.8 < np.mean(abs(errors) < 1.645 * std[missing]) < 0.98


def test_a_cell_that_could_be_of_either_group_is_imputed_as_uncertain():
    values = normal(300, 5)
    values[::2, 0] += 1e4
    far, row = FarGroups.find(values), np.array([[np.nan, 0, 0, 0, 0]])
    moved = far.move(values)
    mean, std = far.restore_imputed(row, moved.mean(0)[None], moved.std(0)[None])
    np.testing.assert_allclose([mean[0, 0], std[0, 0]], 5000, rtol=0.05)


def test_generated_rows_are_in_the_users_units(model):
    assert abs(model.inverse_transform(model.embedding_) - MEANS[TRUTH]).max() < 6
    distances = cdist(model.sample(300)[0], MEANS)
    assert np.median(distances.min(1)) < 6
    assert np.bincount(distances.argmin(1), minlength=3).min() > 60


def test_a_loaded_model_moves_rows_alike(model, tmp_path):
    model.save(tmp_path)
    loaded, new = NPDV.load(tmp_path, "cpu"), hidden(FAR_Y[:9] + 0.3, 0.2)
    np.testing.assert_equal(loaded.place(new), model.place(new))
    np.testing.assert_array_equal(loaded.impute(new), model.impute(new))
    np.testing.assert_equal(loaded.sample(9), model.sample(9))


def test_a_single_far_row_is_still_drawn_in_and_is_no_group():
    values = Y.copy()
    values[7, 1] = 1e6
    with pytest.warns(UserWarning, match="1 rows lie over 30 times"):
        assert brief().fit(values).fitted_.far_groups is None
