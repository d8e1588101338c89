"""Several chains: the pooled posterior against known answers, their agreement, saving and resuming."""

import copy
import json
import signal
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from matplotlib import pyplot
from sklearn.base import clone

from pyro_models import NPDV
from pyro_models.cli.npdv import main
from pyro_models.clustering import MeanField
from pyro_models.errors import InputError
from pyro_models.npdv import Schedule
from pyro_models.npdv.inference.plan import TrainingPlan
from pyro_models.npdv.posterior.agreement import DRAWS
from pyro_models.npdv.posterior.pool import Pool
from pyro_models.priors import DirichletProcess, NormalWishart

A, B, C = 0, 40, 70
"""A row of each group."""


def merging(pooled, *merges):
    """A pool in which each chain marked True is sure that the second and third groups are one cluster."""
    chains = copy.deepcopy(pooled.pool_.chains[: len(merges)])
    for chain in (chain for chain, merged in zip(chains, merges, strict=True) if merged):
        clustering, named = chain.program.model.clustering, chain.named_partitions().membership.argmax(1)
        clustering.cluster_of[: len(named)] = torch.from_numpy(named).clamp(max=1)
        clustering.draws[:] = clustering.cluster_of
    model = clone(pooled)
    model._adopt(Pool.of(chains), pooled.history_, None)
    return model


@pytest.fixture(scope="module")
def doubtful(pooled):
    return merging(pooled, True, False, False)


def test_chains_agree_on_far_groups_and_the_first_is_the_lone_fit(pooled, single, groups):
    assert pooled.chain_agreement_.agree
    assert pooled.chain_agreement_.n_clusters == (3, 3, 3)
    assert single.chain_agreement_ is None
    np.testing.assert_array_equal(pooled.labels_, groups)
    assert pooled.cluster_probabilities_.max(1).min() > 0.99
    latents = [chain.by_row(chain.moments.mean) for chain in pooled.pool_.chains]
    np.testing.assert_array_equal(latents[0], single.latent_mean_)
    np.testing.assert_array_equal(latents[pooled.chain_agreement_.central_chain], pooled.latent_mean_)
    assert len({own.tobytes() for own in latents}) == 3


def test_chains_disagree_where_a_ring_has_to_be_cut_somewhere(brief):
    angles = np.linspace(0, 2 * np.pi, 360, endpoint=False)
    ring = np.column_stack([np.cos(angles), np.sin(angles)])
    schedule = Schedule(warm_up=0, rounds=1, round_steps=1)
    prior = DirichletProcess(components=NormalWishart())  # Diagonal components would cut along the axes.
    model = brief(prior=prior, clustering=MeanField(), max_clusters=12, schedule=schedule, n_chains=3)
    with pytest.warns(UserWarning, match="3 chains disagree"):
        model.fit(ring)
    assert model.chain_agreement_.between > model.chain_agreement_.within + 0.05
    alone = np.mean([chain.named_partitions().probabilities().max(1) for chain in model.pool_.chains])
    assert 1 - model.cluster_probabilities_.max(1).mean() > 1.25 * (1 - alone)
    with pytest.raises(InputError, match="no resolution"):
        model.probabilities_at(2)


def test_a_cluster_that_two_chains_of_three_find_has_that_probability(doubtful, rows, groups):
    third = pytest.approx(1 / 3, abs=0.02)
    np.testing.assert_array_equal(doubtful.labels_, groups)
    assert doubtful.chain_agreement_.central_chain != 0
    np.testing.assert_allclose(doubtful.cluster_probabilities_[C], [0, 1 / 3, 2 / 3], atol=0.02)
    assert doubtful.assignments()["second_probability"][C] == third
    assert doubtful.same_cluster_probability([B, C]) == third
    assert doubtful.co_clustering([A, B, C])[1].tolist() == [pytest.approx(0, abs=0.02), 1, third]
    assert doubtful.n_clusters_posterior()[2] == third
    assert (doubtful.sample_assignments(300)[:, C] == 1).mean() == third
    assert (doubtful.sample_partitions(300).max(1) == 1).mean() == third
    assert (doubtful.sample_weights(300)[:, 2] == 0).mean() == third
    summary = doubtful.summary()
    assert summary["weight_low"][2] == 0
    np.testing.assert_allclose(summary["recovery"], [1, (2 + 30 / 50) / 3, (2 + 20 / 50) / 3])
    tree = doubtful.cluster_tree()
    assert tree["size"][:2].tolist() == [91, 50]
    assert 1 - tree["split_probability"][1] == third
    np.testing.assert_allclose(doubtful.probabilities_at(0.6), np.eye(2)[1 * (groups == 0)], atol=0.02)

    some = np.vstack([rows[C], rows[C] + [0.5, 0.5, 0.5, 0]])
    placed = doubtful.place(some)
    np.testing.assert_allclose(placed.probabilities, doubtful.cluster_probabilities_[[C, C]], atol=0.02)
    np.testing.assert_array_equal(placed.probabilities, doubtful.predict_proba(some))


def test_the_distances_are_those_of_the_counted_pairs(doubtful):
    pairs = [size * (size - 1) / 2 for size in (40, 30, 20)]
    apart = 1 - 2 * sum(pairs) / (2 * sum(pairs) + 30 * 20)
    found = doubtful.chain_agreement_
    assert (found.within, found.between) == pytest.approx((0, apart * 2 / 3), abs=0.005)
    assert found.r_hat["n_clusters"] > 3
    assert not found.agree


def test_a_minority_shows_in_the_draws_and_an_even_vote_does_not_shatter_a_cluster(pooled, groups):
    minority = merging(pooled, True, False, True)
    np.testing.assert_array_equal(minority.labels_, groups == 0)
    assert minority.same_cluster_probability([B, C]) == pytest.approx(2 / 3, abs=0.02)
    assert minority.summary()["recovery"].tolist() == pytest.approx([(2 + 30 / 50) / 3, 1])
    even = merging(pooled, True, False)
    np.testing.assert_array_equal(even.labels_, groups)
    assert even.cluster_probabilities_[C, 2] == pytest.approx(0.5, abs=0.02)


def test_the_density_is_the_mixture_of_the_chains(pooled, rows):
    new, alone = rows[:2] + np.array([3, -3, 3, 0]), []
    for chain in pooled.pool_.chains:
        (model := clone(pooled))._adopt(Pool([chain]), {}, None)
        alone.append(model.score_samples(new))
    np.testing.assert_allclose(np.exp(pooled.score_samples(new)), np.exp(alone).mean(0), rtol=0.015)
    generated, clusters = pooled.sample(60)
    assert np.mean(generated[:, :3].argmax(1) == clusters) > 0.9


def test_a_saved_pool_loads_whole_and_holds_the_features_once(doubtful, tmp_path):
    doubtful.save(tmp_path)
    loaded = NPDV.load(tmp_path, "cpu")
    assert (loaded.n_chains, loaded.chain_agreement_) == (3, doubtful.chain_agreement_)
    np.testing.assert_array_equal(loaded.embedding_, doubtful.embedding_)
    np.testing.assert_array_equal(loaded.probabilities_at(2), doubtful.probabilities_at(2))
    pd.testing.assert_frame_equal(loaded.summary(), doubtful.summary())
    assert next(tmp_path.glob("weights-*")).read_bytes().count(b'features"') == 1
    manifest = tmp_path / "model.json"
    manifest.write_text(manifest.read_text().replace('"n_chains": 3', '"n_chains": 4'))
    with pytest.raises(InputError, match="does not hold 4 chains"):
        NPDV.load(tmp_path)


def test_a_resumed_fit_repeats_no_step_and_equals_an_unbroken_one(brief, pooled, rows, tmp_path, monkeypatch):
    advance, done, folder = TrainingPlan.advance, [], tmp_path / "checkpoint"

    def interrupted(plan):
        """At the first chain's last step, and within the second chain."""
        done.append((plan.seed, plan.done))
        if len(done) in (plan.total, plan.total + 4):
            signal.raise_signal(signal.SIGINT)
        return advance(plan)

    monkeypatch.setattr(TrainingPlan, "advance", interrupted)
    for resume in (False, True):
        with pytest.raises(KeyboardInterrupt):
            brief(n_chains=3).fit(rows, checkpoint=folder, resume=resume)
    for model, values, resume, message in [
        (brief(n_chains=3), rows, False, "unfinished fit"),
        (brief(), rows, True, "begun 2 chains"),
        (brief(n_chains=3), rows[::-1], True, "its data"),
    ]:
        with pytest.raises(InputError, match=message):
            model.fit(values, checkpoint=folder, resume=resume)
    model = brief(n_chains=3).fit(rows, checkpoint=folder, resume=True)
    assert len(set(done)) == len(done)
    np.testing.assert_array_equal(model.cluster_probabilities_, pooled.cluster_probabilities_)
    np.testing.assert_array_equal(model.embedding_, pooled.embedding_)
    assert not any(chain.program.training for chain in model.pool_.chains)
    assert not folder.exists()


@pytest.mark.parametrize("count", [0, 33, 1.5, None])
def test_a_bad_number_of_chains_is_refused(count, rows):
    with pytest.raises(InputError, match="n_chains"):
        NPDV(n_chains=count).fit(rows)


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::RuntimeWarning", "ignore:Your data appears")
def test_arviz_reads_the_draws_and_finds_the_same_r_hat(doubtful, single):
    arviz = pytest.importorskip("arviz")
    data = doubtful.to_arviz(DRAWS)
    counts, largest = (data.posterior[name].to_numpy() for name in ("n_clusters", "largest_weight"))
    assert counts.mean(1) == pytest.approx([2, 3, 3], abs=0.05)
    assert largest.mean(1) == pytest.approx([50 / 90, 40 / 90, 40 / 90], abs=0.03)
    theirs = arviz.rhat(data, method="identity")
    assert {name: float(theirs[name]) for name in theirs} == pytest.approx(doubtful.chain_agreement_.r_hat)
    assert single.to_arviz().posterior["n_clusters"].shape == (1, 256)
    assert arviz.summary(single.to_arviz())["mean"]["n_clusters"] == pytest.approx(3, abs=0.05)
    assert arviz.plot_trace(data, var_names=["n_clusters", "largest_weight"]).shape == (2, 2)
    pyplot.close("all")


def test_without_arviz_the_error_names_the_extra(single, monkeypatch):
    monkeypatch.setitem(sys.modules, "arviz", None)
    with pytest.raises(ImportError, match=r"pyro-npdv\[arviz\]"):
        single.to_arviz()


def test_the_command_pools_chains_and_says_whether_they_agree(rows, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.save("rows.npy", rows)
    options = "--chains 2 --warm-up 10 --rounds 0 --visualization none --likelihood gaussian(n_inducing=12)"
    assert main(f"fit --input rows.npy --out run {options}".split()) == 0
    assert "2 chains agree" in capsys.readouterr().out
    assert json.loads((tmp_path / "run/metrics.json").read_text())["chains"]["n_clusters"] == [3, 3]
    assert "pooled from 2 chains" in (tmp_path / "run/report.html").read_text("utf-8")
    assert NPDV.load("run/model").n_chains == 2
