"""The layers that the networks share: the activation, and the trunk that reads an image."""

import math
from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional

from pyro_models.data.images.image_set import Shape
from pyro_models.protovae.networks.architecture import Architecture

NEGATIVE_SLOPE = 0.2


class Trunk(nn.Module):
    """Strided convolutions, if any, and dense layers. Images are padded to sides that halve evenly."""

    def __init__(self, shape: Shape, widths: tuple[int, ...], architecture: Architecture) -> None:
        super().__init__()
        channels, height, width = shape
        hidden, stride = architecture.hidden, 2 ** len(widths)
        rows, columns = coarse_size(shape, stride)
        self.padding = (0, columns * stride - width, 0, rows * stride - height)
        self.layers = nn.Sequential()
        depths = (channels, *widths)
        for inputs, outputs in pairwise(depths):
            self.layers.extend([nn.Conv2d(inputs, outputs, 4, stride=2, padding=1), leaky_relu()])
        self.layers.extend([nn.Flatten(), nn.Linear(depths[-1] * rows * columns, hidden), leaky_relu()])
        if not widths:
            self.layers.extend([nn.Linear(hidden, hidden), leaky_relu()])

    def forward(self, images: Tensor) -> Tensor:
        features: Tensor = self.layers(self.padded(images))
        return features

    def padded(self, images: Tensor) -> Tensor:
        return functional.pad(images, self.padding) if any(self.padding) else images


def coarse_size(shape: Shape, stride: int) -> tuple[int, int]:
    """The height and width of an image after downsampling by `stride`, rounded up."""
    return math.ceil(shape[1] / stride), math.ceil(shape[2] / stride)


def leaky_relu() -> nn.Module:
    return nn.LeakyReLU(NEGATIVE_SLOPE, inplace=True)
