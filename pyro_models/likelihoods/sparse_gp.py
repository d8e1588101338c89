"""A sparse Gaussian process from the latents to all columns of the data, in whitened form."""

from typing import Any, Self

import pyro
import pyro.distributions as dist
import torch
from gpytorch.kernels import Kernel
from linear_operator import to_dense
from torch import Tensor, nn
from torch.nn.functional import pad

from pyro_models.likelihoods.algebra import cholesky, squared_norms
from pyro_models.likelihoods.covariates import CovariateEffects
from pyro_models.likelihoods.size_factor import SizeFactor
from pyro_models.runtime.options import check_whole
from pyro_models.runtime.parts import Batch, Part, Start
from pyro_models.runtime.products import inner_products
from pyro_models.runtime.shards import Shard

BLOCK = 4096
PRIOR_POINTS = 512
"""A function from the prior is exact at this many points."""


class SparseGP(Part):
    """The base class of likelihoods: a sparse Gaussian process from the latents to every column.

    f_d(x) = phi(x)^T u_d + a residual of variance k(x, x) - |phi(x)|^2, with u_d ~ N(0, I).
    phi(x) = L^-1 k(Z, x), where L L^T = k(Z, Z) for M inducing points Z. The posterior
    q(u_d) = N(weights[:, d], root root^T) has one covariance for all columns, so a step costs
    O(N M^2 + N M D). A subclass adds the observation model: `bound` and `observations`.
    `NonGaussianLikelihood` derives the first from the second. In a fit with covariates, phi also has the
    columns of `CovariateEffects`, and U has rows for them.

    Args:
        n_inducing: The number of inducing points, M. Data with fewer rows gets one for each.
    """

    weights: Tensor
    root: Tensor
    jitter = 1e-5
    observes_features = True
    """Whether y is the centred and scaled data. If not, it is the user's own values."""

    def __init__(self, n_inducing: int = 128) -> None:
        super().__init__()
        check_whole("n_inducing", n_inducing, 1, 4096)
        self.n_inducing = n_inducing
        self.effects: CovariateEffects | None = None
        self.sizes: SizeFactor | None = None

    def for_columns(self, count: int) -> Self:
        """This likelihood, or a copy with the defaults that depend on the data's width filled in."""
        return self

    def as_real(self, values: Any) -> Any:
        """Check the user's values, and put them on a scale where Euclidean distances make sense.

        Args:
            values: An array or sparse matrix, (N, D), with NaN for missing cells. Do not write to it.

        Returns:
            A matrix of the same shape, from which the features are made.
        """
        return values

    def setup(self, start: Start) -> None:
        latents = start.latents
        shard = start.shard or Shard(len(latents))
        chosen = torch.randperm(shard.total, device=latents.device)[: self.n_inducing]
        shard.ranks.broadcast(chosen)
        self.inducing = nn.Parameter(shard.take(latents, chosen))
        self.log_signal = nn.Parameter(latents.new_zeros(()))
        self.effects = None if start.covariates is None else CovariateEffects(start.covariates, len(chosen))
        size = len(chosen) + (self.effects.size if self.effects else 0)
        self.register_buffer("weights", latents.new_zeros(size, start.y.shape[1]))
        self.register_buffer("root", torch.eye(size, dtype=latents.dtype, device=latents.device))

    @torch.no_grad()
    def calibrate(self, kernel: Kernel) -> None:
        """Scale the kernel so that a function drawn from it varies over the points as the data does."""
        covariance = to_dense(kernel(self.inducing))
        self.log_signal.copy_(-(covariance.diagonal().mean() - covariance.mean()).clamp(min=1e-3).log())

    def forward(self, kernel: Kernel, x: Tensor, batch: Batch) -> None:
        """The site "y", inside the plate: the bound on each row's log likelihood, or a sample of the row.

        In training mode it calls `update_inducing` first, as a batch norm layer updates its statistics.
        If the kernel has GPyTorch priors, each row also carries its share of their log density.

        Args:
            kernel: The GP's kernel.
            x: The batch's latents, (B, Q).
            batch: The rows. If its `y` is None, they are sampled.
        """
        phi, residual = self.basis_at(kernel, x, batch.covariates)
        if batch.y is not None:
            if self.training:
                self.update_inducing(phi.detach(), residual.detach(), batch)
            pyro.factor("y", self.bound(phi, residual, batch.y) + _log_hyperprior(kernel) / batch.total)
        else:
            mean, variance = self.function(phi, residual)
            f = pyro.sample("f", dist.Normal(mean, variance.sqrt()).to_event(1))
            if self.sizes:
                f = f + pyro.sample("log_size", self.sizes.prior())[..., None]
            pyro.sample("y", self.observations(f).to_event(1))

    def basis(self, kernel: Kernel, x: Tensor) -> tuple[Tensor, Tensor]:
        """phi(x), (B, M), and the residual variance, (B,). The M x M algebra is in float64.

        Any covariates are at their means, where their columns of phi are zero.
        """
        inner = to_dense(kernel(self.inducing.double()))
        identity = torch.eye(len(inner), dtype=inner.dtype, device=inner.device)
        factor = cholesky(inner + self.jitter * inner.diagonal().mean() * identity)
        whiten = torch.linalg.solve_triangular(factor, identity, upper=False) * (self.log_signal / 2).exp()
        phi = inner_products(to_dense(kernel(x, self.inducing.to(x))), whiten.to(x))
        prior_variance = self.log_signal.exp() * to_dense(kernel(x, diag=True))
        residual = (prior_variance - squared_norms(phi)).clamp(min=0)
        return pad(phi, (0, self.effects.size)) if self.effects else phi, residual

    def basis_at(self, kernel: Kernel, x: Tensor, covariates: Tensor | None) -> tuple[Tensor, Tensor]:
        """As `basis`, for rows with these covariates, (B, C)."""
        phi, residual = self.basis(kernel, x)
        return self._with_covariates(phi, covariates), residual

    def function(self, phi: Tensor, residual: Tensor) -> tuple[Tensor, Tensor]:
        """The posterior mean of f, (B, D), and its variance, (B, 1) or (B, D)."""
        variance = residual + squared_norms(inner_products(phi, self.root.T.to(phi)))
        return inner_products(phi, self.weights.T.to(phi)), variance[..., None]

    def posterior_function(
        self, kernel: Kernel, x: Tensor, covariates: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """f at the latents x, (B, Q), given one draw of U: its mean, (B, D), and its variance, (B, 1)."""
        phi, residual = self.basis_at(kernel, x, covariates)
        drawn = self.weights + self.root @ self.inducing_noise()
        return phi @ drawn.to(phi), residual[..., None]

    def inducing_noise(self) -> Tensor:
        """(M, D): a draw of U less its mean, in the basis `root`."""
        return torch.randn_like(self.weights)

    def prior_function(
        self, kernel: Kernel, x: Tensor, covariates: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """As `posterior_function`, for a draw from the GP's prior.

        The inducing points are the first latents, since the fitted ones lie where the data does.
        """
        latents, signal = x.double(), self.log_signal.exp()
        cross = signal * to_dense(kernel(latents[:PRIOR_POINTS], latents))
        inner = cross[:, : len(cross)]
        factor = cholesky(inner + torch.diag(self.jitter * inner.diagonal() + 1e-12))
        phi = torch.linalg.solve_triangular(factor, cross, upper=False).T
        residual = (signal * to_dense(kernel(latents, diag=True)) - squared_norms(phi)).clamp(min=0)
        if self.effects and covariates is not None:
            phi = torch.cat([phi, self.effects(phi, covariates)], 1)
        drawn = phi.new_empty(phi.shape[1], self.weights.shape[1]).normal_()
        return (phi @ drawn).to(x), residual[..., None].to(x)

    def bases(self, kernel: Kernel, x: Tensor, covariates: Tensor | None = None) -> Tensor:
        """phi(x) of any number of rows, computed a block at a time."""
        phi = torch.cat([self.basis(kernel, block)[0] for block in x.split(BLOCK)])
        return self._with_covariates(phi, covariates)

    def update_inducing(self, phi: Tensor, residual: Tensor, batch: Batch) -> None:
        """Move q(U) to or towards its optimum for a minibatch, given `basis` at the batch's latents."""

    def fit_inducing(self, kernel: Kernel, x: Tensor, data: Batch) -> None:
        """Fit q(U) to all rows, at their latents x, (N, Q)."""

    def denoised(self, kernel: Kernel, x: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        """The batch's features with any gaps filled, and their reconstruction from x.

        Both are (B, D), and are without the covariates' effect.
        """
        return batch.features, batch.features

    @property
    def feature_weights(self) -> Tensor:
        """(M, D): what reconstructs the features from phi."""
        return self.weights

    def covariate_effect(self, kernel: Kernel, x: Tensor, covariates: Tensor) -> Tensor:
        """(B, D): the posterior mean of what these covariates, (B, C), add to the features at latents x."""
        own = slice(len(self.inducing), None)
        return self.bases(kernel, x, covariates)[:, own] @ self.feature_weights[own].to(x)

    def adjusted(self, kernel: Kernel, x: Tensor, batch: Batch) -> Tensor:
        """The batch's features, less its covariates' effect at the latents x."""
        if batch.covariates is None:
            return batch.features
        return batch.features - self.covariate_effect(kernel, x, batch.covariates)

    def kl(self) -> Tensor:
        """KL(q(U), p(U))."""
        size, columns = self.weights.shape
        covariance = self.root.square().sum() - size - self.root.diagonal().square().log().sum()
        return (columns * covariance + self.weights.square().sum()) / 2

    def bound(self, phi: Tensor, residual: Tensor, y: Tensor) -> Tensor:
        """E_q log p(y_n | f(x_n)) over the observed cells, (B,), under q(U) as it is. It changes nothing."""
        raise NotImplementedError

    def observations(self, f: Tensor) -> dist.TorchDistribution:
        """p(y | f) for function values f, (..., D): a distribution with the batch shape of f."""
        raise NotImplementedError

    def _with_covariates(self, phi: Tensor, covariates: Tensor | None) -> Tensor:
        if self.effects is None or covariates is None:
            return phi
        return torch.cat([phi[:, : len(self.inducing)], self.effects(phi, covariates)], 1)


def _log_hyperprior(kernel: Kernel) -> Any:
    return sum(prior.log_prob(value(part)).sum() for _, part, prior, value, _ in kernel.named_priors())
