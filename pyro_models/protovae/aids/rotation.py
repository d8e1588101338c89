"""Rotating the latent axes, which gradient descent is slow to do: most terms are nearly invariant to it."""

import warnings
from typing import cast

import torch
from torch import Tensor, nn

from pyro_models.priors import StandardNormal
from pyro_models.protovae.autoencoder import Autoencoder
from pyro_models.protovae.factors.priors import CoordinatePrior
from pyro_models.protovae.guide import DiagonalGuide
from pyro_models.protovae.networks.encoder_decoder import Decoder, Encoder

IMAGES, FINITE_DIFFERENCE, MIN_STD = 64, 0.3, 0.3
MAX_PIXELS, SEARCH_STEPS = 2**15, 100


def latent_layers(vae: Autoencoder) -> tuple[nn.Linear, nn.Linear] | None:
    """The layers that write and read the latents, where a rotation can be folded into them."""
    local, decoder = vae.guide.local, vae.model.decoder
    linear = type(local) is DiagonalGuide and type(local.encoder) is Encoder
    if linear and type(decoder) is Decoder and isinstance(vae.model.prior, StandardNormal | CoordinatePrior):
        return cast(nn.Linear, local.get_submodule("encoder.head")), cast(nn.Linear, decoder.dense[0])
    warnings.warn(
        "rotations are skipped: they need the default encoder and decoder, and a prior of --prior",
        stacklevel=2,
    )
    return None


@torch.no_grad()
def find_rotation(vae: Autoencoder, images: Tensor) -> Tensor:
    """The rotation (d, d) of the active latents that makes the decoder's Jacobian sparsest at these images.

    Anchored latents are rotated too, and soon pulled back.
    """
    z = vae.latents(images[:IMAGES])
    rotation = torch.eye(z.shape[1], device=z.device, dtype=z.dtype)
    active = (z.std(0) > MIN_STD).nonzero()[:, 0]
    if len(active) > 1:
        steps = FINITE_DIFFERENCE * rotation[active]
        changes = torch.stack([vae.decode(z + step) - vae.decode(z - step) for step in steps])
        jacobian = changes.transpose(1, 2).flatten(2)
        pixels = torch.randperm(jacobian.shape[2], device=z.device)[:MAX_PIXELS]
        rotation[active[:, None], active] = sparsest_rotation(jacobian[..., pixels])
    return rotation


@torch.enable_grad()
def sparsest_rotation(rows: Tensor) -> Tensor:
    """The rotation R, the exponential of a skew matrix, that minimises the L1 norm of R `rows` (d, C, P).

    A pixel's C channels are one group, as in the group lasso, or each channel would get its own latent.
    """
    angles = rows.new_zeros(len(rows), len(rows), requires_grad=True)
    optimiser = torch.optim.Adam([angles], lr=0.05)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, SEARCH_STEPS)
    for _ in range(SEARCH_STEPS):
        optimiser.zero_grad()
        rotated = torch.tensordot(torch.matrix_exp(angles - angles.T), rows, dims=1)
        (rotated.square().sum(1) + 1e-8).sqrt().sum().backward()
        optimiser.step()
        schedule.step()
    return torch.matrix_exp(angles - angles.T).detach()


@torch.no_grad()
def fold(rotation: Tensor, head: nn.Linear, first: nn.Linear) -> None:
    """Absorb a rotation R into the encoder's last layer and the decoder's first, in place.

    The means become R mu and decode as before. Log variances are averaged with the weights R^2.
    """
    both = torch.block_diag(rotation, rotation.square())
    head.weight.copy_(both @ head.weight)
    head.bias.copy_(both @ head.bias)
    first.weight.copy_(first.weight @ rotation.T)
