"""Gaussian noise, for which the best q(U) has a closed form (Titsias 2009)."""

import math

import pyro.distributions as dist
import torch
from gpytorch.kernels import Kernel
from torch import Tensor, nn

from pyro_models.likelihoods.sparse_gp import SparseGP
from pyro_models.runtime.options import check_positive
from pyro_models.runtime.parts import Batch, Start

NOISE_FLOOR = 1e-4
FAST = 3.0
"""The noise's log is stored divided by this, so that Adam moves it that much faster."""
MISSING_SWEEPS = 10


class GaussianLikelihood(SparseGP):
    """y_nd ~ N(f_d(x_n), noise).

    In training mode each call first sets q(U) to its optimum for the batch. The sites "y" and "inducing"
    then sum to the collapsed bound, and have its gradient. In evaluation mode q(U) stays as it is.
    """

    def __init__(self, n_inducing: int = 128, start_noise: float = 0.3) -> None:
        """`start_noise` is a share of the data's variance. The noise is learned."""
        super().__init__(n_inducing)
        check_positive("start_noise", start_noise)
        self.start_noise = start_noise

    def setup(self, start: Start) -> None:
        super().setup(start)
        self.raw_noise = nn.Parameter(start.latents.new_tensor(math.log(self.start_noise) / FAST))

    @property
    def noise(self) -> Tensor:
        return NOISE_FLOOR + (FAST * self.raw_noise).exp()

    def forward(self, kernel: Kernel, x: Tensor, batch: Batch) -> None:
        self._repeats = batch.total / len(batch.rows)
        super().forward(kernel, x, batch)

    def observations(self, f: Tensor) -> dist.TorchDistribution:
        return dist.Normal(f, self.noise.sqrt())

    @torch.no_grad()
    def settle(self, kernel: Kernel, x: Tensor, data: Batch) -> None:
        assert data.y is not None
        missing = data.y.isnan()
        self.condition(self.bases(kernel, x), data.y, ~missing if missing.any() else None)

    def denoised(self, kernel: Kernel, x: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        mean = self.bases(kernel, x) @ self.weights.to(x)
        if batch.y is None or batch.y is batch.features:
            return batch.features, mean
        return torch.where(batch.y.isnan(), mean, batch.y), mean

    def bound(self, phi: Tensor, residual: Tensor, y: Tensor) -> Tensor:
        squares = torch.linalg.vector_norm(y, dim=-1).square()
        seen = ~y.isnan() if squares.isnan().any() else None
        if self.training:
            self.condition(phi.detach(), y, seen, self._repeats)
        cells = phi.new_tensor(y.shape[-1]) if seen is None else seen.sum(-1)
        error: Tensor
        if seen is None and y.shape[-1] > phi.shape[-1]:
            # Expanding |y - U^T phi|^2 keeps every (B, D) array out of the backward pass.
            weights, root = self.weights.to(phi), self.root.to(phi)
            second_moment = weights @ weights.T + cells * root @ root.T
            error = squares + (phi * (phi @ second_moment - 2 * y @ weights.T)).sum(-1) + cells * residual
        else:
            mean, variance = self.function(phi, residual)
            gaps = y - mean if seen is None else (y.nan_to_num() - mean) * seen
            error = gaps.square().sum(-1) + cells * variance[..., 0]
        return -(cells * (2 * math.pi * self.noise).log() + error / self.noise) / 2

    @torch.no_grad()
    def condition(self, phi: Tensor, y: Tensor, seen: Tensor | None, repeats: float = 1.0) -> None:
        """Set q(U) to its optimum given these rows, each of which stands for `repeats` rows."""
        gain = repeats / self.noise.double()
        rows = phi.double() if seen is None else phi.double() * seen.double().mean(1, keepdim=True).sqrt()
        identity = torch.eye(phi.shape[1], dtype=rows.dtype, device=rows.device)
        factor = torch.linalg.cholesky(identity + gain * rows.T @ rows)
        self.root = torch.linalg.solve_triangular(factor, identity, upper=False).T.to(phi)
        if seen is None:
            self.weights = torch.cholesky_solve(gain * (phi.T @ y).double(), factor).to(phi)
            return

        # Each column has normal equations of its own. Conjugate gradients solve them together,
        # preconditioned by the shared covariance.
        weights = torch.zeros_like(self.weights, dtype=torch.float64)
        gap = gain * (phi.T @ y.nan_to_num()).double()
        direction, last = torch.zeros_like(gap), torch.ones_like(gap[0])
        for _ in range(MISSING_SWEEPS):
            eased = torch.cholesky_solve(gap, factor)
            size = (gap * eased).sum(0).clamp(min=1e-30)
            direction, last = eased + size / last * direction, size
            image = direction + gain * (phi.T @ (phi @ direction.to(phi) * seen)).double()
            step = size / (direction * image).sum(0).clamp(min=1e-30)
            weights, gap = weights + step * direction, gap - step * image
        self.weights = weights.to(phi)
