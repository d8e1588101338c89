import numpy as np
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import NearestCentroid

from benchmarks import heldout


def test_wine_is_standardised_and_keeps_its_labels_through_the_shuffle():
    wine = heldout.wine()
    np.testing.assert_allclose(wine.X.std(axis=0), 1, rtol=1e-4)
    assert np.any(np.diff(wine.y) < 0)
    assert cross_val_score(NearestCentroid(), wine.X, wine.y).mean() > 0.9


def test_uneven_mnist_falls_geometrically(real_data):
    real_data("mnist")
    sizes = np.unique(heldout.uneven_mnist().y, return_counts=True)[1]
    assert sizes.sum() <= 2000
    np.testing.assert_allclose(sizes[1:] / sizes[:-1], [0.7] * 9, atol=0.02)
