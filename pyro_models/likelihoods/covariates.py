"""Nuisance variables in the GP: further basis functions, whose weights are part of U."""

import math

import torch
from torch import Tensor, nn

INTERACTION_POINTS = 32
MAX_INTERACTIONS = 256
"""With many covariates the interaction gets fewer points, so that it adds at most this many functions."""
START_SCALES = (1.0, 0.3)
LR_MULTIPLIER = 3.0
"""The scales' logs are stored divided by this, so that Adam moves them that much faster."""


class CovariateEffects(nn.Module):
    """Adds sum_j c_j c'_j (a_j^2 + b_j^2 k(x, x')) to the GP's kernel, with a and b learnt.

    So covariate j shifts every row, and shifts each region of the latent space a little differently. In the
    second term k is the Nystrom approximation on the first `points` inducing points. The Cholesky factor is
    triangular, so its basis is the first `points` columns of phi(x).

    Args:
        covariates: The design matrix, (N, C).
        n_inducing: The GP's number of inducing points, M.
    """

    def __init__(self, covariates: Tensor, n_inducing: int) -> None:
        super().__init__()
        count = covariates.shape[1]
        self.points = min(n_inducing, INTERACTION_POINTS, MAX_INTERACTIONS // count)
        self.size = count * (1 + self.points)
        raw = covariates.new_tensor([math.log(scale) / LR_MULTIPLIER for scale in START_SCALES])
        self.raw_scales = nn.Parameter(raw[:, None].repeat(1, count))

    def forward(self, phi: Tensor, covariates: Tensor) -> Tensor:
        """[a c, b c (x) phi(x)], (B, size), from phi(x), (B, M), and the rows' covariates, (B, C)."""
        main, varying = (LR_MULTIPLIER * self.raw_scales).exp().to(phi)[:, None] * covariates.to(phi)
        return torch.cat([main, (varying[..., None] * phi[:, None, : self.points]).flatten(1)], 1)
