import pytest
import torch
from gpytorch import kernels as k
from gpytorch.constraints import Interval
from gpytorch.priors import UniformPrior

from pyro_models.kernels.relevance import inverse_lengthscales, start_lengthscales

SPREADS = torch.tensor([4.0, 1.0, 3.0])


def started(kernel):
    start_lengthscales(kernel, SPREADS)
    return inverse_lengthscales(kernel, torch.zeros(1, 3))


@pytest.mark.parametrize(
    ("kernel", "expected"),
    [
        (k.ScaleKernel(k.RBFKernel(ard_num_dims=2, active_dims=[1, 2])), [0, 0.1**0.5, 0.9**0.5]),
        (k.ScaleKernel(k.RBFKernel(ard_num_dims=2), active_dims=[0, 2]), [0.8, 0, 0.6]),
        (k.ScaleKernel(k.RBFKernel(active_dims=[1]) + k.ConstantKernel(), active_dims=[0, 2]), [0, 0, 1]),
        (k.RBFKernel(ard_num_dims=2, active_dims=[0, 2]) + k.PolynomialKernel(2), [0.8, 1, 0.6]),
    ],
)
def test_scales_land_on_the_columns_that_the_kernel_reads(kernel, expected):
    inverse = started(kernel)
    assert inverse.tolist() == pytest.approx(expected)
    x = torch.rand(2, 3, requires_grad=True)
    (slope,) = torch.autograd.grad(kernel(x[:1], x[1:]).to_dense().sum(), x)
    assert torch.equal(slope[0] != 0, inverse != 0)


def test_the_linear_kernels_variances_are_its_scales():
    kernel, x = k.LinearKernel(ard_num_dims=3), torch.randn(5, 3)
    inverse = started(kernel)
    torch.testing.assert_close(inverse / inverse[1], SPREADS)
    torch.testing.assert_close(kernel(x).to_dense(), (x * inverse) @ (x * inverse).T)


@pytest.mark.parametrize(
    "kernel",
    [
        k.RBFKernel().initialize(lengthscale=0.3),
        k.RBFKernel(lengthscale_constraint=Interval(0.1, 1.0)),
        k.RBFKernel(lengthscale_prior=UniformPrior(0.1, 1.0)),
    ],
)
def test_a_scale_that_the_user_set_or_bounded_is_kept(kernel):
    before = kernel.lengthscale.item()
    assert started(kernel).tolist() == pytest.approx([1 / before] * 3)
