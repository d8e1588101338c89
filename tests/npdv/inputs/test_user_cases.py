"""Inputs that break similar tools. All data here is generated."""

import warnings

import numpy as np
import pyro
import pytest
import torch
from scipy import sparse
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from pyro_models import NPDV
from pyro_models.data.features.text_features import text_dataset
from pyro_models.errors import InputError
from pyro_models.likelihoods import GaussianLikelihood
from pyro_models.metrics.maps import knn_accuracy
from pyro_models.npdv import Schedule
from pyro_models.npdv.inputs import validation
from pyro_models.visualization import TSNE

Y, TRUTH = make_blobs(300, 10, centers=3, random_state=0)


class BriefTSNE(TSNE):
    steps = 20


def brief(**options):
    parts = {"likelihood": GaussianLikelihood(16), "visualization": BriefTSNE(), "max_clusters": 30}
    return NPDV(**(parts | {"schedule": Schedule(5, 1, 1, 5), "device": "cpu"} | options))


def finds_the_blobs(labels):
    return adjusted_rand_score(TRUTH, labels) == 1


def generated_texts(count):
    random, topics = (
        np.random.default_rng(0),
        ["river lake shore boat fish water", "court judge trial jury law crime"],
    )
    return [" ".join(random.choice(topics[n % 2].split(), 12)) for n in range(count)]


@pytest.fixture(scope="module")
def model():
    return NPDV(device="cpu").fit(Y)


@pytest.fixture(scope="module")
def reference():
    return brief().fit(Y)


@pytest.mark.parametrize("seed", range(5))
def test_three_blobs_are_three_clusters(model, seed):
    fitted = NPDV(random_state=seed).fit(Y) if seed else model
    assert fitted.n_clusters_ == 3
    assert finds_the_blobs(fitted.labels_)


def test_one_gaussian_is_one_cluster():
    assert NPDV().fit(np.random.default_rng(0).normal(size=(500, 10))).n_clusters_ == 1


def test_reaching_the_truncation_is_a_warning():
    with pytest.warns(UserWarning, match="cap, max_clusters=2"):
        brief(max_clusters=2).fit(Y)


@pytest.mark.parametrize(
    "method", ["transform", "predict_proba", "score_samples", "map_uncertainty", "impute"]
)
def test_a_row_does_not_depend_on_its_batch(model, method):
    batch = np.vstack([Y[:6] + 0.3, Y[:2], (Y[:3] + Y[3:6]) / 2])
    batch[[0, 3], :4] = np.nan
    given, state = batch.copy(), {k: v.clone() for k, v in model.fitted_.program.tensors().items()}
    together = getattr(model, method)(batch)
    np.testing.assert_allclose(getattr(model, method)(batch[::-1])[::-1], together, atol=1e-7)
    for row in (0, 6, 9):
        np.testing.assert_allclose(getattr(model, method)(batch[[row]])[0], together[row], atol=1e-7)
    np.testing.assert_array_equal(batch, given)
    torch.testing.assert_close(model.fitted_.program.tensors(), state, rtol=0, atol=0)


def test_labels_and_predictions_agree(model):
    probabilities = model.predict_proba(Y)
    np.testing.assert_array_equal(model.predict(Y), model.labels_)
    np.testing.assert_array_equal(probabilities.argmax(1), model.labels_)
    np.testing.assert_allclose(probabilities.sum(1), 1)
    np.testing.assert_array_equal(model.transform(Y), model.embedding_)


def test_copies_of_a_row_are_one_point_and_cost_nothing(reference):
    copied = brief().fit(np.vstack([Y, np.tile(Y[7], (100, 1))]))
    assert copied.fitted_.program.data.total == len(Y)
    np.testing.assert_array_equal(copied.embedding_[:300], reference.embedding_)
    assert (copied.embedding_[300:] == copied.embedding_[7]).all()
    assert (copied.labels_[300:] == copied.labels_[7]).all()


def test_copied_and_empty_texts_keep_their_rows():
    texts = generated_texts(100) + ["river boat judge"] * 50
    texts[10:60:10] = ["", " ", "the", "", "42"]
    data = text_dataset("texts", texts)
    fitted = brief().fit(data.features)
    assert np.flatnonzero(data.empty).tolist() == [10, 20, 30, 40, 50]
    assert np.isfinite(fitted.embedding_).all()
    assert len(np.unique(fitted.embedding_[100:], axis=0)) == len(set(fitted.labels_[100:])) == 1
    assert not set(fitted.labels_[60:100:2]) & set(fitted.labels_[61:100:2])


def test_constant_columns_change_nothing(reference):
    padded = np.column_stack([np.full(300, 0.1), Y, np.zeros(300)])
    fitted = brief().fit(padded)
    np.testing.assert_array_equal(fitted.embedding_, reference.embedding_)
    assert (fitted.inverse_transform(fitted.embedding_[:3])[:, 0] == 0.1).all()


@pytest.mark.parametrize(
    "values", [np.full((30, 4), 7.0), sparse.csr_array((30, 4)), np.where(np.eye(4), np.nan, 7.0)]
)
def test_constant_data_is_refused(values):
    with pytest.raises(InputError, match="constant"):
        brief().fit(values)


def test_missing_cells_are_left_out_and_a_missing_row_is_flagged():
    hidden = np.random.default_rng(0).random(Y.shape) < 0.1
    hidden[5] = True
    gapped = np.where(hidden, np.nan, Y)
    with pytest.warns(UserWarning, match="1 rows have only missing cells"):
        fitted = NPDV().fit(gapped)
    assert np.flatnonzero(fitted.empty_).tolist() == [5]
    assert adjusted_rand_score(np.delete(TRUTH, 5), np.delete(fitted.labels_, 5)) == 1
    with pytest.warns(UserWarning, match="1 rows have only missing cells"):
        np.testing.assert_array_equal(fitted.predict(gapped), fitted.labels_)

    # The blobs' noise has deviation 1. Gaps that counted as means would be filled with errors near 5.
    filled, std = fitted.impute(gapped, return_std=True)
    hidden[5] = False
    assert (filled - Y)[hidden].std() < 1.25
    assert 0.84 < np.mean((abs(filled - Y) < 1.645 * std)[hidden]) < 0.97


def test_a_column_of_missing_cells_is_named_and_harmless(reference):
    with pytest.warns(UserWarning, match="1 columns have only missing cells"):
        fitted = brief().fit(np.column_stack([Y, np.full(300, np.nan)]))
    np.testing.assert_array_equal(fitted.embedding_, reference.embedding_)


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array, sparse.csc_matrix, torch.tensor])
def test_an_infinity_is_refused_with_its_place(reference, kind):
    values = Y.copy()
    values[17, 4] = -np.inf
    for method in (brief().fit, reference.transform, reference.impute):
        with pytest.raises(InputError, match="row 17, column 4"):
            method(kind(values))


@pytest.mark.parametrize("count", [3, 5, 20])
def test_few_rows_lower_the_perplexity(count):
    with pytest.warns(UserWarning, match="perplexity was lowered"):
        fitted = brief(likelihood=None, max_clusters=100).fit(Y[:count])
    assert len(np.unique(fitted.embedding_, axis=0)) == count
    new = Y[100:104].copy()
    new[0, 0] = np.nan
    assert all(np.isfinite(answer).all() for answer in (*fitted.place(new), fitted.impute(new)))
    if count == 20:
        assert knn_accuracy(fitted.embedding_, TRUTH[:20], k=1) == 1


@pytest.mark.parametrize("count", [1, 2])
def test_too_few_rows_name_the_minimum(count):
    with pytest.raises(InputError, match="at least 3"):
        NPDV().fit(Y[:count])


def test_one_column():
    values, truth = make_blobs(150, centers=[[0], [20]], random_state=0)
    fitted = brief(visualization=None).fit(values)
    assert adjusted_rand_score(truth, fitted.labels_) == 1
    assert fitted.predict([[0.5], [19.0]]).tolist() == [fitted.labels_[truth == k][0] for k in (0, 1)]


@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 0), (1e6, 0), (1, 1e4), (1e-150, 0), (1e150, 0)])
def test_units_do_not_matter(reference, scale, shift):
    fitted = brief().fit(Y * scale + shift)
    assert finds_the_blobs(reference.labels_)
    assert finds_the_blobs(fitted.labels_)
    new = Y[:3] + 0.3
    scores = fitted.score_samples(new * scale + shift) + Y.shape[1] * np.log(scale)
    np.testing.assert_allclose(scores, reference.score_samples(new), atol=0.1)


def _read_only(values, folder):
    values = values.copy()
    values.flags.writeable = False
    return values


def _memory_mapped(values, folder):
    np.save(folder / "values.npy", values)
    return np.load(folder / "values.npy", mmap_mode="r")


@pytest.mark.parametrize(
    "convert",
    [
        lambda values, _: values.astype(np.float16),
        lambda values, _: values.astype(np.float32),
        lambda values, _: values.astype(np.int8),
        lambda values, _: values > 0,
        lambda values, _: np.asfortranarray(values),
        _read_only,
        _memory_mapped,
    ],
    ids=["float16", "float32", "integer", "boolean", "fortran", "read-only", "memory-mapped"],
)
def test_any_array_is_as_its_float_copy(convert, tmp_path):
    values = convert(Y[:120], tmp_path)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*not writable")
        fitted, copied = brief().fit(values), brief().fit(np.array(values, np.float64, order="C"))
        np.testing.assert_array_equal(fitted.transform(values), copied.embedding_)
    np.testing.assert_array_equal(fitted.cluster_probabilities_, copied.cluster_probabilities_)


def test_a_wide_sparse_matrix_is_never_made_dense(monkeypatch):
    random, truth = np.random.default_rng(0), np.arange(520) % 2
    columns = np.hstack([random.integers(100_000, size=(520, 20)), random.integers(30, size=(520, 20))])
    columns[:, 20:] += 30 * truth[:, None]
    cells = (np.ones(columns.size), (np.arange(520).repeat(40), columns.ravel()))
    values = sparse.csr_array(cells, shape=(520, 100_000))

    def refuse_large(original):
        def toarray(self, *args, **kwargs):
            assert np.prod(self.shape) <= 100_000
            return original(self, *args, **kwargs)

        return toarray

    for kind in (sparse.csr_array, sparse.csc_array, sparse.coo_array, sparse.csr_matrix, sparse.csc_matrix):
        monkeypatch.setattr(kind, "toarray", refuse_large(kind.toarray))
    fitted = brief().fit(values[:500])
    placed = fitted.place(values[500:])
    assert adjusted_rand_score(truth, np.concatenate([fitted.labels_, placed.probabilities.argmax(1)])) == 1
    assert np.isfinite(placed.log_density).all()
    assert (fitted.impute(values) != values).nnz == 0


@pytest.mark.parametrize("option", ["n_components", "max_clusters", "latent_dim", "random_state"])
@pytest.mark.parametrize("value", [2.0, "2", True, -1])
def test_a_bad_option_is_named(option, value):
    with pytest.raises(InputError, match=option):
        NPDV(**{option: value}).fit(Y)


def test_numpy_integers_are_options(tmp_path):
    sizes = {"n_components": 3, "max_clusters": 20, "latent_dim": 4, "random_state": 1}
    fitted = brief(**{name: np.int64(size) for name, size in sizes.items()}).fit(Y)
    assert (fitted.embedding_.shape, fitted.latent_mean_.shape) == ((300, 3), (300, 4))
    fitted.save(tmp_path)
    assert NPDV.load(tmp_path, visualization=BriefTSNE).get_params().items() >= sizes.items()


def test_a_seed_decides_all_and_global_state_is_untouched(reference):
    torch.manual_seed(123)
    before = torch.get_rng_state(), np.random.get_state()[1:3]  # noqa: NPY002
    again = brief().fit(Y)
    again.place(Y[:2] + 1), again.sample(2), again.map_uncertainty()
    assert torch.equal(torch.get_rng_state(), before[0])
    np.testing.assert_equal(np.random.get_state()[1:3], before[1])  # noqa: NPY002
    np.testing.assert_array_equal(again.embedding_, reference.embedding_)
    assert not np.array_equal(brief(random_state=1).fit(Y).embedding_, reference.embedding_)


def test_fits_leave_each_other_and_the_parameter_store_alone(reference):
    before = reference.place(Y[:3] + 0.3)
    with pyro.get_param_store().scope():
        pyro.param("loc", torch.ones(2))
        brief(latent_dim=3, likelihood=reference.likelihood, visualization=reference.visualization).fit(Y)
        np.testing.assert_equal(reference.place(Y[:3] + 0.3), before)
        assert {name: value.tolist() for name, value in pyro.get_param_store().items()} == {"loc": [1, 1]}


def test_a_long_fit_with_more_inducing_points_than_rows():
    """Twenty rows, each with a twin that float32 can barely tell from it. A high rate ages the fit."""
    values = np.tile(np.vstack([Y[:20], Y[:20] + 1e-5]), (3, 1)).astype(np.float32)
    fitted = brief(
        likelihood=GaussianLikelihood(128), schedule=Schedule(300, 1, 2, 5, learning_rate=0.1)
    ).fit(values)
    elbo = fitted.history_["elbo"]
    assert np.mean(elbo[250:300]) > np.mean(elbo[:50])
    assert np.isfinite(fitted.score_samples(Y[20:25])).all()


@pytest.mark.parametrize(
    ("shape", "unit"),
    [((validation.MAX_ROWS + 1, 2), "rows"), ((3, 10**7), "columns"), ((10**6, 10**6), "cells")],
)
def test_limits_are_refused_before_allocating(reference, shape, unit):
    """Neither view owns memory, and a copy of the last would take terabytes."""
    for values in (np.broadcast_to(np.int8(1), shape), torch.ones((), dtype=torch.bfloat16).expand(shape)):
        for method in (NPDV().fit, reference.transform):
            with pytest.raises(InputError, match=f"{unit}, and the limit"):
                method(values)


def test_limits_on_options_and_results(reference):
    with pytest.raises(InputError, match="max_clusters is limited to 536"):
        NPDV(max_clusters=1000).fit(np.zeros((10**6, 1)))
    with pytest.raises(InputError, match="limit"):
        reference.sample(10**12)


def test_a_failed_fit_keeps_the_earlier_one():
    fitted = brief().fit(Y)
    with pytest.raises(InputError):
        fitted.fit(np.ones((9, 4)))
    assert finds_the_blobs(fitted.predict(Y))
