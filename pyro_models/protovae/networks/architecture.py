"""The networks of the paper's table 2 for images of any size, and dense ones for a CPU."""

import math
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from pyro_models.data.images.image_set import Shape
from pyro_models.errors import InputError
from pyro_models.runtime.options import check_whole

LEAK = 0.2
LOG_VARIANCES = (-30, 20)
"""One image unlike the rest can send its variance to 0 or infinity for a few steps, and the KL with it."""


@dataclass(frozen=True)
class Architecture:
    """The widths of the networks' layers. The defaults are the paper's.

    Every convolution halves or doubles the image's sides. A network whose widths are empty has a second
    dense layer in their place.
    """

    encoder_widths: tuple[int, ...] = (32, 32, 64, 64)
    decoder_widths: tuple[int, ...] = (64, 64, 64, 64)
    """Channels going into each upsampling layer; the last layer emits the image's."""
    pair_widths: tuple[int, ...] = (32, 32, 64, 64)
    hidden: int = 128
    discriminator_widths: tuple[int, ...] = (1000,) * 6

    def __post_init__(self) -> None:
        check_whole("hidden", self.hidden, 1)
        for name in ("encoder_widths", "decoder_widths", "pair_widths", "discriminator_widths"):
            if not isinstance(widths := getattr(self, name), tuple | list):
                raise InputError(f"{name} must be a tuple with a width for each layer, not {widths!r}")
            object.__setattr__(self, name, tuple(widths))
            for width in widths:
                check_whole(name, width, 1)
        check_whole("the number of discriminator_widths", len(self.discriminator_widths), 1)


class Centre(nn.Module):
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
        self.centre = None if architecture.encoder_widths else Centre(shape)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        images = images if self.centre is None else images - self.centre.image
        loc, log_variance = self.head(self.trunk(images)).chunk(2, dim=-1)
        return loc, (log_variance.clamp(*LOG_VARIANCES) / 2).exp()


class Decoder(nn.Module):
    """p_theta: latents (..., d) to each pixel's Bernoulli logit (..., C, H, W)."""

    def __init__(self, shape: Shape, latent_dim: int, architecture: Architecture) -> None:
        super().__init__()
        widths, hidden = architecture.decoder_widths, architecture.hidden
        self.shape, self.centre = shape, None if widths else Centre(shape)
        widths = (*widths, shape[0])
        stride = 2 ** (len(widths) - 1)
        coarse = (widths[0], *_coarse_size(shape, stride))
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
        self.upsample = nn.Sequential(*upsample[:-1])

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
        self.trunk = Trunk((2 * channels, height, width), architecture.pair_widths, architecture)
        self.embedding = nn.Linear(architecture.hidden, embedding_dim)
        self.change = nn.Linear(architecture.hidden, latent_dim)

    def forward(self, before: Tensor, after: Tensor) -> tuple[Tensor, Tensor]:
        """Images (..., C, H, W), broadcast together, to shapes (..., m) and (..., d)."""
        # Joined with the channels last in memory, which is how the convolutions read them.
        sides = torch.broadcast_tensors(before.movedim(-3, -1), after.movedim(-3, -1))
        pairs = torch.cat(sides, dim=-1).movedim(-1, -3)
        features = self.trunk(pairs.flatten(end_dim=-4)).unflatten(0, pairs.shape[:-3])
        return self.embedding(features), self.change(features)


class Trunk(nn.Module):
    """Strided convolutions, if any, and dense layers. Images are padded to sides that halve evenly."""

    def __init__(self, shape: Shape, widths: tuple[int, ...], architecture: Architecture) -> None:
        super().__init__()
        channels, height, width = shape
        hidden, stride = architecture.hidden, 2 ** len(widths)
        rows, columns = _coarse_size(shape, stride)
        self.padding = (0, columns * stride - width, 0, rows * stride - height)
        self.layers = nn.Sequential()
        depths = (channels, *widths)
        for narrow, wide in pairwise(depths):
            self.layers.extend([nn.Conv2d(narrow, wide, 4, stride=2, padding=1), _leaky()])
        self.layers.extend([nn.Flatten(), nn.Linear(depths[-1] * rows * columns, hidden), _leaky()])
        if not widths:
            self.layers.extend([nn.Linear(hidden, hidden), _leaky()])

    def forward(self, images: Tensor) -> Tensor:
        features: Tensor = self.layers(self.padded(images))
        return features

    def padded(self, images: Tensor) -> Tensor:
        return functional.pad(images, self.padding) if any(self.padding) else images


def _coarse_size(shape: Shape, stride: int) -> tuple[int, int]:
    return math.ceil(shape[1] / stride), math.ceil(shape[2] / stride)


def _leaky() -> nn.Module:
    return nn.LeakyReLU(LEAK, inplace=True)
