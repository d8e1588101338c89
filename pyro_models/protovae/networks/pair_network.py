"""The prototypical network, which sees an image before and after an intervention."""

import torch
from torch import Tensor, nn

from pyro_models.data.images.image_set import Shape
from pyro_models.protovae.networks.architecture import Architecture
from pyro_models.protovae.networks.layers import Trunk

SMOOTHING = 1e-4
"""Added under the root of a pixel's squared change, which has no gradient at 0."""


class PairNetwork(nn.Module):
    """f_gamma and h_psi, which share all but their last layer: two images to an embedding and a change."""

    def __init__(self, shape: Shape, latent_dim: int, embedding_dim: int, architecture: Architecture) -> None:
        super().__init__()
        self.trunk = Trunk(self.input_shape(shape), architecture.pair_widths, architecture)
        self.embedding = nn.Linear(architecture.hidden, embedding_dim)
        self.change = nn.Linear(architecture.hidden, latent_dim)

    @staticmethod
    def input_shape(image: Shape) -> Shape:
        channels, height, width = image
        return 2 * channels, height, width

    def forward(self, before: Tensor, after: Tensor) -> tuple[Tensor, Tensor]:
        """Images (..., C, H, W), broadcast together, to shapes (..., m) and (..., d)."""
        # Joined with the channels last in memory, which is how the convolutions read them.
        sides = torch.broadcast_tensors(before.movedim(-3, -1), after.movedim(-3, -1))
        pairs = torch.cat(sides, dim=-1).movedim(-1, -3)
        return self.heads(pairs)

    def heads(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        features = self.trunk(inputs.flatten(end_dim=-4)).unflatten(0, inputs.shape[:-3])
        return self.embedding(features), self.change(features)


class ChangeMapNetwork(PairNetwork):
    """A pair network that sees only the `change_map` of its two images."""

    @staticmethod
    def input_shape(image: Shape) -> Shape:
        return 1, *image[1:]

    def forward(self, before: Tensor, after: Tensor) -> tuple[Tensor, Tensor]:
        return self.heads(change_map(before, after))


def change_map(before: Tensor, after: Tensor) -> Tensor:
    """(..., 1, H, W): each pixel's root mean square change, which has neither colour nor direction."""
    return ((after - before).square().mean(-3, keepdim=True) + SMOOTHING).sqrt()
