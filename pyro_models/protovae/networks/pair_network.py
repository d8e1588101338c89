"""The prototypical network, which sees an image before and after an intervention."""

import torch
from torch import Tensor, nn

from pyro_models.data.images.image_set import Shape
from pyro_models.protovae.networks.architecture import Architecture
from pyro_models.protovae.networks.layers import Trunk


class PairNetwork(nn.Module):
    """f_gamma and h_psi, which share all but their last layer: two images to an embedding and a change."""

    def __init__(self, shape: Shape, latent_dim: int, embedding_dim: int, architecture: Architecture) -> None:
        super().__init__()
        channels, height, width = shape
        self.trunk = Trunk((2 * channels, height, width), architecture.pair_widths, architecture)
        self.embedding = nn.Linear(architecture.hidden, embedding_dim)
        self.change = nn.Linear(architecture.hidden, latent_dim)

    def forward(self, before: Tensor, after: Tensor) -> tuple[Tensor, Tensor]:
        """Images (..., C, H, W), broadcast together, to shapes (..., m) and (..., d)."""
        # Joined with the channels last in memory, which is how the convolutions read them.
        sides = torch.broadcast_tensors(before.movedim(-3, -1), after.movedim(-3, -1))
        pairs = torch.cat(sides, dim=-1).movedim(-1, -3)
        features = self.trunk(pairs.flatten(end_dim=-4)).unflatten(0, pairs.shape[:-3])
        return self.embedding(features), self.change(features)
