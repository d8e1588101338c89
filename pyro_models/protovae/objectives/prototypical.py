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


@dataclass(frozen=True)
class Prototypical(Objective):
    """ProtoVAE's objective, the paper's eq. 11, by default with its weights for dSprites.

    The four switches are on where we depart from its print.
    """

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

    # The rest are not in the paper, and are off at 0.
    episode_size: int = 0
    """Intervene on only this many examples of a batch, which is cheaper."""
    several: int = 0
    """Each example also has this many latents swapped at once, and the isometry term applies to that too."""
    curriculum: float = 0.0
    """The least size of an intervention at the start. It falls to 0 at the end."""
    batch_tc: float = 0.0
    """The weight of the total correlation within the batch, which needs no discriminator."""
    sparsity: float = 0.0
    """The weight of the L1 norm of what an intervention changes in the image."""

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
    def __init__(self, objective: Prototypical, sizes: Sizes) -> None:
        super().__init__()
        if objective.several > sizes.latent_dim:
            raise InputError(f"several is {objective.several}, but there are {sizes.latent_dim} latents")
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
        weights, examples = self.objective, slice(self.objective.episode_size or None)
        z, logits, dim = vae.z[examples], vae.logits[examples], vae.z.shape[1]
        intervened, labels = self._intervene(z, vae.progress)
        # All the sets go through both networks as one batch of (B, sets).
        heads = vae.run(embed_pairs, vae.model.decoder, self.pairs, logits, intervened.transpose(0, 1))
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

    def _intervene(self, z: Tensor, progress: float) -> tuple[Tensor, Tensor]:
        """The d support sets, the query set and perhaps a joint set, (sets, B, d); and the labels."""
        options, episode = self.objective, intervene(z)
        joint = [intervene_on_several(z, options.several)[None]] if options.several else []
        sets = torch.cat([episode.support, episode.query[None], *joint])
        if options.curriculum:
            sets = enlarged(z, sets, options.curriculum * (1 - progress))
        return sets, episode.labels
