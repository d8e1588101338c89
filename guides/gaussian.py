"""Gaussian posteriors with free parameters for each point."""

import math

import pyro.distributions as dist
import torch
from torch import Tensor, nn
from torch.distributions import Distribution

from pyro_models.guides.base import LatentGuide
from pyro_models.runtime.parts import Batch, Start

START_STD = 0.1
LR_MULTIPLIER = 3.0
"""Logs of scales are stored divided by this, so that Adam moves them that much faster than the means."""


class GaussianGuide(LatentGuide):
    """The mean-field Gaussian guide: q(x_n) = N(mu_n, diag(sigma_n^2))."""

    def setup(self, start: Start) -> None:
        self.loc = nn.Parameter(start.latents.clone())
        self.raw_scale = nn.Parameter(torch.full_like(start.latents, math.log(START_STD) / LR_MULTIPLIER))

    def forward(self, batch: Batch) -> Distribution:
        loc, raw_scale = batch.select(self.loc), batch.select(self.raw_scale)
        return _normals(loc, raw_scale)


class BlockGuide(LatentGuide):
    """A copy of some `rows` of a `GaussianGuide`, for the batch of those rows alone."""

    def __init__(self, whole: GaussianGuide, rows: Tensor) -> None:
        super().__init__()
        self.loc, self.raw_scale = (
            nn.Parameter(t.detach().index_select(0, rows)) for t in whole.parameters()
        )

    def forward(self, batch: Batch) -> Distribution:
        return _normals(self.loc, self.raw_scale)

    @torch.no_grad()
    def store(self, whole: GaussianGuide, rows: Tensor) -> None:
        whole.loc[rows], whole.raw_scale[rows] = self.loc, self.raw_scale


def _normals(loc: Tensor, raw_scale: Tensor) -> Distribution:
    return dist.Independent(dist.Normal(loc, (LR_MULTIPLIER * raw_scale).exp()), 1)
