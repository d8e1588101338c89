from itertools import product

import numpy as np
import pytest

from pyro_models.clustering import grouping


def planted(rng):
    """Eight components: pairs within two halves."""
    pair, half = np.arange(8) // 2, np.arange(8) // 4
    links = 0.002 + 0.05 * (half[:, None] == half) + (pair[:, None] == pair)
    links = links * rng.uniform(0.8, 1.2, (8, 8))
    return (links + links.T) / (2 * links.sum())


def modularity(links, groups, threshold):
    return ((links - threshold * np.outer(links.sum(1), links.sum(1))) * np.equal.outer(groups, groups)).sum()


@pytest.mark.parametrize(("threshold", "count"), [(0.001, 1), (0.05, 2), (1.0, 4)])
def test_grouping_reaches_the_best_modularity_of_all(threshold, count):
    links = planted(np.random.default_rng(0))
    groups = grouping.group(links, threshold)
    best = max(modularity(links, (0, *rest), threshold) for rest in product(range(4), repeat=7))
    assert modularity(links, groups, threshold) == pytest.approx(best)
    assert groups.max() + 1 == count


def test_other_resolutions_nest_in_the_given_clusters():
    links, given = planted(np.random.default_rng(1)), np.array([0, 0, 0, 1, 1, 1, 1, 1])
    finer = grouping.nested(links, given, 1.0, finer=True)
    assert all(len(set(given[finer == k])) == 1 for k in set(finer))
    assert finer.max() + 1 == 5
    assert not grouping.nested(links, given, 0.001, finer=False).any()


def test_split_gain_matches_the_closed_forms():
    rng = np.random.default_rng(0)
    normal, uniform = rng.normal(size=(40_000, 1)), rng.uniform(-1, 1, (40_000, 1))

    def halved(x):
        return grouping.split_gain(x[x[:, 0] < 0], x[x[:, 0] >= 0])

    assert halved(normal) == pytest.approx(-np.log(1 - 2 / np.pi) / 2 - np.log(2), abs=0.01)
    assert halved(uniform) == pytest.approx(0, abs=0.01)
    assert grouping.split_gain(normal - 4, normal + 4) == pytest.approx(np.log(17) / 2 - np.log(2), abs=0.01)


def test_the_consensus_is_what_most_votes_agree_on():
    components = np.repeat(range(4), 3)
    votes = np.array([[0, 0, 1, 1], [5, 5, 2, 3], [0, 1, 1, 1]])[:, components]
    assert grouping.consensus(components, votes, 5).tolist() == [0, 0, 1, 1, 2]


@pytest.mark.parametrize(("across", "count"), [(0.1, 1), (0.005, 2)])
def test_the_halves_of_a_bell_join_unless_few_edges_cross_between_them(across, count):
    points = np.random.default_rng(0).normal(size=(4000, 8)) * [2, 1, 1, 1, 1, 1, 1, 1]
    links = np.array([[1 - across, across], [across, 1 - across]]) / 2
    groups = grouping.join_bells(np.arange(2), links, points, (points[:, 0] > 0).astype(int), 4000, 8)
    assert groups.max() + 1 == count
