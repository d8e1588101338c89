import copy

import numpy as np
import pytest

from pyro_models import NPDV
from pyro_models.likelihoods import GaussianLikelihood
from pyro_models.npdv import Schedule

SIZES = [50, 40, 30, 20, 30]


@pytest.fixture(scope="package")
def blobs():
    """Generated: five groups in 6 columns, in order. The fits leave out the last."""
    classes = np.repeat(np.arange(5), SIZES)
    return 5 * np.eye(6)[classes] + 0.4 * np.random.default_rng(0).normal(size=(len(classes), 6)), classes


@pytest.fixture(scope="package")
def small():
    options = {"likelihood": GaussianLikelihood(16), "schedule": Schedule(warm_up=20, rounds=0)}
    return lambda **changes: NPDV(device="cpu", **options | changes)


@pytest.fixture(scope="package")
def fitted(blobs, small):
    model = small().fit(blobs[0][:140])
    assert (model.labels_ == blobs[1][:140]).all()
    return model


@pytest.fixture
def model(fitted):
    return copy.deepcopy(fitted)
