"""The contract of a prior over the latents."""

import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import Distribution

from pyro_models.runtime.parts import Part, Start


class Prior(Part):
    """The base class of priors p(x). A subclass writes `forward`, and `guide` if `forward` samples anything.

    `zero`, of shape (Q,), gives the size, device and dtype. Priors that cluster derive from `MixturePrior`;
    any other puts all points in one cluster.
    """

    zero: Tensor

    def setup(self, start: Start) -> None:
        self.register_buffer("zero", start.latents.new_zeros(start.latents.shape[1]), persistent=False)

    def forward(self) -> Distribution:
        """Sample the global variables, if any, and return the distribution of one x, of event shape (Q,)."""
        raise NotImplementedError

    def guide(self) -> None:
        """Sample the same global variables from their posterior."""


class StandardNormal(Prior):
    """The standard normal prior of the Bayesian GP-LVM and the VAE: x ~ N(0, I)."""

    def forward(self) -> Distribution:
        # A number would be copied from the host at every step, which a CUDA graph cannot do.
        return dist.Independent(dist.Normal(self.zero, torch.ones_like(self.zero)), 1)
