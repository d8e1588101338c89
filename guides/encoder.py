"""An amortised posterior: one network for all rows, so that its size does not grow with the data."""

import math

import pyro.distributions as dist
import torch
from torch import Tensor, nn
from torch.distributions import Distribution
from torch.nn.functional import gelu

from pyro_models.guides.base import LatentGuide
from pyro_models.guides.gaussian import LR_MULTIPLIER, START_STD
from pyro_models.runtime.options import check_whole
from pyro_models.runtime.parts import Batch, Start

GAIN = 4.0
"""A layer multiplies by GAIN / inputs, so a step of Adam moves its outputs alike whatever its width."""


class EncoderGuide(LatentGuide):
    """An amortised Gaussian guide: one network for all rows.

    q(x_n) = N(P y_n + m(y_n), diag(s(y_n)^2)), where m and s share `hidden` units. P is the fixed projection
    on the principal components, and m starts at zero. Any covariates are further columns of y_n.

    Args:
        hidden: The width of the one hidden layer.
    """

    projection: Tensor

    def __init__(self, hidden: int = 256) -> None:
        super().__init__()
        check_whole("hidden", hidden, 1, 8192)
        self.hidden = hidden

    def setup(self, start: Start) -> None:
        features, latents = start.features, start.latents
        axes = features.T @ latents
        if (covariates := start.covariates) is not None:
            # The projected features hold the covariates' effect, which the first latents are without.
            design = torch.cat([covariates, latents], 1).double()
            slopes = torch.linalg.pinv(design.T @ design, rtol=1e-6) @ design.T @ (features @ axes).double()
            features, axes = _inputs(start), torch.cat([axes, -slopes[: covariates.shape[1]].to(axes)])
        self.register_buffer("projection", axes * latents.std(0) / (features @ axes).std(0).clamp(min=1e-12))
        columns, dims = axes.shape
        self.inner = nn.Parameter(axes.new_empty(columns, self.hidden).normal_(0, math.sqrt(columns) / GAIN))
        self.inner_bias = nn.Parameter(axes.new_empty(self.hidden).normal_())
        self.outer = nn.Parameter(axes.new_zeros(self.hidden, 2 * dims))
        self.outer_bias = nn.Parameter(axes.new_zeros(2 * dims))

    def forward(self, batch: Batch) -> Distribution:
        inputs = _inputs(batch)
        hidden = gelu(_layer(inputs, self.inner, self.inner_bias))
        shift, raw_scale = _layer(hidden, self.outer, self.outer_bias).chunk(2, -1)
        # The sigmoid keeps q(x) no wider than the latents' own spread.
        scale = torch.sigmoid(LR_MULTIPLIER * raw_scale + math.log(START_STD)) + 1e-4
        return dist.Independent(dist.Normal(inputs @ self.projection + shift, scale), 1)


def _inputs(rows: Start | Batch) -> Tensor:
    return rows.features if rows.covariates is None else torch.cat([rows.features, rows.covariates], 1)


def _layer(inputs: Tensor, weights: Tensor, bias: Tensor) -> Tensor:
    return torch.addmm(bias, inputs, weights, alpha=GAIN / len(weights))
