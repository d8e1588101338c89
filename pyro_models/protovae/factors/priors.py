"""Priors for ProtoVAE that expect factors to be circular or to take a few values."""

import math
from typing import Any, ClassVar

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import Distribution, constraints

from pyro_models.errors import InputError
from pyro_models.priors import Prior
from pyro_models.runtime.options import check_positive, check_whole
from pyro_models.runtime.parts import Start


class CoordinatePrior(Prior):
    """A prior whose sites get ProtoVAE's mean-field guide, and which relearns them after a rotation."""

    def guide(self) -> None:
        raise InputError(f"{type(self).__name__} is a prior for ProtoVAE, and has no guide for NPDV")


class CircularLatents(CoordinatePrior):
    """Latents 0 and 1, 2 and 3 and so on are each a uniform angle on a circle, plus Gaussian noise.

    Each pair has unit variance. The circle's share of it is inferred (site "ring_shares"), and at 0 the
    pair is standard normal. An odd last latent is standard normal.
    """

    def setup(self, start: Start) -> None:
        if start.latents.shape[1] < 2:
            raise InputError("CircularLatents needs at least two latents")
        super().setup(start)

    def forward(self) -> Distribution:
        ones = self.zero.new_ones(len(self.zero) // 2)
        return NoisyCircles(pyro.sample("ring_shares", dist.Beta(ones, ones).to_event(1)), len(self.zero))


class LatentMixtures(CoordinatePrior):
    """A Dirichlet-process mixture of normals on each latent, so that a latent can take a few values.

    Args:
        concentration: Each process's alpha; larger values expect more components.
        truncation: The most components that a latent can have.
    """

    def __init__(self, concentration: float = 1.0, truncation: int = 10) -> None:
        super().__init__()
        check_positive("concentration", concentration)
        check_whole("truncation", truncation, 2, 1000)
        self.concentration, self.truncation = concentration, truncation

    def forward(self) -> Distribution:
        ones = self.zero.new_ones(len(self.zero), self.truncation)
        sticks = pyro.sample("sticks", dist.Beta(ones[:, 1:], self.concentration * ones[:, 1:]).to_event(2))
        means = pyro.sample("means", dist.Normal(0 * ones, ones).to_event(2))
        scales = pyro.sample("scales", dist.LogNormal(-0.7 * ones, 0.7 * ones).to_event(2))
        left = torch.cat([0 * ones[:, :1], (-sticks).log1p().cumsum(1)], dim=1)
        weights = dist.Categorical(logits=left + torch.cat([sticks.log(), 0 * ones[:, :1]], dim=1))
        return dist.Independent(dist.MixtureSameFamily(weights, dist.Normal(means, scales)), 1)


class NoisyCircles(dist.TorchDistribution):
    """Pairs sqrt(2 s) (cos a, sin a) + N(0, (1 - s) I) for shares s, with the angles a integrated out."""

    arg_constraints: ClassVar[dict[str, Any]] = {}
    support = constraints.real_vector

    def __init__(self, shares: Tensor, dim: int) -> None:
        self.radii, self.noise = (2 * shares).sqrt(), 1 - shares
        super().__init__(event_shape=torch.Size([dim]), validate_args=False)

    def log_prob(self, value: Tensor) -> Tensor:
        paired = 2 * len(self.radii)
        r = (value[..., :paired].unflatten(-1, (-1, 2)).square().sum(-1) + 1e-12).sqrt()
        rice = torch.special.i0e(r * self.radii / self.noise).log() - (r - self.radii) ** 2 / (2 * self.noise)
        odd = -(value[..., paired:].square() + math.log(2 * math.pi)) / 2
        total: Tensor = (rice - (2 * math.pi * self.noise).log()).sum(-1) + odd.sum(-1)
        return total

    def sample(self, sample_shape: Any = ()) -> Tensor:
        z = torch.randn((*sample_shape, *self.event_shape), dtype=self.radii.dtype, device=self.radii.device)
        pairs = z[..., : 2 * len(self.radii)].unflatten(-1, (-1, 2))
        around = 2 * math.pi * torch.rand_like(pairs[..., 0])
        centres = self.radii[:, None] * torch.stack([around.cos(), around.sin()], -1)
        pairs.copy_(centres + self.noise.sqrt()[:, None] * pairs)
        return z
