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
    on the principal components, and m starts at zero.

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
        self.register_buffer("projection", axes * latents.std(0) / (features @ axes).std(0).clamp(min=1e-12))
        columns, dims = axes.shape
        self.inner = nn.Parameter(axes.new_empty(columns, self.hidden).normal_(0, math.sqrt(columns) / GAIN))
        self.inner_bias = nn.Parameter(axes.new_empty(self.hidden).normal_())
        self.outer = nn.Parameter(axes.new_zeros(self.hidden, 2 * dims))
        self.outer_bias = nn.Parameter(axes.new_zeros(2 * dims))

    def forward(self, batch: Batch) -> Distribution:
        hidden = gelu(_layer(batch.features, self.inner, self.inner_bias))
        shift, raw_scale = _layer(hidden, self.outer, self.outer_bias).chunk(2, -1)
        # The sigmoid keeps q(x) no wider than the latents' own spread.
        scale = torch.sigmoid(LR_MULTIPLIER * raw_scale + math.log(START_STD)) + 1e-4
        return dist.Independent(dist.Normal(batch.features @ self.projection + shift, scale), 1)


def _layer(inputs: Tensor, weights: Tensor, bias: Tensor) -> Tensor:
    return torch.addmm(bias, inputs, weights, alpha=GAIN / len(weights))
