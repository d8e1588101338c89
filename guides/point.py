"""No posterior uncertainty: the latents' most probable values."""

import pyro.distributions as dist
from torch import nn
from torch.distributions import Distribution

from pyro_models.guides.base import LatentGuide
from pyro_models.runtime.parts import Batch, Start


class PointGuide(LatentGuide):
    """A point estimate of each row's latent: q(x_n) = delta(mu_n).

    With no entropy, the history's "elbo" is a log joint density, not a bound.
    """

    def setup(self, start: Start) -> None:
        self.loc = nn.Parameter(start.latents.clone())

    def forward(self, batch: Batch) -> Distribution:
        return dist.Delta(batch.select(self.loc), event_dim=1)
