"""The convolutional networks of the paper's table 2, for images of any size."""

import math
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from pyro_models.runtime.options import check_whole

Shape = tuple[int, int, int]
"""Channels, height, width."""

LEAK = 0.2


@dataclass(frozen=True)
class Architecture:
    """Layer widths. The defaults are the paper's. Every convolution halves or doubles the image's sides.

    A network whose widths are empty has a second dense layer in place of convolutions.
    """

    encoder_widths: tuple[int, ...] = (32, 32, 64, 64)
    decoder_widths: tuple[int, ...] = (64, 64, 64, 64)
    """Channels going into each upsampling layer; the last layer emits the image's."""
    pair_widths: tuple[int, ...] = (32, 32, 64, 64)
    hidden: int = 128
    discriminator_widths: tuple[int, ...] = (1000,) * 6
    patch: int = 1
    """The convolutions treat each square of this side as one pixel with more channels, which is cheaper."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            for width in value if isinstance(value, tuple | list) else [value]:
                check_whole(name, width, 1)
        check_whole("the number of discriminator_widths", len(self.discriminator_widths), 1)


class Centre(nn.Module):
    """The mean training image. Dense networks work on the difference from it, and so learn sooner."""

    image: Tensor

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.register_buffer("image", torch.full(shape, 0.5))


class ConvEncoder(nn.Module):
    """q_phi: images (B, C, H, W) to the mean and standard deviation of their latents, each (B, d)."""

    def __init__(self, shape: Shape, latent_dim: int, architecture: Architecture) -> None:
        super().__init__()
        self.trunk = ConvTrunk(shape, architecture.encoder_widths, architecture)
        self.head = nn.Linear(architecture.hidden, 2 * latent_dim)
        self.centre = None if architecture.encoder_widths else Centre(shape)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        images = images if self.centre is None else images - self.centre.image
        loc, log_variance = self.head(self.trunk(images)).chunk(2, dim=-1)
        return loc, (log_variance / 2).exp()


class ConvDecoder(nn.Module):
    """p_theta: latents (..., d) to each pixel's Bernoulli logit (..., C, H, W)."""

    def __init__(self, shape: Shape, latent_dim: int, architecture: Architecture) -> None:
        super().__init__()
        widths, hidden, patch = architecture.decoder_widths, architecture.hidden, architecture.patch
        self.shape, self.centre = shape, None if widths else Centre(shape)
        widths = (*widths, shape[0] * patch**2)
        stride = patch * 2 ** (len(widths) - 1)
        coarse = (widths[0], *_coarse_size(shape, stride))
        self.patch = patch
        self.crops = any(side % stride for side in shape[1:])
        layers = [nn.Linear(latent_dim, hidden), _leaky()]
        if architecture.decoder_widths:
            layers += [nn.Linear(hidden, math.prod(coarse)), _leaky()]
        else:
            layers += [nn.Linear(hidden, hidden), _leaky(), nn.Linear(hidden, math.prod(coarse))]
        self.dense = nn.Sequential(*layers, nn.Unflatten(-1, coarse))
        upsample: list[nn.Module] = []
        for wide, narrow in pairwise(widths):
            upsample += [nn.ConvTranspose2d(wide, narrow, 4, stride=2, padding=1), _leaky()]
        self.upsample = nn.Sequential(*upsample[:-1], nn.PixelShuffle(patch) if patch > 1 else nn.Identity())

    def forward(self, z: Tensor) -> Tensor:
        coarse = self.dense(z.reshape(-1, z.shape[-1]))
        convolves = self.centre is None
        logits = self.upsample(coarse.contiguous(memory_format=torch.channels_last) if convolves else coarse)
        _, height, width = self.shape
        cropped: Tensor = logits[..., :height, :width].reshape(*z.shape[:-1], *self.shape)
        return cropped if self.centre is None else cropped + self.centre.image.logit(eps=0.01)


class PairNetwork(nn.Module):
    """f_gamma and h_psi, which share all but their last layer: two images to an embedding and a change."""

    def __init__(self, shape: Shape, latent_dim: int, embedding_dim: int, architecture: Architecture) -> None:
        super().__init__()
        channels, height, width = shape
        self.trunk = ConvTrunk((2 * channels, height, width), architecture.pair_widths, architecture)
        self.embedding = nn.Linear(architecture.hidden, embedding_dim)
        self.change = nn.Linear(architecture.hidden, latent_dim)

    def forward(self, before: Tensor, after: Tensor) -> tuple[Tensor, Tensor]:
        """Images (..., C, H, W), broadcast together, to shapes (..., m) and (..., d)."""
        # Joined with the channels last in memory, which is how the convolutions read them.
        sides = torch.broadcast_tensors(before.movedim(-3, -1), after.movedim(-3, -1))
        pairs = torch.cat(sides, dim=-1).movedim(-1, -3)
        features = self.trunk(pairs.flatten(end_dim=-4)).unflatten(0, pairs.shape[:-3])
        return self.embedding(features), self.change(features)


class ConvTrunk(nn.Module):
    """Strided convolutions and one dense layer. Images are padded to sides that halve evenly."""

    def __init__(self, shape: Shape, widths: tuple[int, ...], architecture: Architecture) -> None:
        super().__init__()
        channels, height, width = shape
        hidden, patch = architecture.hidden, architecture.patch
        stride = patch * 2 ** len(widths)
        rows, columns = _coarse_size(shape, stride)
        self.patch, self.padding = patch, (0, columns * stride - width, 0, rows * stride - height)
        self.layers = nn.Sequential(nn.PixelUnshuffle(patch) if patch > 1 else nn.Identity())
        depths = (channels * patch**2, *widths)
        for narrow, wide in pairwise(depths):
            self.layers.extend([nn.Conv2d(narrow, wide, 4, stride=2, padding=1), _leaky()])
        self.layers.extend([nn.Flatten(), nn.Linear(depths[-1] * rows * columns, hidden), _leaky()])
        if not widths:
            self.layers.extend([nn.Linear(hidden, hidden), _leaky()])

    def forward(self, images: Tensor) -> Tensor:
        features: Tensor = self.layers(self._padded(images))
        return features

    def patches(self, images: Tensor) -> Tensor:
        """What the first convolution sees."""
        patches: Tensor = self.layers[0](self._padded(images))
        return patches.contiguous(memory_format=torch.channels_last)

    def pixels(self, images: Tensor) -> Tensor:
        """What the first dense layer sees, where there are no convolutions."""
        pixels: Tensor = self.layers[0](self._padded(images)).flatten(1)
        return pixels

    def _padded(self, images: Tensor) -> Tensor:
        return functional.pad(images, self.padding) if any(self.padding) else images


def _coarse_size(shape: Shape, stride: int) -> tuple[int, int]:
    return math.ceil(shape[1] / stride), math.ceil(shape[2] / stride)


def _leaky() -> nn.Module:
    return nn.LeakyReLU(LEAK, inplace=True)
