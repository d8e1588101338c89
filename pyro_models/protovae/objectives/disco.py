"""DisCo (Ren et al. 2021): directions in a frozen decoder's latents, and a new encoder, by contrast.

The authors released no version for VAEs; this follows their description.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from pyro_models.protovae.model import mean_images
from pyro_models.protovae.networks.layers import Trunk
from pyro_models.protovae.objectives.base import Sizes
from pyro_models.runtime.options import check_not_negative, check_whole

SAME_DIRECTION = 0.95
"""A negative whose cosine exceeds this is probably the same change, and takes its cosine as its label."""


@dataclass(frozen=True)
class DisCo:
    """The settings of DisCo, the second stage that `ProtoVAE.fit_disco` trains.

    DisCo (Ren et al. 2021) learns directions in a frozen decoder's latent space, and a new encoder, by a
    contrastive loss. There are as many directions and encoder outputs as latents.

    Args:
        steps: The number of gradient steps.
        queries: Each step takes this many queries, as many positives, and twice as many negatives.
        max_shift: The longest shift along a direction. The shortest is a tenth of it.
        learning_rate: Adam's step size.
    """

    steps: int = 70_000
    queries: int = 32
    max_shift: float = 2.0
    learning_rate: float = 1e-4

    def __post_init__(self) -> None:
        check_whole("steps", self.steps, 1)
        check_whole("queries", self.queries, 1, 2048)
        check_not_negative("max_shift", self.max_shift)
        check_not_negative("learning_rate", self.learning_rate)


class DisCoNetworks(nn.Module):
    to_latents: Tensor
    """(d + 1, d): the affine least-squares map from this encoder's codes back to the VAE's latents."""

    def __init__(self, settings: DisCo, sizes: Sizes) -> None:
        super().__init__()
        self.settings = settings
        dim, hidden = sizes.latent_dim, sizes.architecture.hidden
        self.raw_directions = nn.Parameter(nn.init.orthogonal_(torch.empty(dim, dim)))
        trunk = Trunk(sizes.image, sizes.architecture.encoder_widths, sizes.architecture)
        self.encoder = nn.Sequential(trunk, nn.Linear(hidden, dim))
        self.register_buffer("to_latents", torch.zeros(dim + 1, dim))

    @property
    def directions(self) -> Tensor:
        """(d, d), a unit vector to a row."""
        return functional.normalize(self.raw_directions, dim=1)

    def calibrate(self, codes: Tensor, latents: Tensor) -> None:
        inputs = functional.pad(codes, (0, 1), value=1).cpu().double()
        self.to_latents.copy_(
            torch.linalg.lstsq(inputs, latents.cpu().double(), 1e-5, driver="gelsd").solution
        )

    def latents(self, codes: Tensor) -> Tensor:
        return codes @ self.to_latents[:-1] + self.to_latents[-1]

    def forward(self, decoder: nn.Module, z: Tensor) -> dict[str, Tensor]:
        """The losses at starting points `z`, four for each query."""
        count, dim = self.settings.queries, z.shape[1]
        chosen = torch.randint(dim, (1,), device=z.device)
        others = (chosen + torch.randint(1, dim, (2 * count,), device=z.device)) % dim
        directions = self.directions.index_select(0, torch.cat([chosen.expand(2 * count), others]))
        # A shift near 0 would leave the pair's difference with no direction.
        uniform = 2 * torch.rand(len(z), 1, device=z.device) - 1
        shifts = self.settings.max_shift * (0.1 + 0.9 * uniform.abs()).copysign(uniform)

        before, after = (self.encoder(mean_images(decoder, at)) for at in (z, z + shifts * directions))
        features = functional.normalize((after - before).abs(), dim=1)
        queries, positives, negatives = features.split([count, count, 2 * count])
        return {"contrast": contrast(queries, positives, negatives), "entropy": domination(queries)}


def contrast(queries: Tensor, positives: Tensor, negatives: Tensor) -> Tensor:
    """Binary cross-entropy with cosines as logits: summed over the keys, averaged over the queries."""
    same, other = queries @ positives.T, queries @ negatives.T
    soft = torch.where(other > SAME_DIRECTION, other, 0).detach()
    cosines, labels = torch.cat([same, other], 1), torch.cat([torch.ones_like(same), soft], 1)
    return functional.binary_cross_entropy_with_logits(cosines, labels, reduction="sum") / len(queries)


def domination(queries: Tensor) -> Tensor:
    """The entropy of the softmax of the mean query: low when one direction moves one output."""
    log_shares = queries.mean(0).log_softmax(0)
    return -(log_shares.exp() * log_shares).sum()
