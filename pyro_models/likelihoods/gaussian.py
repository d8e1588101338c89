"""Gaussian noise, for which the best q(U) has a closed form (Titsias 2009)."""

import math

import pyro.distributions as dist
import torch
from gpytorch.kernels import Kernel
from torch import Tensor, nn

from pyro_models.likelihoods.algebra import cholesky, conjugate_gradients, quadratic, squared_norms
from pyro_models.likelihoods.sparse_gp import BLOCK, SparseGP
from pyro_models.runtime.options import check_positive
from pyro_models.runtime.parts import Batch, Start
from pyro_models.runtime.products import inner_products
from pyro_models.runtime.shards import row_blocks

NOISE_FLOOR = 1e-4
START_NOISE = 0.3
LR_MULTIPLIER = 3.0
"""The noise's log is stored divided by this, so that Adam moves it that much faster."""
MISSING_SWEEPS = 10


class GaussianLikelihood(SparseGP):
    """Real observations: y_nd ~ N(f_d(x_n), noise).

    In training mode each call first sets q(U) to its optimum for the batch. The sites "y" and "inducing"
    then sum to the collapsed bound, and have its gradient. In evaluation mode q(U) stays as it is.

    Args:
        n_inducing: The number of inducing points, M. Data with fewer rows gets one for each.
        start_noise: The initial noise variance, as a share of the data's variance. It is learned.
    """

    def __init__(self, n_inducing: int = 128, start_noise: float = START_NOISE) -> None:
        super().__init__(n_inducing)
        check_positive("start_noise", start_noise)
        self.start_noise = start_noise

    def setup(self, start: Start) -> None:
        super().setup(start)
        self.raw_noise = nn.Parameter(start.latents.new_tensor(math.log(self.start_noise) / LR_MULTIPLIER))
        self._has_gaps = start.batch().ranks.any(bool(start.y.sum().isnan()))[0]

    @property
    def noise(self) -> Tensor:
        return NOISE_FLOOR + (LR_MULTIPLIER * self.raw_noise).exp()

    @torch.no_grad()
    def set_noise(self, variance: Tensor) -> None:
        self.raw_noise.copy_((variance - NOISE_FLOOR).clamp(min=NOISE_FLOOR).log() / LR_MULTIPLIER)

    def observations(self, f: Tensor) -> dist.TorchDistribution:
        return dist.Normal(f, self.noise.sqrt())

    def update_inducing(self, phi: Tensor, residual: Tensor, batch: Batch) -> None:
        self.weights, self.root = self._optimal_inducing(phi, batch)

    @torch.no_grad()
    def fit_inducing(self, kernel: Kernel, x: Tensor, data: Batch) -> None:
        if self._has_gaps:
            self.weights, self.root = self._optimal_inducing(self.bases(kernel, x, data.covariates), data)
            return
        gram = products = x.new_zeros((), dtype=torch.float64)
        for rows in row_blocks(len(x), BLOCK):
            block = data.take(rows)
            phi = self.basis_at(kernel, x[rows], block.covariates)[0]
            assert block.y is not None
            gram, products = gram + _gram(phi), products + (phi.T @ block.y).double()
        gain, root, products = self._posterior(gram, products, data)
        self.weights, self.root = (root @ (gain * root.T @ products)).to(x), root.to(x)

    def denoised(self, kernel: Kernel, x: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        mean = inner_products(self.bases(kernel, x), self.weights.T.to(x))
        if batch.y is None or batch.y is batch.features:
            return self.adjusted(kernel, x, batch), mean
        return torch.where(batch.y.isnan(), mean, self.adjusted(kernel, x, batch)), mean

    def bound(self, phi: Tensor, residual: Tensor, y: Tensor) -> Tensor:
        squares = squared_norms(y)
        has_gaps = self._has_gaps if self.training else squares.isnan().any()
        seen = ~y.isnan() if has_gaps else None
        cells = y.shape[-1] if seen is None else seen.sum(-1)
        error: Tensor
        if seen is None and y.shape[-1] > phi.shape[-1] and not y.requires_grad:
            # Expanding |y - U^T phi|^2 keeps every (B, D) array out of the backward pass.
            weights, root = self.weights.to(phi), self.root.to(phi)
            second_moment = weights @ weights.T + cells * root @ root.T
            error = squares + quadratic(phi, second_moment, y, weights) + cells * residual
        else:
            mean, variance = self.function(phi, residual)
            gaps = y - mean if seen is None else (y.nan_to_num() - mean) * seen
            error = gaps.square().sum(-1) + cells * variance[..., 0]
        return -(cells * (2 * math.pi * self.noise).log() + error / self.noise) / 2

    @torch.no_grad()
    def _optimal_inducing(self, phi: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        """`weights` and `root` of the optimal q(U), with all ranks' rows scaled up to `batch.total`."""
        assert batch.y is not None
        y, ranks, seen = batch.y, batch.ranks, ~batch.y.isnan() if self._has_gaps else None
        weighted = phi if seen is None else phi * seen.to(phi).mean(1, keepdim=True).sqrt()
        products = (phi.T @ (y if seen is None else y.nan_to_num())).double()
        gain, root, products = self._posterior(_gram(weighted), products, batch)
        if seen is None:
            return (root @ (gain * root.T @ products)).to(phi), root.to(phi)

        # Each column has normal equations of its own. The shared covariance preconditions them all.
        weights = conjugate_gradients(
            lambda v: v + gain * ranks.sum(phi.T @ (phi @ v.to(phi) * seen))[0].double(),
            lambda v: root @ (root.T @ v),
            gain * products,
            MISSING_SWEEPS,
        )
        return weights.to(phi), root.to(phi)

    def _posterior(self, gram: Tensor, products: Tensor, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """From this rank's Phi^T Phi and Phi^T y: a row's precision, `root`, and all ranks' Phi^T y."""
        gram, products, count = batch.ranks.sum(gram, products, gram.new_full((), len(batch.rows)))
        gain = batch.total / count / self.noise.double()
        identity = torch.eye(len(gram), dtype=gram.dtype, device=gram.device)
        factor = cholesky(identity + gain * gram)
        return gain, torch.linalg.solve_triangular(factor, identity, upper=False).T, products


def _gram(phi: Tensor) -> Tensor:
    return torch.stack([rows.T @ rows for rows in map(Tensor.double, phi.split(BLOCK))]).sum(0)
