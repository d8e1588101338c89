"""A normalising flow for each row's posterior."""

import math
from typing import Any

import pyro.distributions as dist
import torch
from pyro.distributions import transforms
from pyro.nn import ConditionalAutoRegressiveNN, DenseNN
from torch import nn
from torch.distributions import Distribution

from pyro_models.guides.gaussian import GaussianGuide
from pyro_models.runtime.options import check_whole
from pyro_models.runtime.parts import Batch, Start

CODE_SIZE = 8
GAIN = 4.0
"""A network's weights move at GAIN / inputs of the learning rate, so that its width does not matter."""


class FlowGuide(GaussianGuide):
    """A normalising flow for each row: q(x_n) can be skewed, curved, or have several modes.

    x_n = mu_n + sigma_n * A(S(e; c_n); c_n), with e ~ N(0, I). S is a monotone spline in each latent (Durkan
    et al. 2019), and A is an inverse autoregressive flow (Kingma et al. 2016). All rows share their networks,
    and each row learns a code c_n that conditions them. Both start as the identity, so the guide starts as
    `GaussianGuide` does. Its moments come from draws.

    Args:
        layers: The number of autoregressive layers. Every second one takes the latents in reverse.
        bins: The number of pieces in each spline.
        hidden: The width of each network's hidden layer. An autoregressive one has at least 2 Q units.
    """

    def __init__(self, layers: int = 2, bins: int = 8, hidden: int = 32) -> None:
        super().__init__()
        check_whole("layers", layers, 0, 32)
        check_whole("bins", bins, 2, 64)
        check_whole("hidden", hidden, 1, 4096)
        self.layers, self.bins, self.hidden = layers, bins, hidden

    def setup(self, start: Start) -> None:
        super().setup(start)
        count, dims = start.latents.shape
        codes = start.latents.new_empty(count, CODE_SIZE).normal_(0, 0.1)
        codes[:, :dims] = start.latents[:, :CODE_SIZE]  # Nearby rows have posteriors of like shape.
        self.codes = nn.Parameter(codes)
        layers = self.layers if dims > 1 else 0
        autoregressive = [self._autoregressive(dims, reverse=bool(k % 2)) for k in range(layers)]
        self.flows = nn.ModuleList([self._spline(dims), *autoregressive]).to(start.latents)

    def forward(self, batch: Batch) -> Distribution:
        gaussian, codes = super().forward(batch), batch.select(self.codes)
        noise = dist.Normal(torch.zeros_like(gaussian.mean), 1.0).to_event(1)
        shape = [flow.condition(codes) for flow in self.flows]  # type: ignore[operator]
        place = transforms.AffineTransform(gaussian.mean, gaussian.stddev, event_dim=1, cache_size=1)
        posterior: Distribution = dist.TransformedDistribution(noise, [*shape, place])
        return posterior

    def rates(self) -> dict[nn.Parameter, float]:
        linear = [layer for layer in self.flows.modules() if isinstance(layer, nn.Linear)]
        return {p: min(1.0, GAIN / layer.in_features) for layer in linear for p in layer.parameters()}

    def _spline(self, dims: int) -> nn.Module:
        sizes = [dims * self.bins, dims * self.bins, dims * (self.bins - 1)]  # Widths, heights and slopes.
        network = _silenced(DenseNN(CODE_SIZE, [self.hidden], sizes, nn.Tanh()))
        network.layers[-1].bias.data[-sizes[-1] :] = math.log(math.e - 1)  # Its softplus is 1.
        return transforms.ConditionalSpline(network, dims, self.bins, order="quadratic")

    def _autoregressive(self, dims: int, *, reverse: bool) -> nn.Module:
        order: Any = torch.arange(dims, device="cpu").flip([0] if reverse else [])
        width = max(self.hidden, 2 * dims)
        network = ConditionalAutoRegressiveNN(dims, CODE_SIZE, [width], permutation=order)
        return transforms.ConditionalAffineAutoregressive(_silenced(network))


def _silenced(network: Any) -> Any:
    """The network, with an output of zero."""
    for parameter in network.layers[-1].parameters():
        nn.init.zeros_(parameter)
    return network
