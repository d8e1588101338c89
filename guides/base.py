"""The contract of a guide for the latents."""

from torch import Tensor, nn
from torch.distributions import Distribution

from pyro_models.guides.draws import closed_form_moments, sampled_moments
from pyro_models.runtime.parts import Batch, Part


class LatentGuide(Part):
    """The base class of variational families q(x_n). A subclass writes `setup` and `forward`."""

    def forward(self, batch: Batch) -> Distribution:
        """q(x) for the batch: reparameterised, of batch shape (B,) and event shape (Q,)."""
        raise NotImplementedError

    def moments(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The mean and variance of q(x), each (B, Q), with no gradient.

        Where the distribution has none in closed form they come from draws, which are always seeded alike.
        """
        posterior = self(batch)
        return closed_form_moments(posterior) or sampled_moments(self, batch, posterior.event_shape[0])

    def rates(self) -> dict[nn.Parameter, float]:
        """Multiples of Adam's learning rate, for the parameters that need another than the schedule's."""
        return {}

    def check_batches(self, batches: int) -> None:
        """Raise an `InputError` if the guide cannot train on this many minibatches to an epoch."""
