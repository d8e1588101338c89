"""A Gaussian guide in which neighbouring points move together."""

import math

import pyro.distributions as dist
import torch
from torch import Tensor, nn
from torch.distributions import Distribution

from pyro_models.guides.base import LatentGuide
from pyro_models.guides.gaussian import LR_MULTIPLIER
from pyro_models.runtime.options import check_positive
from pyro_models.runtime.parts import Batch, Start

KNOTS = 256
START_STD = 0.03
GAIN = 3.0
"""A step of Adam moves the field this much faster, and a point's own offset this much slower."""


class SmoothGuide(LatentGuide):
    """The mean-field Gaussian guide, with means that can bend a whole curve in a few steps.

        q(x_n) = N(s_n + u(s_n) + o_n, diag(sigma_n^2))

    s_n is the point's start, o_n its own offset, and u a smooth field. The family is `GaussianGuide`'s. But
    where the noise is low, the GP holds each point beside its neighbours, and steps on o_n alone barely move.

    Args:
        width: The distance over which u varies, as a share of the points' distance from their centre.
    """

    start: Tensor
    metric: Tensor
    knots: Tensor

    def __init__(self, width: float = 0.35) -> None:
        super().__init__()
        check_positive("width", width)
        self.width = width

    def setup(self, start: Start) -> None:
        latents = start.latents
        self.register_buffer("start", latents.clone())
        self.register_buffer("metric", start.spreads / (self.width * start.spreads.norm()))
        self.register_buffer("knots", latents[torch.randperm(len(latents), device=latents.device)[:KNOTS]])
        self.field = nn.Parameter(torch.zeros_like(self.knots))
        self.offset = nn.Parameter(torch.zeros_like(latents))
        self.raw_scale = nn.Parameter(torch.full_like(latents, math.log(START_STD) / LR_MULTIPLIER))

    def forward(self, batch: Batch) -> Distribution:
        start, knots = self.start[batch.rows], self.knots * self.metric
        shares = ((start * self.metric) @ knots.T - knots.square().sum(1) / 2).softmax(1)
        loc = start + GAIN * shares @ self.field + batch.select(self.offset) / GAIN
        return dist.Independent(dist.Normal(loc, (LR_MULTIPLIER * batch.select(self.raw_scale)).exp()), 1)
