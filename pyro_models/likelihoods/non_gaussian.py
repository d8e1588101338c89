"""Observation models with no closed form for q(U), which takes Newton steps instead."""

import numpy as np
import torch
from gpytorch.kernels import Kernel
from torch import Tensor

from pyro_models.errors import InputError
from pyro_models.likelihoods.algebra import conjugate_gradients
from pyro_models.likelihoods.sparse_gp import SparseGP
from pyro_models.runtime.parts import Batch, Start

MAX_CELLS = 2**27
NODES = 12
CONJUGATE_STEPS = 3
LONGEST_STEP = 2.0
"""The most that one step changes f in any cell. The quadratic approximation fails beyond it."""
FULL_BATCH_STEPS = 8
FEATURE_NOISE = 0.3


class NonGaussianLikelihood(SparseGP):
    """The base class of other observation models. A subclass need only write `observations`.

    y_nd ~ observations(f_d(x_n)), where y holds the user's own values, neither centred nor scaled.
    q(u_d) = N(weights[:, d], root diag(variances[:, d]) root^T), where `root` holds the eigenvectors of
    Phi^T Phi. So a rare word is less certain than a common one, and a step still costs O(N M^2 + N M D).
    In training mode each call first moves q(U) towards its optimum for the batch.

    Columns that were constant in the fit are left out of a new row's score.

    Args:
        n_inducing: The number of inducing points, M. Data with fewer rows gets one for each.
    """

    variances: Tensor
    readout: Tensor
    stand_in: Tensor
    observes_features = False

    def expected_log_prob(self, y: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
        """E log p(y | f) for f ~ N(mean, variance), or a lower bound.

        The default uses Gauss-Hermite quadrature.

        Args:
            y: The observations, with no NaN, (B, D).
            mean: The mean of f, (B, D).
            variance: Its variance, (B, D).

        Returns:
            A value for each cell, (B, D).
        """
        nodes, weights = np.polynomial.hermite_e.hermegauss(NODES)
        std, total = variance.clamp(min=1e-8).sqrt(), torch.zeros_like(mean)
        for node, weight in zip(nodes.tolist(), (weights / weights.sum()).tolist(), strict=True):
            total = total + weight * self.observations(mean + node * std).log_prob(y)
        return total

    def setup(self, start: Start) -> None:
        if start.y.numel() > MAX_CELLS:
            raise InputError(
                f"{type(self).__name__} takes up to {MAX_CELLS:,} cells, and the data has "
                f"{len(start.y):,} rows of {start.y.shape[1]:,} varying columns; "
                "drop rare columns, or use the Gaussian likelihood"
            )
        super().setup(start)
        self.register_buffer("variances", torch.full_like(self.weights, 1 / len(start.y)))
        self.register_buffer("readout", self.weights.new_zeros(len(self.weights), start.features.shape[1]))
        self.register_buffer("stand_in", start.y.nan_to_num(-torch.inf).amax(0))

    def function(self, phi: Tensor, residual: Tensor) -> tuple[Tensor, Tensor]:
        variance = (phi @ self.root.to(phi)).square() @ self.variances.to(phi)
        return phi @ self.weights.to(phi), variance + residual[..., None]

    def inducing_noise(self) -> Tensor:
        return self.variances.sqrt() * super().inducing_noise()

    def kl(self) -> Tensor:
        return (self.variances - 1 - self.variances.log() + self.weights.square()).sum() / 2

    def bound(self, phi: Tensor, residual: Tensor, y: Tensor) -> Tensor:
        return self._cells(y, *self.function(phi, residual)).sum(-1)

    @torch.no_grad()
    def update_inducing(self, phi: Tensor, residual: Tensor, batch: Batch) -> None:
        """A damped natural-gradient step on q(U), with these rows standing for all."""
        assert batch.y is not None
        scale = batch.total / len(batch.y)
        slope, curvature = (scale * d for d in self._derivatives(phi, residual, batch.y))
        self.root = torch.linalg.eigh(phi.double().T @ phi.double())[1].to(phi)
        rotated = phi @ self.root
        precisions = 1 + rotated.square().T @ curvature
        self.variances = 2 / (precisions + 1 / self.variances)

        # Each column has a Hessian of its own, I + Phi^T diag(curvature) Phi, whose diagonal in the
        # rotated basis is `precisions`. That preconditions conjugate gradients on all columns together.
        move = conjugate_gradients(
            lambda v: v + rotated.T @ (rotated @ v).mul_(curvature),
            lambda v: v / precisions,
            rotated.T @ slope - self.root.T @ self.weights,
            CONJUGATE_STEPS,
        )
        longest = (rotated @ move).abs_().amax(0)
        self.weights = self.weights + self.root @ move * (LONGEST_STEP / longest).clamp(max=1)

    @torch.no_grad()
    def fit_inducing(self, kernel: Kernel, x: Tensor, data: Batch) -> None:
        """Also regresses the features on phi, for `denoised`: f itself is on the link's scale."""
        assert data.y is not None
        phi, residual = self.basis_at(kernel, x, data.covariates)
        for _ in range(FULL_BATCH_STEPS):
            self.update_inducing(phi, residual, data)
        gram = phi.double().T @ phi.double()
        gram.diagonal().add_(FEATURE_NOISE)
        filled = data.features
        for _ in range(FULL_BATCH_STEPS if data.y.isnan().any() else 1):
            self.readout = torch.linalg.solve(gram, (phi.T @ filled).double()).to(phi)
            filled = _filled(data, data.features, phi @ self.readout)

    def denoised(self, kernel: Kernel, x: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        reconstruction = self.bases(kernel, x) @ self.readout.to(x)
        return _filled(batch, self.adjusted(kernel, x, batch), reconstruction), reconstruction

    @property
    def feature_weights(self) -> Tensor:
        return self.readout

    def _cells(self, y: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
        if not (missing := y.isnan()).any():
            return self.expected_log_prob(y, mean, variance)
        # A value from the support keeps NaN out of the gradients.
        complete = torch.where(missing, self.stand_in, y)
        return self.expected_log_prob(complete, mean, variance).masked_fill(missing, 0)

    def _derivatives(self, phi: Tensor, residual: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        """E[l'(f)] and -E[l''(f)] for l = log p(y | f). The second is -2 dE[l] / d variance (Price 1958)."""
        moments = [moment.requires_grad_() for moment in self.function(phi, residual)]
        with torch.enable_grad():
            slope, by_variance = torch.autograd.grad(self._cells(y, *moments).sum(), moments)
        return slope, (-2 * by_variance).clamp(min=0)


def _filled(batch: Batch, features: Tensor, reconstruction: Tensor) -> Tensor:
    """Features that are principal components of the columns have no gaps."""
    if batch.y is None or batch.y.shape != features.shape:
        return features
    return torch.where(batch.y.isnan(), reconstruction, features)
