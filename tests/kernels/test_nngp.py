import math
import unittest

import pytest
import torch
from gpytorch.test.base_kernel_test_case import BaseKernelTestCase

from pyro_models.errors import InputError
from pyro_models.kernels import NNGPReLUKernel


class TestGPyTorchContract(unittest.TestCase, BaseKernelTestCase):
    def create_kernel_no_ard(self, **kwargs):
        return NNGPReLUKernel(**kwargs)

    def create_kernel_ard(self, num_dims, **kwargs):
        return NNGPReLUKernel(ard_num_dims=num_dims, **kwargs)


def kernel_with_scales(depth):
    kernel = NNGPReLUKernel(depth, weight_variance=1.7, bias_variance=0.3, ard_num_dims=3).double()
    kernel.lengthscale = torch.tensor([0.5, 1.0, 3.0])
    return kernel


@pytest.mark.parametrize("depth", [0, 1, 3, 6])
def test_equals_the_covariance_of_wide_random_networks(depth):
    x = torch.randn(5, 3)
    width, networks = 512, 60
    estimates = []
    for _ in range(networks):
        inputs = x / torch.tensor([0.5, 1.0, 3.0])
        for _ in range(depth + 1):
            weights = math.sqrt(1.7 / inputs.shape[1]) * torch.randn(inputs.shape[1], width)
            outputs = inputs @ weights + math.sqrt(0.3) * torch.randn(width)
            inputs = outputs.relu()
        estimates.append(outputs @ outputs.T / width)
    estimates = torch.stack(estimates).double()
    error = estimates.std(0) / math.sqrt(networks)

    exact, deeper = (kernel_with_scales(d)(x.double()).to_dense() for d in (depth, depth + 2))
    assert ((exact - estimates.mean(0)).abs() < 4 * error).all()
    assert ((deeper - estimates.mean(0)).abs() > 4 * error).any()


def test_diagonal_and_batches_agree_with_the_full_matrix():
    kernel, (x, other) = kernel_with_scales(4), torch.randn(2, 2, 6, 3, dtype=torch.float64)
    full = kernel(x, other).to_dense()
    torch.testing.assert_close(kernel(x, other, diag=True), full.diagonal(dim1=1, dim2=2))
    torch.testing.assert_close(kernel(x, diag=True), kernel(x).to_dense().diagonal(dim1=1, dim2=2))
    torch.testing.assert_close(full[1], kernel(x[1], other[1]).to_dense())


@pytest.mark.parametrize("multiples", [(1, 1), (1, 2), (1, -1), (0, 1), (0, 0)])
def test_gradient_matches_finite_differences_at_parallel_inputs(multiples):
    kernel, x = kernel_with_scales(6), torch.tensor([[0.3, -1.2, 0.8]], dtype=torch.float64)
    pair = [(multiple * x).requires_grad_() for multiple in multiples]
    assert torch.autograd.gradcheck(lambda a, b: kernel(a, b).to_dense(), pair, atol=1e-4)


def test_gradient_of_every_hyperparameter_matches_finite_differences():
    kernel, x = kernel_with_scales(3), torch.randn(4, 3, dtype=torch.float64)
    # gradcheck nudges its inputs in place, so the kernel sees the change.
    assert torch.autograd.gradcheck(lambda *_: kernel(x).to_dense(), list(kernel.parameters()))


def test_gradient_is_finite_in_float32_with_almost_no_bias():
    x = torch.tensor([[1.0, 2.0], [1.0, 2.0], [2.0, 4.0], [-1.0, -2.0], [0.0, 0.0]], requires_grad=True)
    kernel = NNGPReLUKernel(bias_variance=1e-8)
    kernel(x).to_dense().sum().backward()
    assert all(value.grad.isfinite().all() and value.grad.any() for value in (x, *kernel.parameters()))


@pytest.mark.parametrize("depth", [-1, 1.5])
def test_a_depth_that_counts_no_layers_is_refused(depth):
    with pytest.raises(InputError, match="depth"):
        NNGPReLUKernel(depth=depth)
