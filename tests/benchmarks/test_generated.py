import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from benchmarks import generated
from pyro_models.metrics import knn_accuracy, trustworthiness


@pytest.mark.parametrize(
    ("shape", "classes"),
    [
        (generated.two_curves, 2),
        (generated.three_semicircles, 3),
        (generated.two_circles, 2),
        (generated.pinwheel, 5),
    ],
)
def test_the_shapes_are_apart_but_not_round(shape, classes):
    data = shape()
    assert len(set(data.y)) == classes
    assert knn_accuracy(data.X, data.y, k=1) > 0.98
    assert adjusted_rand_score(data.y, KMeans(classes, random_state=0).fit_predict(data.X)) < 0.9


def test_the_lift_keeps_neighbours_and_is_not_linear():
    points = np.random.default_rng(0).normal(500, 100, size=(300, 3))
    lifted = generated.lift(points)
    assert lifted.shape == (300, 100)
    assert trustworthiness(points, lifted) > 0.98
    variances = np.linalg.svd(lifted - lifted.mean(axis=0), compute_uv=False) ** 2
    assert variances[3:].sum() / variances.sum() > 0.05
