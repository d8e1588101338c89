"""ProtoVAE's objective, eq. 11: -ELBO + alpha L_E + lambda (L_U + L_C) + kappa L_I."""

from dataclasses import dataclass, replace
from typing import Self

import pyro
import torch
from torch import Tensor, nn

from pyro_models.errors import InputError
from pyro_models.protovae.model import VAEPass, pixel_means
from pyro_models.protovae.networks.discriminator import Discriminator
from pyro_models.protovae.networks.pair_network import PairNetwork
from pyro_models.protovae.networks.pairing import embed_pairs
from pyro_models.protovae.objectives import losses
from pyro_models.protovae.objectives.base import Objective, Sizes
from pyro_models.protovae.objectives.baselines import total_correlation
from pyro_models.protovae.objectives.interventions import (
    MIN_BATCH,
    enlarged,
    intervene,
    intervene_on_several,
    permute_latents,
    swap_one_latent,
)
from pyro_models.runtime.options import check_whole

DEPARTURES = ("log_ratio", "permute_all", "detach_kl", "squared_distance")
"""The switches of `Prototypical` that depart from the printed equations."""


@dataclass(frozen=True)
class Prototypical(Objective):
    """ProtoVAE's objective, the paper's eq. 11, by default with its weights for dSprites.

    The four switches depart from the printed equations when true. The arguments after them are not in the
    paper, and are off at 0.

    Args:
        alpha: The weight of the adversarial loss. At 0 there is no discriminator.
        lambda_: The weight of the uniqueness and consistency losses.
        kappa: The weight of the isometry loss.
        embedding_dim: m, the dimension of the space in which pairs are compared with prototypes.
        discriminator_learning_rate: The step size of the discriminator's own Adam.
        log_ratio: Use FactorVAE's estimate of the total correlation, not eq. 10's saturating GAN loss.
        permute_all: Train the discriminator against codes with every latent permuted, not one swapped.
        detach_kl: Stop the gradient through the KL weights of eqs. 3 and 5. That gradient is what
            penalises latents that spread out to make the pairs easier, so the KL can then run away.
        squared_distance: Use the squared Euclidean distance, as prototypical networks do.
        episode_size: Intervene on only this many examples of a batch, which is cheaper.
        several: Also swap this many latents of each example at once, and apply the isometry loss to that.
        curriculum: The least size of an intervention at the start. It falls linearly to 0 at the end.
        batch_tc: The weight of beta-TCVAE's total correlation, which needs no discriminator.
        sparsity: The weight of the L1 norm of what an intervention changes in the image.
    """

    alpha: float = 10.0
    lambda_: float = 10.0
    kappa: float = 10.0
    embedding_dim: int = 3
    discriminator_learning_rate: float = 1e-4

    log_ratio: bool = False
    permute_all: bool = False
    detach_kl: bool = False
    squared_distance: bool = False

    episode_size: int = 0
    several: int = 0
    curriculum: float = 0.0
    batch_tc: float = 0.0
    sparsity: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_whole("embedding_dim", self.embedding_dim, 1, 1024)
        for name, least in (("episode_size", MIN_BATCH), ("several", 2)):
            if getattr(self, name):
                check_whole(f"{name}, unless 0,", getattr(self, name), least)

    @property
    def scheduled(self) -> bool:
        return self.curriculum > 0

    def literal(self) -> Self:
        """The same weights, with the equations as printed."""
        return replace(self, log_ratio=False, permute_all=False, detach_kl=False, squared_distance=False)

    def penalty(self, sizes: Sizes) -> nn.Module:
        return PrototypicalPenalty(self, sizes)


class PrototypicalPenalty(nn.Module):
    network = PairNetwork

    def __init__(self, objective: Prototypical, sizes: Sizes) -> None:
        super().__init__()
        if objective.several > sizes.latent_dim:
            raise InputError(f"several is {objective.several}, but there are {sizes.latent_dim} latents")
        self.objective = objective
        self.distance = losses.squared_euclidean if objective.squared_distance else losses.euclidean
        self.adversarial = losses.log_ratio if objective.log_ratio else losses.saturating
        self.pairs = self.network(sizes.image, sizes.latent_dim, objective.embedding_dim, sizes.architecture)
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
        weights, examples = self._weights(vae.progress), slice(self.objective.episode_size or None)
        z, logits, dim = vae.z[examples], vae.logits[examples], vae.z.shape[1]
        intervened, labels = self._intervene(z, vae.progress)
        # All the sets go through both networks as one batch of (B, sets).
        heads = self._embed(vae, logits, intervened.transpose(0, 1))
        embedded, change = (head.transpose(0, 1) for head in heads)
        kl = vae.latent_kl().detach() if weights.detach_kl else vae.latent_kl()
        matching = (embedded[:dim], embedded[dim], labels, kl, self.distance)

        pyro.factor("uniqueness", -weights.lambda_ * losses.uniqueness(*matching))
        pyro.factor("consistency", -weights.lambda_ * losses.consistency(*matching))
        pyro.factor("isometry", -weights.kappa * losses.isometry(change[:dim], z, intervened[:dim]))
        if self.discriminator is not None:
            odds = vae.run(self.discriminator.frozen, vae.z)
            pyro.factor("adversarial", -weights.alpha * self.adversarial(odds))

        if weights.several:
            pyro.factor("joint_isometry", -weights.kappa * losses.isometry(change[-1], z, intervened[-1]))
        if weights.batch_tc:
            pyro.factor("total_correlation", -weights.batch_tc * total_correlation(vae, "batch_tc"))
        if weights.sparsity:
            moved = losses.sparsity(pixel_means(logits), vae.decode(intervened[:dim]))
            pyro.factor("sparsity", -weights.sparsity * moved)

    def _weights(self, progress: float) -> Prototypical:
        return self.objective

    def _embed(self, vae: VAEPass, logits: Tensor, latents: Tensor) -> tuple[Tensor, Tensor]:
        return vae.run(embed_pairs, vae.model.decoder, self.pairs, logits, latents)

    def _intervene(self, z: Tensor, progress: float) -> tuple[Tensor, Tensor]:
        """The d support sets, the query set and perhaps a joint set, (sets, B, d); and the labels."""
        options, episode = self.objective, intervene(z)
        joint = [intervene_on_several(z, options.several)[None]] if options.several else []
        sets = torch.cat([episode.support, episode.query[None], *joint])
        if options.curriculum:
            sets = enlarged(z, sets, options.curriculum * (1 - progress))
        return sets, episode.labels
