"""The start from probabilistic PCA, and the dimension that ARD then finds."""

import numpy as np
import pytest
from sklearn.decomposition import PCA

from benchmarks.generated import lift, planted
from pyro_models import NPDV
from pyro_models.clustering import MeanField
from pyro_models.likelihoods import GaussianLikelihood
from pyro_models.npdv import Schedule
from pyro_models.visualization import NoVisualization

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
AT_THE_START = {"max_warm_up": 1, "learning_rate": 1e-9}


def fitted(values, likelihood=None, **schedule):
    parts = {"visualization": NoVisualization(), "clustering": MeanField(), "likelihood": likelihood}
    return NPDV(max_clusters=2, schedule=Schedule(rounds=0, **schedule), **parts).fit(values)


def test_on_linear_data_the_start_is_the_posterior_of_probabilistic_pca():
    values = lift(np.random.default_rng(0).normal(size=(400, 4)), (20,), noise=0.5)
    model, pca = fitted(values, **AT_THE_START), PCA(4).fit(values)
    assert model.n_active_dims_ == 4
    std = np.sqrt(pca.noise_variance_ / pca.explained_variance_)
    means = pca.transform(values) * np.sqrt((1 - std**2) / pca.explained_variance_)
    np.testing.assert_allclose(model.latent_std_[0, :4], std, rtol=0.02)
    np.testing.assert_allclose(abs(model.latent_mean_[:, :4]), abs(means), atol=0.02)


def test_a_noise_that_the_user_gave_is_kept():
    model = fitted(planted(60, 2, "tanh"), GaussianLikelihood(start_noise=0.7), **AT_THE_START)
    assert model.model_.likelihood.noise.item() == pytest.approx(0.7, abs=1e-3)


@pytest.mark.parametrize("dims", [3, 15])
def test_ard_finds_a_planted_dimension_that_pca_overstates(dims):
    values = planted(500, dims, "relu")
    assert PCA("mle").fit(values).n_components_ > dims + 5
    assert abs(fitted(values).n_active_dims_ - dims) <= 1
