"""The contract of a guide for the latents."""

from torch import Tensor
from torch.distributions import Distribution

from pyro_models.runtime.parts import Batch, Part


class LatentGuide(Part):
    """The base class of variational families q(x_n). A subclass writes `setup` and `forward`."""

    def forward(self, batch: Batch) -> Distribution:
        """q(x) for the batch: reparameterised, of batch shape (B,) and event shape (Q,).

        Its `mean` and `variance` must exist: the mixture's updates are made of them.
        """
        raise NotImplementedError

    def moments(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The mean and variance of q(x), each (B, Q), with no gradient."""
        posterior = self(batch)
        return posterior.mean.detach(), posterior.variance.detach()
