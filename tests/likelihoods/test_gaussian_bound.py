import pytest
import torch
from pyro import poutine
from torch.distributions import MultivariateNormal, kl_divergence

from pyro_models.kernels import NNGPReLUKernel
from pyro_models.likelihoods import BernoulliLikelihood, GaussianLikelihood
from pyro_models.runtime.parts import Start

ROWS = 20


def build(columns, n_inducing, missing=0.0):
    x, y = torch.randn(ROWS, 3, dtype=torch.float64), torch.randn(ROWS, columns, dtype=torch.float64)
    y[torch.rand(y.shape) < missing] = torch.nan
    start = Start(y.nan_to_num(), y, x, torch.ones(3), 2, 1)
    likelihood = GaussianLikelihood(n_inducing)
    likelihood.jitter = 1e-12
    likelihood.setup(start)
    return likelihood, NNGPReLUKernel(2, ard_num_dims=3).double(), x.requires_grad_(), start.batch()


def bound(likelihood, kernel, x, batch):
    trace = poutine.trace(likelihood).get_trace(kernel, x, batch)
    return trace.log_prob_sum() - likelihood.kl()


def log_marginal(covariance, noise, y):
    """Column by column, over the observed cells."""
    total = 0
    for column in y.T:
        seen = ~column.isnan()
        noisy = covariance[seen][:, seen] + noise * torch.eye(int(seen.sum()))
        total = total + MultivariateNormal(torch.zeros_like(column[seen]), noisy).log_prob(column[seen])
    return total


@pytest.mark.parametrize("columns", [4, 50])
def test_equals_the_exact_gp_when_the_inducing_points_are_the_data(columns):
    likelihood, kernel, x, batch = build(columns, ROWS)
    exact = log_marginal(kernel(x).to_dense(), likelihood.noise, batch.y)
    torch.testing.assert_close(bound(likelihood, kernel, x, batch), exact)


@pytest.mark.parametrize("columns", [4, 50])
def test_equals_the_dense_collapsed_bound_with_its_gradients(columns):
    likelihood, kernel, x, batch = build(columns, 7)
    with torch.no_grad():
        likelihood.inducing += 0.1
    z, noise = likelihood.inducing, likelihood.noise
    cross = kernel(x, z).to_dense()
    nystrom = cross @ torch.linalg.solve(kernel(z).to_dense(), cross.T)
    gap = (kernel(x, diag=True) - nystrom.diagonal()).sum()
    dense = log_marginal(nystrom, noise, batch.y) - columns * gap / (2 * noise)

    ours = bound(likelihood, kernel, x, batch)
    torch.testing.assert_close(ours, dense)
    assert ours < log_marginal(kernel(x).to_dense(), noise, batch.y)
    inputs = [x, z, likelihood.raw_noise, *kernel.parameters()]
    torch.testing.assert_close(torch.autograd.grad(ours, inputs), torch.autograd.grad(dense, inputs))


@pytest.mark.parametrize("kind", [GaussianLikelihood, BernoulliLikelihood])
def test_the_bound_leaves_the_inducing_posterior_alone_and_the_update_raises_it(kind):
    x, likelihood = torch.randn(ROWS, 3), kind(7)
    y = (x > 0).float()
    likelihood.setup(start := Start(y, y, x, torch.ones(3), 2, 1))
    basis = [part.detach() for part in likelihood.basis(NNGPReLUKernel(2), x)]
    state = {name: tensor.clone() for name, tensor in likelihood.state_dict().items()}
    before = likelihood.train().bound(*basis, y).sum() - likelihood.kl()
    torch.testing.assert_close(likelihood.state_dict(), state, rtol=0, atol=0)
    likelihood.update_inducing(*basis, start.batch())
    assert likelihood.bound(*basis, y).sum() - likelihood.kl() > before


def test_missing_cells_are_left_out():
    likelihood, kernel, x, batch = build(6, ROWS, missing=0.15)
    covariance = kernel(x).to_dense()
    ours, exact = bound(likelihood, kernel, x, batch), log_marginal(covariance, likelihood.noise, batch.y)
    # The bound falls short only by what it costs each column to share one covariance with the others.
    phi = likelihood.basis(kernel, x)[0]
    origin, shared = phi.new_zeros(ROWS), likelihood.root @ likelihood.root.T
    precisions = [torch.eye(ROWS) + phi[seen].T @ phi[seen] / likelihood.noise for seen in ~batch.y.T.isnan()]
    own = MultivariateNormal(origin, precision_matrix=torch.stack(precisions))
    torch.testing.assert_close(ours, exact - kl_divergence(MultivariateNormal(origin, shared), own).sum())

    mean = likelihood.function(*likelihood.basis(kernel, x))[0]
    for column, predicted in zip(batch.y.T, mean.T, strict=True):
        seen = ~column.isnan()
        noisy = covariance[seen][:, seen] + likelihood.noise * torch.eye(int(seen.sum()))
        expected = covariance[:, seen] @ torch.linalg.solve(noisy, column[seen])
        torch.testing.assert_close(predicted, expected, atol=1e-3, rtol=0)
