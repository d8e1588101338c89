"""Gaussian posteriors whose latent dimensions are correlated within each point.

Both store the correlating part relative to the mean-field scales, so that Adam's steps suit narrow and wide
posteriors alike. Its entries all jitter under Adam, which widens q(x), so they move more slowly as Q grows.
"""

import pyro.distributions as dist
import torch
from torch import Tensor, nn
from torch.distributions import Distribution

from pyro_models.errors import InputError
from pyro_models.guides.gaussian import LR_MULTIPLIER, GaussianGuide
from pyro_models.runtime.options import check_whole
from pyro_models.runtime.parts import Batch, Start

MAX_NUMBERS = 2**27
"""With their gradients and Adam's two moments, these take 2 GiB."""


class LowRankGuide(GaussianGuide):
    """A Gaussian guide with a diagonal plus low-rank covariance for each row.

    q(x_n) = N(mu_n, S_n (I + F_n F_n^T) S_n), with S_n diagonal.

    Args:
        rank: The number of columns of F_n. More than the Q latent dimensions counts as Q.
    """

    def __init__(self, rank: int = 2) -> None:
        super().__init__()
        check_whole("rank", rank, 1)
        self.rank = rank

    def setup(self, start: Start) -> None:
        super().setup(start)
        factor = _per_point(start, min(self.rank, start.latents.shape[1]))
        self.factor = nn.Parameter(factor.normal_(0, 0.1))  # Zero is a saddle point.

    def forward(self, batch: Batch) -> Distribution:
        diagonal = super().forward(batch)
        relative = self.factor.index_select(0, batch.rows) * LR_MULTIPLIER / self.factor.shape[1] ** 0.5
        factor = diagonal.stddev[..., None] * relative
        return dist.LowRankMultivariateNormal(diagonal.mean, factor, diagonal.variance)


class FullCovarianceGuide(GaussianGuide):
    """A Gaussian guide with a full covariance for each row.

    q(x_n) = N(mu_n, S_n L_n L_n^T S_n), with S_n diagonal and L_n unit lower triangular.

    N Q^2 may be at most 2^27.
    """

    def setup(self, start: Start) -> None:
        super().setup(start)
        self.lower = nn.Parameter(_per_point(start, start.latents.shape[1]))

    def forward(self, batch: Batch) -> Distribution:
        diagonal, dims = super().forward(batch), self.lower.shape[1]
        lower = self.lower.index_select(0, batch.rows).tril(-1) * LR_MULTIPLIER / dims
        unit = lower + torch.eye(dims, dtype=lower.dtype, device=lower.device)
        return dist.MultivariateNormal(diagonal.mean, scale_tril=diagonal.stddev[..., None] * unit)


def _per_point(start: Start, columns: int) -> Tensor:
    count, dims = start.latents.shape
    if count * dims * columns > MAX_NUMBERS:
        raise InputError(
            f"a {dims} x {columns} covariance factor for each of {count:,} rows exceeds {MAX_NUMBERS:,} "
            "numbers; use a low-rank guide of smaller rank, or fewer latent dimensions"
        )
    return start.latents.new_zeros(count, dims, columns)
