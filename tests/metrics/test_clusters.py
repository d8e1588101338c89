import numpy as np
import pytest

from pyro_models.metrics.clusters import error_recall, seed_agreement

CLUSTERS = [7] * 5 + [-1] * 5
LABELS = list("aaaab" + "bbbac")  # Rows 4, 8 and 9 disagree with their cluster's majority.


def test_error_recall_counts_the_disagreeing_points_among_the_least_confident():
    confidence = [0.2, 0.9, 0.91, 0.92, 0.1, 0.93, 0.94, 0.95, 0.3, 0.99]
    assert error_recall(confidence, CLUSTERS, LABELS) == pytest.approx(1 / 3)
    assert error_recall(confidence, CLUSTERS, LABELS, share=0.3) == pytest.approx(2 / 3)


def test_tied_confidence_scores_chance_whatever_the_order_of_rows():
    for step in (1, -1):
        assert error_recall(np.ones(10), CLUSTERS[::step], LABELS[::step]) == pytest.approx(0.2)


def test_pure_clusters_leave_nothing_to_capture():
    assert np.isnan(error_recall(np.arange(10), CLUSTERS, CLUSTERS))


def test_error_recall_refuses_missing_confidence():
    with pytest.raises(ValueError, match="confidence contains NaN"):
        error_recall(np.full(10, np.nan), CLUSTERS, LABELS)


def test_seed_agreement_averages_over_pairs_and_ignores_cluster_names():
    # Crossed halves of four points have an adjusted index of -1/2.
    assert seed_agreement([[0, 0, 1, 1], [5, 5, 2, 2]]) == 1
    assert seed_agreement([[0, 0, 1, 1], [5, 5, 2, 2], [0, 1, 0, 1]]) == pytest.approx((1 - 0.5 - 0.5) / 3)
    with pytest.raises(ValueError, match="at least two"):
        seed_agreement([[0, 1]])
