"""Trees and point estimates, against SciPy and brute force."""

from itertools import product

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform
from sklearn.metrics import adjusted_rand_score

from pyro_models.clustering import summaries, trees


def test_equal_volumes_give_scipys_average_linkage():
    similarity = squareform(np.random.default_rng(0).random(15 * 14 // 2))
    theirs = hierarchy.linkage(squareform(1 - similarity, checks=False), "average")
    ours = trees.agglomerate(similarity, np.ones(15))
    np.testing.assert_array_equal(np.sort(ours), np.sort(theirs[:, :2]))
    for count in (1, 4, 15):
        assert adjusted_rand_score(trees.cut_into(ours, count), hierarchy.cut_tree(theirs, count)[:, 0]) == 1


def test_the_best_cut_beats_every_other():
    rng = np.random.default_rng(1)
    merges = trees.agglomerate(squareform(rng.random(21)), np.ones(7))
    under = trees.leaves_under(merges)
    scores = rng.normal(size=13) + np.minimum(under.sum(1), 3)

    def total(labels):
        return sum(scores[(under == (labels == k)).all(1)].item() for k in set(labels))

    cuts = [trees.groups(merges, np.array(whole)) for whole in product((False, True), repeat=6)]
    assert total(trees.best_cut(merges, scores)) == max(map(total, cuts))
    assert 1 < len(set(trees.best_cut(merges, scores))) < 7


def test_the_central_partition_has_the_least_binder_loss_of_all():
    draws = np.array(
        [[0, 0, 1, 1, 2]] * 4 + [[0, 0, 0, 0, 1]] * 3 + [[3, 3, 0, 1, 1]] * 2 + [[0, 1, 2, 2, 2]]
    )
    sizes = np.array([30.0, 10, 25, 5, 12])

    def loss(labels):
        return sum(sizes @ ((labels[:, None] == labels) != (draw[:, None] == draw)) @ sizes for draw in draws)

    central = summaries.central_partition(draws, sizes)
    assert loss(central) == min(loss(np.array(labels)) for labels in product(range(4), repeat=5))
    merges = summaries.cluster_tree(draws, central, sizes, np.ones((5, 5)))
    assert adjusted_rand_score(trees.cut_into(merges, 3), central) == 1
    np.testing.assert_allclose(summaries.split_probabilities(draws, merges, sizes), [0.1, 0.2, 0.7, 1.0])


def test_pairs_and_standing_are_counted_over_the_draws():
    draws = np.array([[0, 0, 1, 1], [0, 0, 0, 0], [0, 1, 2, 2], [5, 5, 7, 3]])
    held = np.array([[6.0, 4, 0, 0], [0, 0, 19, 1]])
    within = [(3 + 0.36 + 0.16) / 4, (3 + 0.95**2 + 0.05**2) / 4]
    np.testing.assert_allclose(
        summaries.pair_probabilities(draws, held), [[within[0], 0.25], [0.25, within[1]]]
    )
    np.testing.assert_allclose(summaries.standing_probabilities(draws, held), [0.5, 0.75])
