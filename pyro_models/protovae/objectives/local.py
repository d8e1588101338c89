"""ProtoVAE with a pair network that sees where an image changed, and not how. It is not in the paper.

The paper's network tells apart two latents that share a hue by their colours. This one cannot, so the KL
weights of eqs. 3 and 5 charge both latents until one of them holds the whole factor.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from pyro_models.errors import InputError
from pyro_models.protovae.model import VAEPass, mean_images, pixel_means
from pyro_models.protovae.networks.pair_network import ChangeMapNetwork, change_map
from pyro_models.protovae.objectives.base import Sizes
from pyro_models.protovae.objectives.prototypical import Prototypical, PrototypicalPenalty


@dataclass(frozen=True)
class LocalPrototypical(Prototypical):
    """`Prototypical` on maps of how much each pixel changed. Its defaults are for `presets.conv`.

    Args:
        noise: The standard deviation of the noise on the maps, which drowns any faint mark by which the
            decoder could name a latent.
        relax: The share of training by which `lambda_` and `kappa` have fallen, so that small factors can
            take latents too. They begin to fall at half that share. At 0 they never fall.
        relaxed: The share of those weights that then remains.
    """

    alpha: float = 20.0
    lambda_: float = 20.0
    kappa: float = 2.0
    embedding_dim: int = 2
    discriminator_learning_rate: float = 3e-4
    log_ratio: bool = True
    permute_all: bool = True
    squared_distance: bool = True
    episode_size: int = 8

    noise: float = 0.05
    relax: float = 0.12
    relaxed: float = 0.05

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("relax", "relaxed"):
            if getattr(self, name) > 1:
                raise InputError(f"{name} is a share, from 0 to 1, not {getattr(self, name)}")
        if not self.relax and self.relaxed != LocalPrototypical.relaxed:
            raise InputError("relaxed has no effect with relax=0, since the weights then never fall")

    @property
    def scheduled(self) -> bool:
        return self.relax > 0 or super().scheduled

    def penalty(self, sizes: Sizes) -> nn.Module:
        return LocalPenalty(self, sizes)


class LocalPenalty(PrototypicalPenalty):
    network = ChangeMapNetwork
    objective: LocalPrototypical

    def _weights(self, progress: float) -> Prototypical:
        whole = self.objective
        if not whole.relax:
            return whole
        share = whole.relaxed ** min(max(2 * progress / whole.relax - 1, 0), 1)
        return replace(whole, lambda_=share * whole.lambda_, kappa=share * whole.kappa)

    def _embed(self, vae: VAEPass, logits: Tensor, latents: Tensor) -> tuple[Tensor, Tensor]:
        # Drawn here for the whole episode, so that it does not depend on the number of processes.
        noise = torch.randn(
            *latents.shape[:2], 1, *logits.shape[2:], dtype=logits.dtype, device=logits.device
        )
        return vae.run(
            _embed_maps, vae.model.decoder, self.pairs, logits, self.objective.noise * noise, latents
        )


def _embed_maps(
    decoder: nn.Module, pairs: ChangeMapNetwork, logits: Tensor, noise: Tensor, latents: Tensor
) -> tuple[Tensor, Tensor]:
    return pairs.heads(change_map(pixel_means(logits)[:, None], mean_images(decoder, latents)) + noise)
