"""The network that tells latents from their intervened copies (section 2.4)."""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor, nn

from pyro_models.protovae.networks.layers import leaky_relu
from pyro_models.protovae.objectives import losses
from pyro_models.protovae.training.acceleration import Runner


class Discriminator(nn.Module):
    """D_w. The training plan gives every discriminator in a penalty an optimiser of its own."""

    def __init__(
        self,
        latent_dim: int,
        widths: tuple[int, ...],
        other_class: Callable[[Tensor], Tensor],
        learning_rate: float,
        betas: tuple[float, float],
    ) -> None:
        super().__init__()
        self.other_class, self.learning_rate, self.betas = other_class, learning_rate, betas
        self.layers = nn.Sequential()
        for inputs, outputs in pairwise((latent_dim, *widths)):
            self.layers.extend([nn.Linear(inputs, outputs), leaky_relu()])
        self.layers.append(nn.Linear(widths[-1], 2))

    def forward(self, z: Tensor) -> Tensor:
        """The log odds that `z` (B, d) is original and not intervened."""
        logits: Tensor = self.layers(z)
        return logits[..., 0] - logits[..., 1]

    def frozen(self, z: Tensor) -> Tensor:
        """The log odds with detached weights, so that the encoder's loss does not train the discriminator."""
        weights = {name: weight.detach() for name, weight in self.named_parameters()}
        odds: Tensor = torch.func.functional_call(self, weights, (z,))
        return odds

    def loss(self, z: Tensor, run: Runner | None = None) -> Tensor:
        """Eq. 9, whose gradient does not reach the encoder."""
        z = z.detach()
        odds: Tensor = (run or Runner())(self, torch.stack([z, self.other_class(z)], dim=1))
        return losses.discrimination(*odds.unbind(1))
