import numpy as np
import pytest
from gpytorch.kernels import RBFKernel

from pyro_models import NPDV
from pyro_models.kernels import ARD
from pyro_models.likelihoods import GaussianLikelihood
from pyro_models.npdv import Schedule
from pyro_models.visualization import NoVisualization


@pytest.fixture(scope="session")
def brief():
    options = {
        "kernel": ARD(RBFKernel),
        "likelihood": GaussianLikelihood(12),
        "visualization": NoVisualization(),
        "schedule": Schedule(warm_up=10, rounds=0),
        "device": "cpu",
    }
    return lambda **changes: NPDV(**options | changes)


@pytest.fixture(scope="session")
def blobs():
    """Generated: three far groups of 30 rows. Row n is in group n % 3."""
    return 12 * np.eye(3)[np.arange(90) % 3] + np.random.default_rng(0).normal(size=(90, 3))
