"""The warm-up stops on convergence, and a fit that has not converged says so."""

import json
import signal
import warnings
from functools import partial

import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning

from benchmarks.generated import planted
from pyro_models import NPDV, InputError
from pyro_models.cli.npdv import main
from pyro_models.clustering import MeanField
from pyro_models.likelihoods import GaussianLikelihood
from pyro_models.npdv import Schedule, presets
from pyro_models.npdv.inference.convergence import ConvergenceTest
from pyro_models.npdv.inference.plan import TrainingPlan
from pyro_models.npdv.inference.schedule import resolve
from pyro_models.reports.npdv.diagnostics import dimensions_in_use, fit_warnings
from pyro_models.visualization import NoVisualization

Y = planted(80, 2, "relu")[:, :10]
unmapped = partial(NPDV, visualization=NoVisualization(), clustering=MeanField(), max_clusters=4)


def brief(n_chains=1, **schedule):
    likelihood = GaussianLikelihood(16)
    return unmapped(likelihood=likelihood, schedule=Schedule(**{"rounds": 0} | schedule), n_chains=n_chains)


@pytest.fixture(scope="module")
def converged():
    with warnings.catch_warnings():
        warnings.simplefilter("error", ConvergenceWarning)
        return brief().fit(Y)


def test_the_gain_is_the_last_slope_for_each_cell():
    test, steps = ConvergenceTest(window=20, cells=1000, tolerance=1e-3, capped=True), np.arange(200.0)
    assert test(list(3 * steps)).gain == pytest.approx(3e-3)
    assert "rose" in test(list(3 * steps)).warning()
    assert "fell" in test(list(-3 * steps)).warning()
    assert test(list(np.random.default_rng(0).normal(0, 5, 200) - 1e6 * np.exp(-steps / 10))).converged
    assert "only 19 steps" in test([0.0] * 19).warning()


def test_noise_excuses_a_gain_near_the_tolerance_but_not_one_far_above():
    test, steps = ConvergenceTest(window=20, cells=1000, tolerance=1e-3, capped=True), np.arange(20)
    trendless = np.tile([1, -1, -1, 1], 5)
    assert not test(list(2 * steps + trendless)).converged
    assert test(list(2 * steps + 50 * trendless)).converged
    assert not test(list(20 * steps + 5000 * trendless)).converged


def test_a_tighter_tolerance_trains_for_longer_and_a_cap_not_reached_changes_nothing(converged):
    assert converged.convergence_.converged
    assert converged.convergence_.steps == len(converged.history_["elbo"]) < 400
    assert brief(tolerance=1e-4).fit(Y).convergence_.steps > converged.convergence_.steps
    np.testing.assert_array_equal(brief(max_warm_up=1000).fit(Y).latent_mean_, converged.latent_mean_)


def test_each_chain_that_reaches_the_cap_warns_and_a_saved_model_remembers(tmp_path):
    with pytest.warns(ConvergenceWarning, match="after 25 steps .* max_warm_up") as caught:
        model = brief(2, max_warm_up=25, tolerance=1e-9).fit(Y)
    assert [str(w.message)[:7] for w in caught if w.category is ConvergenceWarning] == ["Chain 1", "Chain 2"]
    model.save(tmp_path)
    assert NPDV.load(tmp_path).convergence_ == model.convergence_
    assert model.convergence_.warning() in fit_warnings(model)


@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("warm_up", "rounds", "advice"), [(23, 0, "--warm-up"), (0, 5, "--rounds")])
def test_a_given_length_is_kept_and_still_judged(warm_up, rounds, advice):
    model = brief(warm_up=warm_up, rounds=rounds).fit(Y)
    assert len(model.history_["elbo"]) == model.convergence_.steps == warm_up + 5 * rounds
    assert advice in model.convergence_.warning()


def test_the_literal_preset_keeps_the_usual_length_for_the_datas_size():
    for rows, steps in ((3000, 100), (3001, 50)):
        schedule = resolve(presets.literal().schedule, rows, keeps_neighbours=True)
        assert (schedule.warm_up, schedule.max_warm_up) == (steps, None)


@pytest.mark.parametrize("length", [{"warm_up": 5}, {"until_converged": False}])
def test_a_length_and_a_cap_exclude_each_other(length):
    with pytest.raises(InputError, match="cannot go with max_warm_up"):
        Schedule(**length, max_warm_up=10)


def test_a_fit_resumed_before_and_after_convergence_equals_an_unbroken_one(converged, tmp_path, monkeypatch):
    advance = TrainingPlan.advance

    def interrupted(plan):
        if plan.done in (0, 2, 35):
            signal.raise_signal(signal.SIGINT)
        return advance(plan)

    monkeypatch.setattr(TrainingPlan, "advance", interrupted)
    for attempt in range(3):
        with pytest.raises(KeyboardInterrupt):
            brief().fit(Y, checkpoint=tmp_path, resume=attempt > 0)
    assert len(json.loads((tmp_path / "model.json").read_text())["config"]["history"]["elbo"]) < 350
    model = brief().fit(Y, checkpoint=tmp_path, resume=True)
    np.testing.assert_equal(model.history_, converged.history_)
    np.testing.assert_array_equal(model.latent_mean_, converged.latent_mean_)


def test_an_ordinary_small_table_converges():
    assert fit_warnings(unmapped(max_clusters=20).fit(load_iris().data)) == []


@pytest.mark.parametrize("length", ["--max-warm-up", "--warm-up"])
def test_the_command_says_once_that_a_fit_has_not_converged_and_that_all_latents_is_the_cap(
    length, tmp_path, capsys
):
    np.save(tmp_path / "rows.npy", planted(40, 8, "tanh"))
    options = [length, "3", "--rounds", "0", "--latent-dim", "2", "--out", str(tmp_path / "run")]
    assert main(["fit", "--input", str(tmp_path / "rows.npy"), *options]) == 0
    printed = capsys.readouterr()
    assert printed.err.count("has not converged") == 1
    assert f"({length})" in printed.err
    assert "2 of 2 latent dimensions in use, which is the cap" in printed.out


def test_latents_that_span_the_data_or_are_pruned_are_not_called_the_cap(converged):
    assert dimensions_in_use(converged) == "2 of 10 latent dimensions in use"
    assert dimensions_in_use(brief(warm_up=0).fit(Y[:, :3])) == "3 of 3 latent dimensions in use"
