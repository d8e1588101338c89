"""Grouped priors, against enumeration of a few points' clusters and against planted weights."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
import torch
from pyro import poutine
from pyro.infer import Predictive
from scipy.special import softmax
from scipy.stats import beta, dirichlet_multinomial, multinomial

from pyro_models import NPDV
from pyro_models.clustering import MeanField, NeighbourAgreement
from pyro_models.clustering.side.group_weights import fit_group_weights, sample_group_weights
from pyro_models.errors import InputError
from pyro_models.npdv import Schedule, Start
from pyro_models.priors import DirichletProcess, GroupedPrior, HierarchicalDirichletProcess, NormalWishart

GROUPS, SIZE, ALPHA = 40, 25, 1.5
SITES = np.array(["north", "south"])[(np.arange(90) % 3 == 0).astype(int)]


class Stated(GroupedPrior):
    """Each of two groups has its own Dirichlet prior on the two largest clusters."""

    def __init__(self, first=(0.6, 1.5), second=(3.0, 0.4)):
        super().__init__()
        self.first, self.second = first, second

    def stick_prior(self, k):
        return 1.0, 1.0

    def group_prior(self, shared):
        stated = shared.new_tensor([self.first, self.second])
        return torch.nn.functional.pad(stated, (0, len(shared) - 2), value=1e-6)


@pytest.fixture(scope="module")
def few():
    """Six points in each of two groups, q(z) under the pooled weights, and every way to assign a group."""
    groups, latents, prior = torch.arange(12) // 6, torch.zeros(12, 2), Stated()
    memberships = torch.stack([torch.arange(12), groups])
    prior.setup(Start(latents, latents, latents, latents[0], 2, 3, groups=groups, memberships=memberships))
    prior.counts = prior.counts.new_tensor([9, 3, 0])
    chances = torch.tensor([0.95, 0.9, 0.7, 0.6, 0.3, 0.1], dtype=torch.float64).repeat(2)
    components, logits = torch.arange(2).expand(12, 2), torch.stack([chances, 1 - chances], 1).log()
    tilts = fit_group_weights(prior, torch.arange(3), components, logits)

    ways, likelihood = np.array(list(product((0, 1), repeat=6))), (logits - prior.log_weights()[:2]).numpy()
    counts, exact = np.column_stack([6 - ways.sum(1), ways.sum(1)]), []
    for alpha in (prior.first, prior.second):
        in_order = dirichlet_multinomial(alpha, 6).logpmf(counts) - multinomial(6, [0.5, 0.5]).logpmf(counts)
        exact.append((softmax(in_order + likelihood[np.arange(6), ways].sum(1)), alpha + counts))
    return prior, components, logits, tilts, ways, exact


def test_assignments_are_near_those_of_enumeration(few):
    """CVB0 is approximate, most of all in a small group. Its error here is 0.063."""
    _, _, logits, tilts, ways, exact = few
    expected = np.concatenate([chances @ ways for chances, _ in exact])
    np.testing.assert_allclose((logits + tilts).softmax(1)[:, 1], expected, atol=0.07)
    assert abs(logits.exp()[:, 1].numpy() - expected).max() > 0.3


def test_weights_agree_with_enumeration(few):
    prior, components, logits, _, _, exact = few
    partitions, rng = np.tile([0, 1], (6000, 1)), np.random.default_rng(0)
    draws = sample_group_weights(prior, slice(0, 2), components, logits, partitions, 2, rng)
    levels = np.array([0.025, 0.25, 0.5, 0.75, 0.975])
    for group, (chances, posteriors) in enumerate(exact):
        quantiles = np.quantile(draws[:, group, 1], levels)
        below = beta.cdf(quantiles[:, None], posteriors[:, 1], posteriors[:, 0]) @ chances
        assert (abs(below - levels) < 8 * np.sqrt(levels * (1 - levels) / len(draws))).all()


@pytest.fixture(scope="module")
def planted():
    """Generated: three overlapping Gaussians, whose weights in each group are Dirichlet(ALPHA / 3)."""
    rng = np.random.default_rng(0)
    weights = rng.dirichlet(np.full(3, ALPHA / 3), GROUPS)
    classes = np.concatenate([rng.choice(3, SIZE, p=own) for own in weights])
    centres = 2.3 * np.array([[0, 1], [0.866, -0.5], [-0.866, -0.5]])
    return centres[classes] + rng.normal(size=(len(classes), 2)), classes, weights


@pytest.fixture(scope="module")
def fitted(brief, planted):
    return brief().fit(planted[0], groups=np.arange(GROUPS).repeat(SIZE))


def classes_of(model, classes):
    return pd.crosstab(model.labels_, classes).to_numpy().argmax(1)


def test_intervals_cover_the_planted_weights(fitted, planted):
    table = fitted.group_weights()
    truth = planted[2][table["group"], classes_of(fitted, planted[1])[table["cluster"]]]
    assert fitted.n_clusters_ == 3
    assert 0.88 <= np.mean((table["weight_low"] <= truth) & (truth <= table["weight_high"])) < 1
    assert (table["weight_high"] - table["weight_low"]).mean() < 0.3
    assert table.groupby("group")["size"].sum().eq(SIZE).all()


def test_a_cluster_that_may_merge_into_another_may_have_no_weight(fitted):
    absent = (fitted.sample_weights(256) == 0).mean(0)
    assert absent.max() > 0.025, "the planted clusters must overlap enough"
    given, varied = (
        fitted.group_weights(256, vary_clusters=vary).query(f"cluster == {absent.argmax()}")["weight_low"]
        for vary in (False, True)
    )
    assert varied.max() == 0 < given.median()


def test_groups_settle_doubtful_rows_and_shuffled_groups_do_not(brief, fitted, planted):
    rows, classes, _ = planted
    at_random = np.random.default_rng(1).permutation(len(rows)) % GROUPS
    shuffled = brief().fit(rows, groups=at_random)
    told, misled = (np.mean(classes_of(m, classes)[m.labels_] != classes) for m in (fitted, shuffled))
    assert told < 0.8 * misled
    assert fitted.model_.prior.alpha == pytest.approx(ALPHA, rel=0.4)
    assert shuffled.model_.prior.alpha > 20


def test_the_model_gives_each_row_its_own_groups_weights(fitted):
    guide = poutine.trace(fitted.guide_).get_trace()
    trace = poutine.trace(poutine.replay(fitted.model_, trace=guide)).get_trace()
    atoms = torch.nn.functional.one_hot(fitted.model_.prior.cluster_of).float()
    weights = trace.nodes["group_weights"]["value"].repeat_interleave(SIZE, 0)
    np.testing.assert_allclose(trace.nodes["z"]["fn"].probs @ atoms, weights, atol=1e-4)
    assert (trace.log_prob_sum() - guide.log_prob_sum()).isfinite()


def test_predictive_draws_with_and_without_the_guide(fitted):
    for guide in (fitted.guide_, None):
        drawn = Predictive(fitted.model_, guide=guide, num_samples=2)()
        assert np.isfinite(fitted.to_rows(drawn["y"])).all()


@pytest.mark.parametrize(
    "options",
    [
        {"n_chains": 2},
        {
            "clustering": MeanField(),
            "max_clusters": 6,
            "schedule": Schedule(warm_up=10, rounds=6, round_steps=1),
        },
        {"prior": HierarchicalDirichletProcess(components=NormalWishart())},
    ],
    ids=["chains", "mean-field", "full-covariances"],
)
def test_weights_are_found_and_saved(options, brief, blobs, tmp_path):
    model = brief(**options)
    table = model.fit(blobs, groups=SITES).group_weights(300)
    weights = table.pivot(index="group", columns="cluster", values="weight")[model.labels_[:3]]
    np.testing.assert_allclose(weights, [[0, 0.5, 0.5], [1, 0, 0]], atol=0.06)
    model.save(tmp_path)
    pd.testing.assert_frame_equal(NPDV.load(tmp_path).group_weights(300), table)


def test_a_large_group_concentration_makes_the_groups_alike(brief, blobs):
    model = brief(prior=HierarchicalDirichletProcess(group_concentration=1e5)).fit(blobs, groups=SITES)
    assert np.ptp(model.group_weights(200)["weight"].to_numpy().reshape(2, -1), axis=0).max() < 0.01


def test_a_prior_of_ones_own_reads_the_groups(brief, blobs):
    model = brief(prior=Stated((1e4, 1.0), (1.0, 1e4))).fit(blobs, groups=SITES)
    table = model.group_weights(50)
    likeliest = table.loc[table.groupby("group")["weight"].idxmax()]
    assert likeliest["cluster"].nunique() == 2
    assert likeliest["weight"].min() > 0.98


def test_a_copy_counts_in_each_of_its_groups_and_a_row_may_have_none(brief, blobs):
    groups = [*SITES[:-1], None, *["copies"] * 30]
    model = brief().fit(np.vstack([blobs, blobs[1::3]]), groups=groups)
    table = model.group_weights(200).set_index(["group", "cluster"])
    assert table["size"].sum() == len(groups) - 1
    assert table.loc[("copies", model.labels_[1]), "weight"] > 0.9


@pytest.mark.parametrize(
    ("options", "groups", "reason"),
    [
        ({"prior": DirichletProcess()}, SITES, "does not read groups"),
        ({"clustering": NeighbourAgreement()}, SITES, "does not read groups"),
        ({"prior": HierarchicalDirichletProcess()}, None, "needs each row's group"),
        ({"prior": Stated((1.0, -1.0))}, SITES, "must return a positive tensor"),
        ({}, SITES[1:], "89 values, for 90 rows"),
        ({}, np.zeros(90), "at least 2 distinct"),
        ({}, np.arange(90), "an identifier"),
        ({}, np.zeros((90, 2)), "one column"),
        ({}, "site", "a value for each row"),
    ],
)
def test_refusals(options, groups, reason, brief, blobs):
    with pytest.raises(InputError, match=reason):
        brief(**options).fit(blobs, groups=groups)
