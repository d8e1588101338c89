import numpy as np
import pytest

from pyro_models import NPDV
from pyro_models.likelihoods import GaussianLikelihood
from pyro_models.npdv import Schedule
from pyro_models.visualization import NoVisualization


@pytest.fixture(scope="session")
def brief():
    options = {
        "likelihood": GaussianLikelihood(12),
        "visualization": NoVisualization(),
        "schedule": Schedule(warm_up=10, rounds=0),
        "device": "cpu",
    }
    return lambda **changes: NPDV(**options | changes)


@pytest.fixture(scope="session")
def groups():
    return np.repeat([0, 1, 2, 0], [40, 30, 20, 1])


@pytest.fixture(scope="session")
def rows(groups):
    """Generated: three far groups in three columns, and a constant one. The last row repeats the first."""
    values = 100 + 50 * np.eye(3)[groups] + 4 * np.random.default_rng(0).normal(size=(len(groups), 3))
    values[-1] = values[0]
    return np.column_stack([values, np.full(len(groups), 7.0)])


@pytest.fixture(scope="session")
def single(brief, rows):
    return brief().fit(rows)


@pytest.fixture(scope="session")
def pooled(brief, rows):
    return brief(n_chains=3).fit(rows)
