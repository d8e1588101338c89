"""GPyTorch's kernels in a fit and in a saved model."""

import numpy as np
import pytest
import torch
from gpytorch import kernels as k
from gpytorch.constraints import Interval
from gpytorch.priors import NormalPrior

from pyro_models import NPDV
from pyro_models.errors import InputError
from pyro_models.kernels import NNGPReLUKernel
from pyro_models.npdv import Schedule

BY_NAME = {
    "sum": lambda: k.ScaleKernel(k.RBFKernel(ard_num_dims=3)) + k.LinearKernel(),
    "product": lambda: k.MaternKernel(1.5, active_dims=[0, 1]) * k.RQKernel(active_dims=[2]),
    "nested": lambda: k.ScaleKernel(NNGPReLUKernel(2, ard_num_dims=3) + k.PeriodicKernel() * k.RBFKernel()),
    "selected": lambda: k.ScaleKernel(k.RBFKernel(ard_num_dims=2), active_dims=[1, 2]),
    "polynomials": lambda: k.PolynomialKernel(2) + k.PiecewisePolynomialKernel(1),
}
PASSED_AGAIN = {
    "spectral": lambda: k.ScaleKernel(k.SpectralMixtureKernel(2, ard_num_dims=3)),
    "with a prior": lambda: k.RBFKernel(lengthscale_prior=NormalPrior(1.0, 1.0)),
}


@pytest.mark.parametrize("name", BY_NAME | PASSED_AGAIN)
def test_a_kernel_trains_and_loads(name, quick, blobs, tmp_path):
    build = (BY_NAME | PASSED_AGAIN)[name]
    model = quick(kernel=build(), latent_dim=3, schedule=Schedule(warm_up=10, rounds=0)).fit(blobs)
    assert model.history_["y"][-1] > model.history_["y"][0]
    model.save(tmp_path)
    own = {"kernel": build()} if name in PASSED_AGAIN else {}
    if own:
        with pytest.raises(InputError, match="kernel of your own"):
            NPDV.load(tmp_path, "cpu")
    new = blobs[:2] + 0.1
    assert np.allclose(NPDV.load(tmp_path, "cpu", **own).score_samples(new), model.score_samples(new))


def test_a_constraint_that_the_description_omits_is_noticed_on_loading(quick, blobs, tmp_path):
    kernel = k.RBFKernel(lengthscale_constraint=Interval(0.1, 1.5))
    model = quick(kernel=kernel).fit(blobs)
    model.save(tmp_path)
    with pytest.raises(InputError, match="not the one that was fitted"):
        NPDV.load(tmp_path, "cpu")
    assert (
        NPDV.load(tmp_path, "cpu", kernel=kernel).model_.kernel.lengthscale == model.model_.kernel.lengthscale
    )


def test_a_hyperparameter_prior_counts_once_in_the_objective(quick, blobs):
    prior = NormalPrior(3.0, 0.1)
    kernels = k.RBFKernel(), k.RBFKernel(lengthscale_prior=prior)
    for kernel in kernels:
        kernel.lengthscale = 2.0
    schedule = Schedule(warm_up=1, rounds=0, batch_size=20)
    without, added = (
        quick(kernel=kernel, schedule=schedule).fit(blobs).history_["elbo"][0] for kernel in kernels
    )
    assert added - without == pytest.approx(prior.log_prob(torch.tensor(2.0)).item(), abs=0.01)
