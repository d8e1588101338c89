import importlib
import sys
import types

import numpy as np
import pytest

from pyro_models import metrics
from pyro_models.errors import InputError
from pyro_models.metrics.codes import labelled, split
from pyro_models.metrics.fixed_factor import rows_like
from pyro_models.metrics.predictors import quick_dci

SIZES = (3, 4, 5)
GRID = np.indices(SIZES).reshape(3, -1).T
MIXING = np.array([[1, 0.5, 0, 0.01], [0.3, 1, 0.2, 0], [0, 0.4, 1, 0]])


def noisy(factors, mixing=MIXING, noise=0.3):
    return factors @ mixing + noise * np.random.default_rng(1).normal(size=(len(factors), mixing.shape[1]))


@pytest.fixture
def factors():
    return np.random.default_rng(0).integers(SIZES, size=(900, 3))


@pytest.fixture
def oracle(monkeypatch):
    """A module of disentanglement_lib, with an empty stand-in for its configuration library."""
    pytest.importorskip("disentanglement_lib", reason="`make test` installs disentanglement-lib")
    gin = types.ModuleType("gin")
    gin.REQUIRED, gin.configurable, gin.tf = None, lambda *_, **__: lambda function: function, gin
    monkeypatch.setitem(sys.modules, "gin", gin)
    monkeypatch.setitem(sys.modules, "gin.tf", gin)
    return lambda name: importlib.import_module(f"disentanglement_lib.evaluation.metrics.{name}")


def test_mig_equals_the_oracle(oracle, factors, monkeypatch):
    utils = oracle("utils")
    monkeypatch.setattr(utils, "make_discretizer", lambda codes: utils._histogram_discretize(codes, 20))
    expected = oracle("mig")._compute_mig(noisy(factors).T, factors.T)["discrete_mig"]
    assert metrics.mig(noisy(factors), factors) == pytest.approx(expected, abs=1e-12)


def oracle_split(factors):
    train, test = split(labelled(noisy(factors), factors), 10_000, 5_000, seed=0)
    assert (len(train.codes), len(test.codes)) == (2 * len(factors) // 3, len(factors) // 3)
    return train.codes.T, train.factors.T, test.codes.T, test.factors.T


def test_dci_equals_the_oracle(oracle, factors):
    factors = factors[:300]
    np.random.seed(0)  # noqa: NPY002
    expected = oracle("dci")._compute_dci(*oracle_split(factors))
    found = metrics.dci(noisy(factors), factors)
    # The trees break ties between equally good splits at random.
    assert found.disentanglement == pytest.approx(expected["disentanglement"], abs=0.005)
    assert found.completeness == pytest.approx(expected["completeness"], abs=0.005)
    assert found.informativeness == pytest.approx(expected["informativeness_test"], abs=0.011)
    assert found.disentanglement == pytest.approx(oracle("dci").disentanglement(found.importance), abs=1e-8)
    assert found.completeness == pytest.approx(oracle("dci").completeness(found.importance), abs=1e-8)


def test_sap_equals_the_oracle(oracle, factors):
    expected = oracle("sap_score")._compute_sap(*oracle_split(factors), continuous_factors=False)
    assert metrics.sap(noisy(factors), factors) == pytest.approx(expected["SAP_score"], abs=1e-12)


class GroundTruth:
    """The oracle's view of a data set whose observations are their own factors."""

    num_factors = 3

    def sample_factors(self, count, random_state):
        return random_state.randint(SIZES, size=(count, 3))

    def sample_observations_from_factors(self, factors, random_state):
        return factors

    def sample_observations(self, count, random_state):
        return self.sample_factors(count, random_state)


def test_fixed_factor_scores_agree_with_the_oracle(oracle, monkeypatch):
    # Entangled enough that neither score is near 1, with one collapsed latent.
    table = noisy(
        GRID, np.array([[0.5, 0.4, 0.3, 0.01], [0.3, 0.3, 0.3, 0], [0.2, 0.3, 0.3, 0]]), [1, 1, 1, 0]
    )
    arguments = (GroundTruth(), lambda f: table[np.ravel_multi_index(f.T, SIZES)], np.random.RandomState(0))
    counts = {"batch_size": 64, "num_train": 3000, "num_eval": 3000}
    votes = oracle("factor_vae")
    monkeypatch.setattr(
        votes, "_prune_dims", lambda variances, prune=votes._prune_dims: prune(variances, 0.05)
    )
    factor = votes.compute_factor_vae(*arguments, num_variance_estimate=10_000, **counts)["eval_accuracy"]
    beta = oracle("beta_vae").compute_beta_vae_sklearn(*arguments, **counts)["eval_accuracy"]
    assert max(factor, beta) < 0.9
    # Three standard errors of the difference between the two random estimates.
    assert metrics.factor_vae_score(table, GRID) == pytest.approx(factor, abs=0.035)
    assert metrics.beta_vae_score(table, GRID) == pytest.approx(beta, abs=0.035)


def test_rows_like_reaches_every_row_of_the_class_and_no_other():
    factor = np.array([2, 0, 1, 0, 2, 2])
    drawn = rows_like(np.repeat([[0], [1], [2]], 100, axis=1), factor, np.random.default_rng(0))
    assert [set(row) for row in drawn] == [{0, 4, 5}, {1, 3}, {2}]


def test_infomec_on_codes_with_known_answers(factors):
    clean = noisy(factors, np.eye(3), 0.01)
    assert metrics.infomec(np.c_[clean, 1e-3 * clean[:, 0]], factors) == pytest.approx((1, 1, 1), abs=0.05)
    # One factor in two of four latents: its share is 1/2, which rescales to 1/3.
    doubled = metrics.infomec(noisy(factors, np.eye(3)[:, [0, 0, 1, 2]], 0.01), factors)
    assert (doubled.modularity, doubled.compactness) == pytest.approx((1, 7 / 9), abs=0.05)
    # One latent for two factors of 3 and 4 classes: its share is 1/2, which rescales to 1/4.
    merged = metrics.infomec(noisy(factors, np.array([[4, 0], [1, 0], [0, 1]]), 0.01), factors)
    assert (merged.modularity, merged.compactness) == pytest.approx((5 / 8, 1), abs=0.05)
    assert metrics.infomec(noisy(factors, np.zeros((3, 3))), factors).explicitness < 0.02


def test_mig_of_a_perfect_code_of_noise_and_of_a_transposed_code(factors):
    assert metrics.mig(factors, factors) > 0.98
    assert metrics.mig(noisy(factors, 0 * MIXING), factors) < 0.02
    for codes, truth in ((factors.T, factors), (factors.T, factors.T)):
        with pytest.raises(InputError, match="shape"):
            metrics.mig(codes, truth)


def test_constant_factors_and_class_numbering_change_nothing(factors):
    renumbered = np.c_[np.zeros(len(factors)), 0.5 * factors + 3]
    assert metrics.mig(noisy(factors), renumbered) == metrics.mig(noisy(factors), factors)


def test_unusable_input_is_refused(factors):
    with pytest.raises(InputError, match="must be classes"):
        metrics.mig(factors, noisy(factors))
    with pytest.raises(InputError, match="row 0 is not finite"):
        metrics.sap(factors * np.nan, factors)


SMALL = metrics.ScoringProtocol("small", 600, 300, 200, 100, 3, 300)


def test_an_encoder_function_is_scored_and_the_counts_are_kept():
    scores = metrics.score_encoder(lambda f: f[:, ::-1], SIZES, SMALL)
    assert min(scores[key] for key in ("factor_vae", "beta_vae", "dci", "dci_informativeness", "mig")) > 0.97
    assert scores["samples"]["dci"] == {"train": 200, "test": 100, "stages": 3}
    assert scores["samples"]["factor_vae"]["drawn_from"] == len(GRID)


def test_a_collapsed_encoder_scores_zero():
    scores = metrics.score_encoder(lambda f: np.zeros((len(f), 4)), SIZES, SMALL)
    assert [scores[key] for key in ("factor_vae", "dci", "mig", "sap", "infomec_modularity")] == [0] * 5


def test_quick_dci_tells_a_rotated_code_from_an_aligned_one():
    factors = np.random.default_rng(0).integers(6, size=(1500, 2))
    assert quick_dci(noisy(factors, np.eye(2), 0.1), factors).disentanglement > 0.95
    assert quick_dci(noisy(factors, np.array([[1, 1], [1, -1]]), 0.1), factors).disentanglement < 0.05
