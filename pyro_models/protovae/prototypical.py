"""ProtoVAE's objective, eq. 11: -ELBO + alpha L_E + lambda (L_U + L_C) + kappa L_I."""

from dataclasses import dataclass, replace
from typing import Self

import pyro
import torch
from torch import nn

from pyro_models.protovae import losses
from pyro_models.protovae.discriminator import Discriminator
from pyro_models.protovae.interventions import intervene, permute_latents, swap_one_latent
from pyro_models.protovae.model import VAEPass
from pyro_models.protovae.networks import PairNetwork
from pyro_models.protovae.objective import Objective, Sizes
from pyro_models.protovae.pairing import embed_pairs
from pyro_models.runtime.options import check_whole


@dataclass(frozen=True)
class Prototypical(Objective):
    """The defaults are the paper's for dSprites. The four switches are on where we depart from its print."""

    alpha: float = 10.0
    """The weight of the adversarial term. At 0 there is no discriminator."""
    lambda_: float = 10.0
    """The weight of uniqueness and consistency."""
    kappa: float = 10.0
    """The weight of isometry."""
    embedding_dim: int = 3
    discriminator_learning_rate: float = 1e-4

    log_ratio: bool = True
    """Eq. 10 as printed is a saturating GAN loss, not the total correlation that its text names."""
    permute_all: bool = True
    """Eq. 9 swaps one latent, which leaves the discriminator far less to tell apart."""
    detach_kl: bool = True
    """With a gradient, the weights in eqs. 3 and 5 act as a large, fading beta."""
    squared_distance: bool = True
    """As in prototypical networks; the plain norm is not smooth at 0."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_whole("embedding_dim", self.embedding_dim, 1, 1024)

    def literal(self) -> Self:
        """The same weights, with the equations as printed."""
        return replace(self, log_ratio=False, permute_all=False, detach_kl=False, squared_distance=False)

    def penalty(self, sizes: Sizes) -> nn.Module:
        return PrototypicalPenalty(self, sizes)


class PrototypicalPenalty(nn.Module):
    def __init__(self, objective: Prototypical, sizes: Sizes) -> None:
        super().__init__()
        self.objective = objective
        self.distance = losses.squared_euclidean if objective.squared_distance else losses.euclidean
        self.adversarial = losses.log_ratio if objective.log_ratio else losses.saturating
        self.pairs = PairNetwork(sizes.image, sizes.latent_dim, objective.embedding_dim, sizes.architecture)
        self.discriminator = None
        if objective.alpha:
            self.discriminator = Discriminator(
                sizes.latent_dim,
                sizes.architecture.discriminator_widths,
                permute_latents if objective.permute_all else swap_one_latent,
                objective.discriminator_learning_rate,
                betas=(0.9, 0.999),
            )

    def forward(self, vae: VAEPass) -> None:
        weights = self.objective
        episode = intervene(vae.z)
        # The d support sets and the query set go through both networks as one batch of (B, d + 1).
        intervened = torch.cat([episode.support, episode.query[None]]).transpose(0, 1)
        heads = vae.run(embed_pairs, vae.model.decoder, self.pairs, vae.logits, intervened)
        embedded, change = (head.transpose(0, 1) for head in heads)
        kl = vae.latent_kl().detach() if weights.detach_kl else vae.latent_kl()
        matching = (embedded[:-1], embedded[-1], episode.labels, kl, self.distance)

        pyro.factor("uniqueness", -weights.lambda_ * losses.uniqueness(*matching))
        pyro.factor("consistency", -weights.lambda_ * losses.consistency(*matching))
        pyro.factor("isometry", -weights.kappa * losses.isometry(change[:-1], vae.z, episode.support))
        if self.discriminator is not None:
            odds = vae.run(self.discriminator.frozen, vae.z)
            pyro.factor("adversarial", -weights.alpha * self.adversarial(odds))
