"""The closed forms and the quick draws, against draws from the Pyro guide itself."""

import copy

import numpy as np
import pytest
import torch
from pyro import poutine
from scipy import stats
from sklearn.exceptions import NotFittedError

from pyro_models import NPDV
from pyro_models.clustering import MeanField
from pyro_models.data.numeric_sets import load_digits
from pyro_models.errors import InputError
from pyro_models.npdv.inference.schedule import Schedule
from pyro_models.priors import StandardNormal

DRAWS = 1500
TOLERANCE = 4.5 * 0.5 / np.sqrt(DRAWS)
QUICK = {"schedule": Schedule(warm_up=30, rounds=1), "device": "cpu", "max_clusters": 12}
OUTLIER, COPY = 5, 120


@pytest.fixture(scope="module")
def rows():
    """Three blobs in a plane of 12 dimensions, with one row off the plane and a copy of row 0."""
    rng = np.random.default_rng(0)
    plane = rng.normal(size=(120, 2)) + np.array([[0, 0], [12, 0], [0, 12]])[np.arange(120) % 3]
    values = plane @ rng.normal(size=(2, 12)) + 0.1 * rng.normal(size=(120, 12))
    values[OUTLIER] += 6 * rng.normal(size=12)
    return np.vstack([values, values[:1]])


@pytest.fixture(scope="module")
def model(rows):
    return NPDV(latent_dim=2, **QUICK).fit(rows)


@pytest.fixture(scope="module")
def unsure(model):
    """The fit with a q(z) that is far from certain, and two partitions that are about as likely."""
    model = copy.deepcopy(model)
    clustering = model.model_.clustering
    noise = torch.randn(clustering.logits.shape, generator=torch.Generator().manual_seed(0))
    clustering.logits = (2 * noise).masked_fill(clustering.logits == -60, -60).log_softmax(1)
    clustering.draws[:] = clustering.cluster_of
    clustering.draws[:12, :, clustering.cluster_of == 1] = 0
    return model


def guide_draws(model, *sites):
    torch.manual_seed(0)
    traces = [poutine.trace(model.guide_).get_trace() for _ in range(DRAWS)]
    return [np.array([trace.nodes[site]["value"].numpy() for trace in traces]) for site in sites]


def numbered_as_fitted(model, partitions):
    """Each drawn cluster takes the number of the fitted one that holds most of its components' points."""
    sizes = model.model_.prior.counts.numpy()[: partitions.shape[1]]
    fitted = model.fitted_.named_partitions().membership.argmax(1)
    return np.array([[np.bincount(fitted, sizes * (c == k)).argmax() for k in c] for c in partitions])


@pytest.fixture(scope="module")
def sites(unsure):
    """The partitions are taken in turn, since their sampling error would be shared by all the rows."""
    (z,) = guide_draws(unsure, "z")
    partitions = unsure.model_.clustering.partitions()[np.arange(DRAWS) * 256 // DRAWS]
    return partitions, z[:, unsure.fitted_.point_of]


@pytest.fixture(scope="module")
def drawn(unsure, sites):
    """(DRAWS, rows): clusters."""
    return np.take_along_axis(numbered_as_fitted(unsure, sites[0]), sites[1], 1)


def test_the_guide_draws_the_partitions_of_the_chain_at_its_resolution(unsure):
    resolutions, partitions = guide_draws(unsure, "resolution", "partition")
    merged = ~(partitions == 1).any(1)
    np.testing.assert_array_equal(merged, stats.norm.cdf(np.log(resolutions) / 0.25) < 12 / 32)
    assert merged.mean() == pytest.approx(12 / 32, abs=TOLERANCE)


def test_draws_have_the_guides_marginals_and_repeat_with_their_seed(unsure, drawn):
    ours = unsure.sample_assignments(DRAWS, random_state=1)
    for k in range(len(unsure.summary())):
        np.testing.assert_allclose((ours == k).mean(0), (drawn == k).mean(0), atol=1.5 * TOLERANCE)
    assert (ours[:, 0] == ours[:, COPY]).all()
    assert (ours[:3] == unsure.sample_assignments(3, random_state=1)).all()
    assert (ours[:3] != unsure.sample_assignments(3, random_state=2)).any()


def test_sharing_a_cluster_is_as_likely_as_in_the_guides_draws(unsure, sites):
    chosen, drawn = [0, 1, 2, 3, 4, COPY], np.take_along_axis(*sites, 1)
    together = (drawn[:, chosen, None] == drawn[:, None, chosen]).mean(0)
    assert 0.05 < np.median(together) < 0.9
    ours = unsure.sample_partitions(DRAWS)
    np.testing.assert_allclose(
        (ours[:, chosen, None] == ours[:, None, chosen]).mean(0), together, atol=1.5 * TOLERANCE
    )
    np.testing.assert_allclose(unsure.co_clustering(chosen), together, atol=TOLERANCE)
    for group in ([7], [0, COPY], [1, 2], [0, 3, COPY], [4, 6, 8]):
        expected = (drawn[:, group] == drawn[:, group[:1]]).all(1).mean()
        assert unsure.same_cluster_probability(group) == pytest.approx(expected, abs=TOLERANCE)
    mask = np.isin(np.arange(121), [1, 2])
    assert unsure.same_cluster_probability(mask) == unsure.same_cluster_probability([1, 2])


def test_the_tables_agree_with_the_guides_draws(unsure, drawn):
    table, summary = unsure.assignments(), unsure.summary()
    shares = np.stack([(drawn == k).mean(0) for k in summary.index], 1)
    for cluster, probability in (("cluster", "probability"), ("second_cluster", "second_probability")):
        np.testing.assert_allclose(
            table[probability], shares[table.index, table[cluster].astype(int)], atol=TOLERANCE
        )
    assert (table["cluster"] != table["second_cluster"]).all()
    np.testing.assert_allclose(table["entropy"], stats.entropy(shares, axis=1), atol=0.1)
    for k, cluster in summary.iterrows():
        members = shares[table["cluster"] == k]
        assert cluster["size"] == len(members)
        assert cluster["mean_probability"] == pytest.approx(members[:, k].mean(), abs=0.01)
        assert cluster["confusion"] == pytest.approx(np.delete(members.mean(0), k).max(), abs=0.01)
        assert cluster["confusion"] == pytest.approx(
            members[:, int(cluster["confused_with"])].mean(), abs=0.01
        )


def test_credible_intervals_are_those_of_the_guides_sticks(model):
    sticks, partitions = guide_draws(model, "sticks", "partition")
    sticks = np.pad(sticks, ((0, 0), (0, 1)), constant_values=1)
    left = np.cumprod(np.pad(1 - sticks[:, :-1], ((0, 0), (1, 0)), constant_values=1), axis=1)
    members = np.eye(model.n_clusters_)[numbered_as_fitted(model, partitions)]
    weights, summary = ((sticks * left)[:, : members.shape[1], None] * members).sum(1), model.summary()
    np.testing.assert_allclose(summary["weight"], weights.mean(0), atol=0.005)
    ends = np.quantile(weights, [0.025, 0.975], axis=0).T
    np.testing.assert_allclose(summary[["weight_low", "weight_high"]], ends, atol=0.012)
    assert (summary["size"] / 121).between(summary["weight_low"], summary["weight_high"]).all()


def test_the_number_of_clusters_counts_groups_that_are_seldom_filled(rows):
    model = NPDV(latent_dim=2, clustering=MeanField(), **QUICK).fit(rows)
    clustering = model.model_.clustering
    clustering.cluster_of = torch.tensor([0] * 7 + [1, 2, 2, 3, 4])
    chances = torch.tensor([1.0] * 7 + [0.02, 0.02, 0.02, 0.1, 1e-20]).repeat(120, 1)
    chances[3, 7] = 5
    clustering.logits = chances.log().log_softmax(1)
    counts = np.array([len(set(draw)) for draw in clustering.cluster_of.numpy()[guide_draws(model, "z")[0]]])
    posterior = model.n_clusters_posterior(4 * DRAWS)
    assert posterior.index.tolist() == [1, 2, 3, 4]
    np.testing.assert_allclose(posterior, np.bincount(counts)[1:] / DRAWS, atol=TOLERANCE)


def test_other_resolutions_change_every_answer(model):
    finer = model.probabilities_at(16)
    assert finer.shape[1] > model.n_clusters_
    assert model.summary(16)["size"].tolist() == np.bincount(finer.argmax(1)).tolist()
    assert model.assignments(16)["cluster"].tolist() == finer.argmax(1).tolist()
    assert model.sample_assignments(2, 16).max() == finer.shape[1] - 1
    blobs = [model.labels_ == k for k in range(model.n_clusters_)]
    blob = max(blobs, key=lambda members: len(set(finer.argmax(1)[members])))
    assert model.same_cluster_probability(blob, 16) < 0.1 < 0.9 < model.same_cluster_probability(blob)


def test_neighbours_are_near_in_the_data_and_never_copies(model, rows):
    near = model.neighbours(3)
    distances = np.linalg.norm(rows[:, None] - rows, axis=2)
    ranks = np.take_along_axis(distances.argsort(1).argsort(1), near, 1)
    assert np.median(ranks) <= 5
    assert ranks[:, 0].mean() < ranks[:, 2].mean()
    assert np.take_along_axis(distances, near, 1).min() > 0


def test_outlier_scores_find_the_planted_row_and_follow_the_full_bound(model):
    assert model.outlier_scores().argmax() == OUTLIER
    # The blobs' other rows are all equally usual, so ranks are compared on real data.
    digits = load_digits(limit=250).features
    model = NPDV(latent_dim=10, **QUICK).fit(digits)
    assert stats.spearmanr(model.outlier_scores(), -model.score_samples(digits)).statistic > 0.9


def test_a_prior_that_is_no_mixture_and_rows_with_gaps(rows):
    rows = rows.copy()
    rows[1], rows[2, :6] = np.nan, np.nan
    with pytest.warns(UserWarning, match="only missing cells"):
        model = NPDV(latent_dim=2, prior=StandardNormal(), **QUICK).fit(rows)
    assert model.summary()[["size", "weight_low", "weight_high"]].to_numpy().tolist() == [[120, 1, 1]]
    assert model.assignments()["second_cluster"].isna().all()
    assert model.n_clusters_posterior().to_dict() == {1: 1}
    assert np.flatnonzero(np.isnan(scores := model.outlier_scores())).tolist() == [1]
    assert np.nanargmax(scores) == OUTLIER


@pytest.mark.parametrize(
    ("method", "argument", "message"),
    [
        ("same_cluster_probability", [0, 121], "no row 121"),
        ("same_cluster_probability", [-1], "no row -1"),
        ("same_cluster_probability", [], "one or more row numbers"),
        ("co_clustering", [0.5], "one or more row numbers"),
        ("co_clustering", [0] * 20_000, "too many"),
        ("sample_assignments", 0, "n_draws"),
        ("sample_partitions", 10**7, "n_draws"),
        ("summary", 0, "resolution"),
        ("neighbours", 500, "count"),
    ],
)
def test_mistakes_are_named(model, method, argument, message):
    with pytest.raises(InputError, match=message):
        getattr(model, method)(argument)
    with pytest.raises(NotFittedError):
        getattr(NPDV(), method)(argument)
