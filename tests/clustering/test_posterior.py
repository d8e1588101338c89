"""Whole fits of the default clustering, on generated data whose answer is known and on digits."""

import copy

import numpy as np
import pytest
import torch
from pyro import poutine
from pyro.infer import infer_discrete
from sklearn.datasets import load_digits, make_blobs
from sklearn.metrics import adjusted_rand_score

from benchmarks.posterior.known_answers import mixture, total_variation
from pyro_models import NPDV, priors
from pyro_models.clustering import NeighbourAgreement, PartitionPosterior, components
from pyro_models.data import text_dataset
from pyro_models.errors import InputError
from pyro_models.likelihoods import GaussianLikelihood
from pyro_models.npdv import Schedule
from pyro_models.npdv.inference.stages import cluster_evidence
from pyro_models.runtime.distributed import Ranks

Y, CLASSES = make_blobs(300, 10, centers=3, random_state=7)


def fit(rows, **options):
    """The defaults, but for fewer inducing points."""
    return NPDV(likelihood=GaussianLikelihood(24), device="cpu", **options).fit(rows)


def concluded(model, prior=None, clustering=None):
    """The same latents and map, with the clusters inferred again."""
    model = copy.deepcopy(model)
    program = model.model_
    for part, settings in ((program.prior, prior), (program.clustering, clustering)):
        vars(part).update(settings or {})
    torch.manual_seed(0)
    program.clustering.conclude(cluster_evidence(model.fitted_.program, Ranks()))
    return model


def mean_count(model):
    posterior = model.n_clusters_posterior()
    return posterior @ posterior.index


@pytest.fixture(scope="module")
def digits():
    return NPDV(device="cpu").fit(load_digits().data[:600])


@pytest.fixture(scope="module")
def blobs():
    return fit(Y)


@pytest.mark.parametrize(
    ("columns", "weights"), [(2, (1 / 3,) * 3), (10, (0.65, 0.25, 0.1)), (50, (1 / 3,) * 3)]
)
def test_probabilities_are_bayes_for_fitted_and_new_rows(columns, weights):
    rows, true = mixture(1100, columns, 4, weights, seed=5)
    model = fit(rows[:900])
    rounded = total_variation(true.round(), true)
    assert total_variation(model.cluster_probabilities_, true[:900]) < min(0.05, 0.75 * rounded)
    assert total_variation(model.predict_proba(rows[900:]), true[900:]) < min(0.05, rounded)
    assert model.n_clusters_posterior()[3] > 0.9
    summary = model.summary()
    assert np.sort(weights)[::-1] == pytest.approx(summary["weight"], abs=0.05)
    assert (summary["weight_high"] - summary["weight_low"]).between(0.03, 0.15).all()


def test_the_chance_of_a_second_cluster_rises_with_the_distance():
    fits = (fit(mixture(400, 2, apart, (0.5, 0.5), seed=1)[0]) for apart in (0, 3, 5))
    none, some, far = (1 - model.n_clusters_posterior().get(1, 0) for model in fits)
    assert none < 0.05 < some < 0.95 < far


def test_the_concentration_decides_how_many_clusters_there_are(digits):
    few, many = (mean_count(concluded(digits, prior={"concentration": alpha})) for alpha in (0.01, 100))
    assert few < mean_count(digits) < many
    assert many - few >= 3


def test_a_priors_own_sticks_decide_the_partition():
    """With almost no evidence, only clusters that do not touch are kept apart by the graph."""
    rows, faint = np.random.default_rng(0).random((400, 2)), PartitionPosterior(strength=1e-3)
    kinds = priors.DirichletProcess(0.05), priors.PitmanYor(5, 0.5), priors.FiniteMixture(30)
    counts = [
        mean_count(fit(rows, prior=prior, clustering=faint, schedule=Schedule(30, 0))) for prior in kinds
    ]
    assert counts[0] < 1.5 < counts[1] < counts[2]


@pytest.mark.parametrize(
    ("setting", "more"),
    [({"resolution": 3}, True), ({"cut": 0.3}, True), ({"valley": 0.01}, True), ({"strength": 0.5}, False)],
)
def test_each_setting_moves_the_number_of_clusters(digits, setting, more):
    change = mean_count(concluded(digits, clustering=setting)) - mean_count(digits)
    assert change > 1 if more else change < -1


def test_the_spread_widens_the_count_and_the_coarsening_changes_the_responsibilities(digits):
    fixed, wide = (concluded(digits, clustering={"spread": s}).n_clusters_posterior() for s in (0, 0.8))
    assert np.ptp(wide.index) > 2 * np.ptp(fixed.index)
    usual = concluded(digits).model_.clustering.logits
    for setting in ({"temperature": 1}, {"agreement": 0}, {"smoothing": 2}):
        assert not torch.allclose(concluded(digits, clustering=setting).model_.clustering.logits, usual)


def test_the_partition_is_in_the_objective(digits):
    drawn = poutine.trace(digits.guide_).get_trace()

    def log_joint(partition):
        trace = copy.copy(drawn).copy()
        trace.nodes["partition"] = {**trace.nodes["partition"], "value": partition}
        return poutine.trace(poutine.replay(digits.model_, trace)).get_trace().log_prob_sum()

    ours = drawn.nodes["partition"]["value"]
    assert log_joint(ours) > max(log_joint(0 * ours), log_joint(torch.arange(len(ours)))) + 20


def test_the_shipped_responsibilities_are_the_conditional_of_the_program(digits):
    """Up to a constant for each point, log p(z, x) + factors - log q(z) is the same for every z."""
    model, clustering, rows = digits.model_, digits.model_.clustering, digits.model_.data.rows
    z, log_q = (table.T for table in clustering.candidates(rows))
    sites = poutine.trace(clustering).get_trace(z, rows).nodes
    factors = sum(sites[name]["fn"].log_factor for name in ("agreement", "tempering"))
    terms = (
        model.prior.logits(digits.fitted_.moments.mean, clustering.variance).T.gather(0, z) + factors - log_q
    )
    assert clustering.coarsening[0] > 2
    assert (terms - terms[0])[log_q > -50].abs().max() < 1e-2


def test_draws_split_and_merge_and_the_tree_says_how_often(digits):
    draws, tree = digits.sample_partitions(512), digits.cluster_tree()
    counts = np.bincount(draws.max(1) + 1) / len(draws)
    posterior = digits.n_clusters_posterior(512)
    assert len(posterior) >= 3
    np.testing.assert_allclose(counts[posterior.index], posterior, atol=0.02)
    assert all((np.diff(np.bincount(labels)) <= 0).all() for labels in draws[:20])

    assert tree["size"][0] == 600
    assert tree["parent"].isna().tolist() == [True] + [False] * (len(tree) - 1)
    sums = tree.groupby("parent")["size"].sum()
    assert sums.tolist() == tree["size"][sums.index].tolist()
    assert tree["split_probability"].notna().sum() == len(sums)
    above = tree["cluster"].isna()
    assert above.tolist() == [node < digits.n_clusters_ - 1 for node in tree.index]
    assert tree["split_probability"][above].min() > 0.3
    assert tree["split_probability"][~above].mean() < 0.2
    tops = tree[~above & above[tree["parent"].fillna(0)].to_numpy()].sort_values("cluster")
    np.testing.assert_allclose(tops["size"], np.bincount(digits.labels_), atol=2)


def rings(rng):
    angle, ring = rng.uniform(0, 2 * np.pi, 1000), np.arange(1000) % 2
    points = np.column_stack([np.cos(angle) + ring, np.sin(angle) * (1 - ring), np.sin(angle) * ring])
    return points + 0.06 * rng.normal(size=points.shape), ring


def square(rng):
    return rng.random((400, 2)), np.zeros(400)


def small_groups(rng):
    groups = np.repeat(np.arange(5), [400, 8, 8, 8, 8])
    centres = np.vstack([np.zeros(32), 5 * rng.normal(size=(4, 32))])
    return centres[groups] + rng.normal(size=(432, 32)), groups


def many_blobs(rng):
    groups = np.arange(3000) % 150
    return 3 * rng.normal(size=(150, 12))[groups] + 0.3 * rng.normal(size=(3000, 12)), groups


@pytest.mark.parametrize("make", [rings, square, small_groups, many_blobs])
def test_clusters_of_any_shape_and_number(make):
    rows, groups = make(np.random.default_rng(0))
    model = fit(rows)
    assert model.n_clusters_ == len(set(groups))
    assert adjusted_rand_score(groups, model.labels_) > 0.99


def test_a_few_stray_texts_are_no_cluster():
    rng, words = np.random.default_rng(0), np.array([a + b + "x" for a in "bcdf" for b in "aeiouyrlmn"])
    texts = [" ".join(rng.choice(words.reshape(4, 10)[row % 4], 5, replace=False)) for row in range(240)]
    texts[:3] = ["bax", "bax bex", "nothing known"]
    features = text_dataset("strays", texts).features
    assert fit(features, schedule=Schedule(25, 1)).n_clusters_ == 4


def test_near_copies_of_a_row_share_a_cluster():
    copies = Y[0] + 0.001 * np.random.default_rng(0).normal(size=(200, 10))
    model = fit(np.vstack([Y, copies]))
    assert len(set(model.labels_[300:])) == 1
    assert model.co_clustering(np.arange(300, 500)).mean() > 0.99
    assert adjusted_rand_score(CLASSES, model.labels_[:300]) > 0.9


def test_a_row_far_from_everything_is_a_new_cluster(blobs):
    directions = np.vstack([np.eye(10), np.random.default_rng(0).normal(size=(10, 10)) / 10**0.5])
    far, usual = blobs.place(Y.mean(0) + 100 * Y.std(0) * directions), blobs.place(Y[:50] + 0.3)
    assert far.new_cluster.min() > 0.9
    assert usual.new_cluster.mean() < 0.01
    assert far.uncertainty.min() > 5 * np.median(usual.uncertainty)
    assert not blobs.place(Y[:5]).new_cluster.any()


def test_the_path_of_large_data(monkeypatch):
    """Minibatches, and components that are sought on a sample of over 10,000 rows."""
    monkeypatch.setattr(components, "SEARCH_POINTS", 4000)
    rng, groups = np.random.default_rng(3), np.arange(10_500) % 6  # In turn, as a stride would miss some.
    rows = 6 * rng.normal(size=(6, 8))[groups] + rng.normal(size=(10_500, 8))
    model = fit(rows, schedule=Schedule(warm_up=20, rounds=0))
    assert adjusted_rand_score(groups, model.labels_) > 0.99
    assert model.n_clusters_posterior()[6] > 0.9


def test_a_cap_allows_that_many_clusters_and_says_when_it_is_reached():
    with pytest.warns(UserWarning, match="cap, max_clusters=3"):
        model = fit(Y, max_clusters=3, schedule=Schedule(30, 0))
    assert adjusted_rand_score(CLASSES, model.labels_) == 1


def test_a_priors_own_parameter_is_learnt_from_the_components():
    class Learnt(priors.MixturePrior):
        def setup(self, start):
            super().setup(start)
            self.log_alpha = torch.nn.Parameter(torch.zeros(()))

        def stick_prior(self, k):
            return 1.0, self.log_alpha.exp()

    many = make_blobs(400, 10, centers=30, cluster_std=0.2, random_state=0)[0]
    few, more = (
        fit(rows, prior=Learnt(), schedule=Schedule(10, 0)).model_.prior.log_alpha for rows in (Y, many)
    )
    assert few < more - 0.5


def test_enumerating_z_in_the_model_gives_the_fits_components(digits):
    nodes = poutine.trace(digits.guide_).get_trace().nodes
    given = {
        name: nodes[name]["value"] for name in ("sticks", "precisions", "means", "resolution", "partition")
    }
    model = poutine.condition(digits.model_, given | {"x": digits.fitted_.moments.mean})
    z = (
        poutine.trace(infer_discrete(model, first_available_dim=-2, temperature=0))
        .get_trace()
        .nodes["z"]["value"]
    )
    found = z[:, None] == digits.model_.clustering.components
    assert found.any(1).all()
    assert found[:, 0].float().mean() > 0.8


def test_the_first_clustering_counts_only_its_own_clusters_and_has_no_tree():
    model = fit(mixture(600, 10, 6, (1 / 3,) * 3, seed=0)[0], clustering=NeighbourAgreement())
    assert model.n_clusters_posterior().to_dict() == {model.n_clusters_: 1}
    with pytest.raises(InputError, match="no posterior over splits"):
        model.cluster_tree()
