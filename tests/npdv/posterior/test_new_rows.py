"""What a fitted model says of rows that it has not seen."""

import numpy as np
import pytest
import torch
from scipy import sparse, stats
from sklearn.datasets import load_digits, make_blobs
from sklearn.exceptions import NotFittedError

from benchmarks import new_rows
from benchmarks.sets import LabelledSet
from pyro_models import NPDV
from pyro_models.errors import InputError
from pyro_models.guides import PointGuide
from pyro_models.likelihoods import GaussianLikelihood, PoissonLikelihood
from pyro_models.npdv import Schedule
from pyro_models.npdv.inputs import encoding
from pyro_models.npdv.posterior import queries
from pyro_models.npdv.posterior.imputation import LocalGaussian
from pyro_models.priors import StandardNormal
from pyro_models.visualization import MatrixFactorization, NoVisualization

ALL, TRUTH, CENTRES = make_blobs(400, 10, centers=3, random_state=0, return_centers=True)
Y, NEW = ALL[:300], ALL[300:]


def brief(**options):
    parts = {"likelihood": GaussianLikelihood(24), "schedule": Schedule(30, 1, 2, 5), "max_clusters": 30}
    return NPDV(**(parts | {"device": "cpu"} | options))


def with_gaps(values, share=0.2):
    return np.where(np.random.default_rng(0).random(values.shape) < share, np.nan, values)


def nearest_blob(values):
    return np.linalg.norm(values[:, None] - CENTRES, axis=2).argmin(1)


@pytest.fixture(scope="module")
def model():
    return NPDV(device="cpu").fit(Y)


@pytest.fixture(scope="module")
def cluster_of_blob(model):
    return np.array([model.labels_[TRUTH[:300] == blob][0] for blob in range(3)])


def test_held_out_digits_are_placed_and_imputed():
    digits = load_digits()
    split = new_rows.Split.of(LabelledSet("digits", digits.data[:1000], digits.target[:1000]), seed=0)
    scores = new_rows.measure(NPDV().fit(split.fitted.X), split, peer=lambda _: 1.01)
    assert scores.placed > scores.fitted - 0.02 > 0.9
    assert scores.error < scores.knn_error < 1
    assert 0.87 < scores.coverage < 0.95
    cells = new_rows.report({"digits": scores}).splitlines()[-2].replace("|", "").split()
    assert cells[:4] == ["digits", f"{scores.fitted:.3f}", f"{scores.placed:.3f}", "1.010"]


def test_the_split_is_not_undone_by_a_shuffle_with_the_same_seed():
    order = np.random.default_rng(0).permutation(500)
    split = new_rows.Split.of(LabelledSet("shuffled", order[:, None], order), seed=0)
    assert sorted([*split.new.y, *split.fitted.y]) == list(range(500))
    assert 200 < split.new.y.mean() < 300


@pytest.mark.parametrize("values", [NEW, with_gaps(NEW)], ids=["whole", "gapped"])
def test_new_rows_join_their_blob(model, cluster_of_blob, values):
    placed = model.place(values)
    np.testing.assert_array_equal(placed.probabilities.argmax(1), cluster_of_blob[TRUTH[300:]])
    beside = np.linalg.norm(placed.embedding[:, None] - model.embedding_, axis=2).argmin(1)
    np.testing.assert_array_equal(TRUTH[beside], TRUTH[300:])


def test_place_is_the_four_methods_whatever_the_block(model, monkeypatch):
    values = np.vstack([NEW[:3], Y[:2]])
    methods = (model.transform, model.predict_proba, model.score_samples, model.map_uncertainty)
    apart = [method(values) for method in methods]
    monkeypatch.setattr(queries, "BLOCK", 2)
    for answer, expected in zip(model.place(values), apart, strict=True):
        np.testing.assert_allclose(answer, expected, atol=1e-7)
    np.testing.assert_allclose(apart[3][3:], model.map_uncertainty()[:2])


def test_rounding_does_not_make_a_fitted_row_new(model):
    np.testing.assert_array_equal(model.transform(Y.astype(np.float32)), model.embedding_)
    assert not np.array_equal(model.transform(Y[:5] + 0.01), model.embedding_[:5])


def test_scores_are_a_close_lower_bound_on_the_true_density(model):
    true = np.log(np.mean([stats.multivariate_normal(centre).pdf(NEW) for centre in CENTRES], axis=0))
    scores = model.score_samples(NEW)
    assert true.mean() - 3 < scores.mean() < true.mean()
    assert np.corrcoef(scores, true)[0, 1] > 0.8


def test_outliers_score_low_however_far(model):
    outliers = np.vstack([CENTRES.mean(0), NEW[0] + 8 * np.eye(10)[0], NEW[0] * 100, NEW[0] * 1e140])
    placed = model.place(outliers)
    assert placed.log_density.max() < model.score_samples(NEW).min()
    assert all(np.isfinite(answer).all() for answer in placed)


def test_a_change_in_a_constant_column_is_an_outlier():
    fitted = brief().fit(np.column_stack([Y, np.ones(300)]))
    usual, odd = fitted.score_samples([[*NEW[0], 1], [*NEW[0], 50]])
    assert odd < usual - 20


def test_missing_cells_make_a_place_less_certain(model):
    assert model.map_uncertainty(with_gaps(NEW, 0.5)).mean() > 1.1 * model.map_uncertainty(NEW).mean() > 0


def test_imputation_keeps_the_known_cells(model):
    gapped = with_gaps(NEW)
    filled, std = model.impute(gapped, return_std=True)
    hidden = np.isnan(gapped)
    np.testing.assert_array_equal(filled[~hidden], NEW[~hidden])
    np.testing.assert_array_equal(std > 0, hidden)
    assert (filled - NEW)[hidden].std() < 1.2
    assert 0.84 < np.mean((abs(filled - NEW) < 1.645 * std)[hidden]) < 0.97


def test_a_new_row_with_no_cells_gets_the_whole_population(model):
    empty = np.full((1, 10), np.nan)
    with pytest.warns(UserWarning, match="1 rows have only missing cells"):
        placed = model.place(empty)
    np.testing.assert_allclose(placed.probabilities[0], np.bincount(model.labels_) / 300, atol=0.01)
    assert placed.log_density[0] == 0
    np.testing.assert_allclose(
        np.vstack(model.impute(empty, return_std=True)), [Y.mean(0), Y.std(0)], atol=1e-4
    )


def test_local_conditioning_recovers_a_known_gaussian():
    factors, noise = torch.randn(5, 600).double(), 0.5 + torch.rand(600).double()
    covariance = factors.T @ factors + noise.diag()
    y = torch.distributions.MultivariateNormal(torch.zeros(600).double(), covariance).sample()
    gain = torch.linalg.solve(covariance[10:, 10:], covariance[10:, :10]).T
    local = LocalGaussian(torch.zeros(1, 600).double(), factors[None], noise[None])
    mean, variance = local.given(y.index_fill(0, torch.arange(10), torch.nan)[None])
    torch.testing.assert_close(mean[0, :10], gain @ y[10:], atol=0.02, rtol=0)
    expected = (covariance[:10, :10] - gain @ covariance[10:, :10]).diagonal()
    torch.testing.assert_close(variance[0, :10], expected, atol=0, rtol=0.15)


def test_the_map_leads_back_to_the_data(model):
    assert (model.inverse_transform(model.embedding_) - Y).std() < 1.1
    centres = [model.embedding_[TRUTH[:300] == blob].mean(0) for blob in range(3)]
    np.testing.assert_allclose(model.inverse_transform(centres), CENTRES, atol=1.5)
    with pytest.raises(InputError, match="need 2 columns"):
        model.inverse_transform(Y)


def test_samples_look_like_the_data(model, cluster_of_blob):
    generated, clusters = model.sample(900)
    blobs, known = nearest_blob(generated), clusters >= 0
    assert known.mean() > 0.9
    assert np.mean(cluster_of_blob[blobs[known]] == clusters[known]) > 0.98
    assert np.bincount(blobs).min() > 200
    assert 0.8 < (generated - CENTRES[blobs])[known].std() < 1.4
    np.testing.assert_array_equal(model.sample(900)[0], generated)
    assert not np.array_equal(model.sample(900, random_state=1)[0], generated)


def test_wide_data_is_imputed_in_its_own_columns(monkeypatch):
    monkeypatch.setattr(encoding, "WIDE", 100)
    monkeypatch.setattr(encoding, "RANKS", (20, 20))
    random = np.random.default_rng(0)
    values = ALL @ random.normal(size=(10, 200)) + random.normal(size=(400, 200))
    fitted, gapped = brief().fit(values[:300]), with_gaps(values[300:340])
    assert fitted.fitted_.encoding.basis.shape == (200, 20)
    gapped[0] = np.nan
    filled, std = fitted.impute(gapped, return_std=True)
    errors, hidden = (filled - values[300:340])[1:], np.isnan(gapped[1:])
    assert errors[hidden].std() < 1.25
    assert 0.84 < np.mean((abs(errors) < 1.645 * std[1:])[hidden]) < 0.97
    np.testing.assert_allclose(std[0], values[:300].std(0), rtol=0.1)
    dense, packed = (fitted.place(kind(values[300:303])) for kind in (np.asarray, sparse.csr_array))
    np.testing.assert_allclose(np.column_stack(packed), np.column_stack(dense), atol=1e-5)


def test_counts_are_imputed_and_sampled_as_counts():
    rates = np.exp(1.5 + CENTRES / 6)[TRUTH]
    counts = np.random.default_rng(0).poisson(rates).astype(float)
    fitted, gapped = brief(likelihood=PoissonLikelihood(24)).fit(counts[:300]), with_gaps(counts[300:])
    filled, std = fitted.impute(gapped, return_std=True)
    hidden = np.isnan(gapped)
    assert np.median(abs(filled / rates[300:] - 1)[hidden]) < 0.2
    assert 0.8 < np.median((std / rates[300:] ** 0.5)[hidden]) < 1.4
    assert (fitted.sample(20)[0] % 1 == 0).all()
    assert (fitted.score_samples(gapped) < 0).all()


@pytest.mark.parametrize(
    "part",
    [
        {"prior": StandardNormal()},
        {"guide": PointGuide()},
        {"visualization": MatrixFactorization()},
        {"visualization": NoVisualization()},
    ],
    ids=lambda part: type(*part.values()).__name__,
)
def test_other_parts_place_rows_too(part):
    fitted = brief(**part).fit(Y)
    placed = fitted.place(np.vstack([NEW[:30], CENTRES.mean(0) + 20]))
    beside = np.linalg.norm(placed.embedding[:30, None] - fitted.embedding_, axis=2).argmin(1)
    np.testing.assert_array_equal(TRUTH[beside], TRUTH[300:330])
    assert placed.log_density.argmin() == 30
    assert fitted.sample(4)[0].shape == (4, 10)


def ask_everything(fitted):
    values = np.vstack([with_gaps(NEW[:4]), NEW[4:6], Y[:2], np.full(10, np.nan)])
    with pytest.warns(UserWarning, match="only missing cells"):
        placed = fitted.place(values)
    others = fitted.map_uncertainty(), fitted.inverse_transform([[0.0, 1.0]])
    return [*placed, *fitted.impute(values, return_std=True), *others]


@pytest.mark.parametrize("prior", [None, StandardNormal()], ids=["mixture", "normal"])
def test_queries_make_no_tensor_on_the_wrong_device(model, prior, stray_tensors_to_meta):
    fitted = brief(prior=prior).fit(Y) if prior else model
    expected = [*ask_everything(fitted), *fitted.sample(3)]
    with stray_tensors_to_meta:
        answers = [*ask_everything(fitted), *fitted.sample(3)]
    np.testing.assert_equal(answers, expected)


@pytest.mark.cuda
def test_a_model_from_a_gpu_answers_alike_without_one(cuda, tmp_path):
    fitted = brief(device=cuda).fit(with_gaps(Y, 0.05))
    fitted.save(tmp_path)
    assert fitted.sample(3)[0].shape == (3, 10)
    for there, here in zip(ask_everything(fitted), ask_everything(NPDV.load(tmp_path, "cpu")), strict=True):
        np.testing.assert_allclose(here, there, rtol=1e-2, atol=1e-2)


@pytest.mark.parametrize(
    "method", ["transform", "predict", "score_samples", "impute", "place", "map_uncertainty"]
)
def test_queries_need_a_fit_and_its_columns(model, method):
    with pytest.raises(NotFittedError):
        getattr(NPDV(), method)(Y)
    with pytest.raises(ValueError, match="9 features"):
        getattr(model, method)(Y[:, :9])
