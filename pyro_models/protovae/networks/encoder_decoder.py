"""The encoder and decoder of the paper's table 2 for images of any size, and dense ones for a CPU."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn

from pyro_models.data.images.image_set import Shape
from pyro_models.protovae.networks.architecture import Architecture
from pyro_models.protovae.networks.layers import Trunk, coarse_size, leaky_relu

LOG_VARIANCE_BOUNDS = (-30, 20)
"""Unbounded, an outlying image's variance can reach 0 or infinity for a few steps, and the KL overflows."""


class MeanImage(nn.Module):
    """The mean training image. Dense networks work on the difference from it, and so learn sooner."""

    image: Tensor

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.register_buffer("image", torch.full(shape, 0.5))


class Encoder(nn.Module):
    """q_phi: images (B, C, H, W) to the mean and standard deviation of their latents, each (B, d)."""

    def __init__(self, shape: Shape, latent_dim: int, architecture: Architecture) -> None:
        super().__init__()
        self.trunk = Trunk(shape, architecture.encoder_widths, architecture)
        self.head = nn.Linear(architecture.hidden, 2 * latent_dim)
        self.centre = None if architecture.encoder_widths else MeanImage(shape)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        images = images if self.centre is None else images - self.centre.image
        loc, log_variance = self.head(self.trunk(images)).chunk(2, dim=-1)
        return loc, (log_variance.clamp(*LOG_VARIANCE_BOUNDS) / 2).exp()


class Decoder(nn.Module):
    """p_theta: latents (..., d) to each pixel's Bernoulli logit (..., C, H, W)."""

    def __init__(self, shape: Shape, latent_dim: int, architecture: Architecture) -> None:
        super().__init__()
        widths, hidden = architecture.decoder_widths, architecture.hidden
        self.shape, self.centre = shape, None if widths else MeanImage(shape)
        widths = (*widths, shape[0])
        stride = 2 ** (len(widths) - 1)
        coarse = (widths[0], *coarse_size(shape, stride))
        self.crops = any(side % stride for side in shape[1:])
        layers = [nn.Linear(latent_dim, hidden), leaky_relu()]
        if architecture.decoder_widths:
            layers += [nn.Linear(hidden, math.prod(coarse)), leaky_relu()]
        else:
            layers += [nn.Linear(hidden, hidden), leaky_relu(), nn.Linear(hidden, math.prod(coarse))]
        self.dense = nn.Sequential(*layers, nn.Unflatten(-1, coarse))
        upsample: list[nn.Module] = []
        for inputs, outputs in pairwise(widths):
            upsample += [nn.ConvTranspose2d(inputs, outputs, 4, stride=2, padding=1), leaky_relu()]
        self.upsample = nn.Sequential(*upsample[:-1])

    def forward(self, z: Tensor) -> Tensor:
        coarse = self.dense(z.reshape(-1, z.shape[-1]))
        convolves = self.centre is None
        logits = self.upsample(coarse.contiguous(memory_format=torch.channels_last) if convolves else coarse)
        _, height, width = self.shape
        cropped: Tensor = logits[..., :height, :width].reshape(*z.shape[:-1], *self.shape)
        return cropped if self.centre is None else cropped + self.centre.image.logit(eps=0.01)
