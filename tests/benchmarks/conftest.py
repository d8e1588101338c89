import numpy as np
import pytest
from sklearn.datasets import make_blobs

from benchmarks.sets import LabelledSet


@pytest.fixture
def blobs():
    X, y = make_blobs(90, centers=20 * np.eye(3, 5), random_state=0)
    return LabelledSet("blobs", X.astype(np.float32), y)
