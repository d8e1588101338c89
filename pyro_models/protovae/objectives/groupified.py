"""Groupified FactorVAE (Yang et al. 2021): shifts of the latents should act as a product of cyclic groups."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import pyro
import torch
from torch import Tensor, nn

from pyro_models.protovae.model import VAEPass
from pyro_models.protovae.objectives.base import Sizes
from pyro_models.protovae.objectives.baselines import FactorPenalty, FactorVAE

RADIUS, PERIOD = 30.0, 10.0


@dataclass(frozen=True)
class GroupifiedFactorVAE(FactorVAE):
    """FactorVAE with latents on circles, where shifts must act as a group (Yang et al. 2021).

    Args:
        gamma: The weight of the total correlation.
        discriminator_learning_rate: The step size of the discriminator's own Adam.
        weight: The weight of the commutation, inversion and re-encoding losses.
        warm_up: The share of training before those losses start.
        active_kl: Only latents whose KL exceeds this many nats are shifted.
    """

    scheduled: ClassVar[bool] = True

    weight: float = 1.0
    warm_up: float = 0.1
    active_kl: float = 1.0

    def penalty(self, sizes: Sizes) -> nn.Module:
        return GroupPenalty(self, sizes)

    def decoder(self, build: Callable[[int], nn.Module], latent_dim: int) -> nn.Module:
        decoder = build(2 * latent_dim)
        with torch.no_grad():
            next(decoder.parameters()).div_(RADIUS)
        return nn.Sequential(OnCircles(), decoder)


def on_circles(z: Tensor) -> Tensor:
    """e(z) = 30 [sin(2 pi z / 10), cos(2 pi z / 10)]: (..., d) to (..., 2d)."""
    angle = z * (2 * math.pi / PERIOD)
    return RADIUS * torch.cat([angle.sin(), angle.cos()], dim=-1)


class OnCircles(nn.Module):
    def forward(self, z: Tensor) -> Tensor:
        return on_circles(z)


class GroupLosses(NamedTuple):
    commutation: Tensor
    """Two actions give the same code in either order."""
    inversion: Tensor
    """A shift and its inverse return to the start."""
    reencoding: Tensor
    """A shifted code is what its image encodes to."""


def group_losses(z: Tensor, shifts: Tensor, reencode: Callable[[Tensor], Tensor]) -> GroupLosses:
    """An action adds a row of `shifts` (k, d), or its negative, to `z` (B, d), decodes and encodes."""
    count = len(shifts)
    signed = torch.cat([shifts, -shifts])[:, None]
    once = reencode(z + signed)  # (2k, B, d), shared by all three terms
    commutation = z.new_zeros(())
    if count > 1:
        i, j = torch.triu_indices(count, count, offset=1, device=z.device)
        commutation = _error(reencode(once[i] + signed[j]), reencode(once[j] + signed[i]))
    return GroupLosses(commutation, _error(reencode(once - signed), z), _error(once, z + signed))


def _error(a: Tensor, b: Tensor) -> Tensor:
    return (on_circles(a) - on_circles(b)).square().sum(-1).mean()


class GroupPenalty(FactorPenalty):
    def __init__(self, objective: GroupifiedFactorVAE, sizes: Sizes) -> None:
        super().__init__(objective, sizes)
        self.objective = objective

    def forward(self, vae: VAEPass) -> None:
        super().forward(vae)

        def reencode(z: Tensor) -> Tensor:
            return vae.model.encode(vae.decode(z.flatten(end_dim=-2))).mean.reshape(z.shape)

        z = vae.posterior.mean
        shifts = torch.eye(z.shape[1], device=z.device)[vae.latent_kl() > self.objective.active_kl]
        acting = vae.progress >= self.objective.warm_up and len(shifts) > 0
        terms = group_losses(z, shifts, reencode) if acting else GroupLosses(*z.new_zeros(3))
        for name, loss in terms._asdict().items():
            pyro.factor(name, -self.objective.weight * loss)
