import numpy as np
import pytest

from pyro_models import NPDV
from pyro_models.likelihoods import GaussianLikelihood
from pyro_models.npdv import Schedule
from pyro_models.visualization import NoVisualization


@pytest.fixture(scope="session")
def quick():
    """quick(**changes) is an NPDV that fits in a fraction of a second."""
    options = {
        "max_clusters": 8,
        "likelihood": GaussianLikelihood(12),
        "visualization": NoVisualization(),
        "schedule": Schedule(warm_up=3, rounds=1, round_steps=1, round_map_steps=1),
        "device": "cpu",
    }
    return lambda **changes: NPDV(**options | changes)


@pytest.fixture(scope="session")
def blobs():
    """Generated: three groups of 20 rows in 4 columns. Row n is in group n % 3."""
    return 4 * np.eye(3, 4)[np.arange(60) % 3] + 0.4 * np.random.default_rng(0).normal(size=(60, 4))


@pytest.fixture(scope="session")
def generate():
    """generate(name, N, D) is rows for that likelihood, their true means, and their groups."""

    def rows(name, count, columns):
        rng, groups = np.random.default_rng(0), np.arange(count) % 3
        f = (2 * np.eye(3)[groups] + 0.25 * rng.normal(size=(count, 3)) - 0.7) @ rng.normal(size=(3, columns))
        if name == "bernoulli":
            means = 1 / (1 + np.exp(-1.5 * f))
            return 1.0 * (rng.random(f.shape) < means), means, groups
        means = np.exp(0.6 * f + 1)
        rates = means if name == "poisson" else means * rng.gamma(3, 1 / 3, f.shape)
        return rng.poisson(rates).astype(float), means, groups

    return rows
