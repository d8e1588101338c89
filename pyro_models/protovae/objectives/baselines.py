"""The baselines that reweigh the KL or its total correlation. Each factor is what it adds to the ELBO."""

import math
from dataclasses import dataclass
from typing import ClassVar

import pyro
from torch import Tensor, nn
from torch.distributions import Normal

from pyro_models.errors import InputError
from pyro_models.protovae.model import VAEPass
from pyro_models.protovae.networks.discriminator import Discriminator
from pyro_models.protovae.objectives import losses
from pyro_models.protovae.objectives.base import Objective, Sizes
from pyro_models.protovae.objectives.divergence import diagonal_normal
from pyro_models.protovae.objectives.interventions import permute_latents


@dataclass(frozen=True)
class PlainVAE(Objective):
    """The plain VAE: the ELBO alone (Kingma and Welling 2014)."""


@dataclass(frozen=True)
class BetaVAE(Objective):
    """The beta-VAE: beta KL in place of the KL (Higgins et al. 2017).

    Args:
        beta: The weight of the KL. At 1 this is the plain VAE.
    """

    beta: float = 4.0

    def factors(self, vae: VAEPass) -> None:
        pyro.factor("extra_kl", -(self.beta - 1) * vae.kl())


@dataclass(frozen=True)
class AnnealedVAE(Objective):
    """The annealed VAE: gamma |KL - C| for the KL, with C rising in the first third (Burgess et al. 2018).

    Args:
        capacity: The final value of C, in nats. C rises linearly from 0.
        gamma: The weight of the KL's distance from C.
    """

    scheduled: ClassVar[bool] = True

    capacity: float = 25.0
    gamma: float = 1000.0

    def factors(self, vae: VAEPass) -> None:
        kl, target = vae.kl(), self.capacity * min(1.0, 3 * vae.progress)
        pyro.factor("capacity", -(self.gamma * (kl - target).abs() - kl))


@dataclass(frozen=True)
class BetaTCVAE(Objective):
    """The beta-TCVAE: (beta - 1) times the total correlation within the batch (Chen et al. 2018).

    It needs a guide whose posterior is a diagonal normal.

    Args:
        beta: The total correlation's whole weight, of which the KL supplies 1.
    """

    beta: float = 6.0

    def factors(self, vae: VAEPass) -> None:
        pyro.factor("total_correlation", -(self.beta - 1) * total_correlation(vae, "BetaTCVAE"))


def total_correlation(vae: VAEPass, needed_by: str) -> Tensor:
    if (normals := diagonal_normal(vae.posterior)) is None:
        raise InputError(f"{needed_by} needs a guide whose posterior is a diagonal normal")
    return batch_total_correlation(normals, vae.z)


def batch_total_correlation(posteriors: Normal, z: Tensor) -> Tensor:
    """E log q(z) - sum_j log q(z_j), where q is the equal mixture of the batch's B posteriors."""
    log_densities: Tensor = posteriors.log_prob(z[:, None])  # (draw, posterior, latent)
    joint = log_densities.sum(-1).logsumexp(1) - math.log(len(z))
    marginals = log_densities.logsumexp(1) - math.log(len(z))
    return (joint - marginals.sum(-1)).mean()


@dataclass(frozen=True)
class FactorVAE(Objective):
    """FactorVAE: gamma times the total correlation, estimated by a discriminator (Kim and Mnih 2018).

    Args:
        gamma: The weight of the total correlation.
        discriminator_learning_rate: The step size of the discriminator's own Adam.
    """

    gamma: float = 20.0
    discriminator_learning_rate: float = 1e-4

    def penalty(self, sizes: Sizes) -> nn.Module:
        return FactorPenalty(self, sizes)


class FactorPenalty(nn.Module):
    def __init__(self, objective: FactorVAE, sizes: Sizes) -> None:
        super().__init__()
        self.gamma = objective.gamma
        widths, rate = sizes.architecture.discriminator_widths, objective.discriminator_learning_rate
        self.discriminator = Discriminator(sizes.latent_dim, widths, permute_latents, rate, betas=(0.5, 0.9))

    def forward(self, vae: VAEPass) -> None:
        odds = vae.run(self.discriminator.frozen, vae.z)
        pyro.factor("total_correlation", -self.gamma * losses.log_ratio(odds))
