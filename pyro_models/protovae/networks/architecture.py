"""The widths of the networks' layers."""

from dataclasses import dataclass

from pyro_models.errors import InputError
from pyro_models.runtime.options import check_whole


@dataclass(frozen=True)
class Architecture:
    """The widths of the networks' layers. The defaults are the paper's.

    Every convolution halves or doubles the image's sides. A network whose widths are empty has a second
    dense layer in place of its convolutions.

    Args:
        encoder_widths: The output channels of each of the encoder's convolutions.
        decoder_widths: The input channels of each of the decoder's transposed convolutions. The last one
            outputs the image's channels.
        pair_widths: The output channels of each of the pair network's convolutions.
        hidden: The units in the dense hidden layers of those three networks.
        discriminator_widths: The units in each of the discriminator's hidden layers; at least one layer.
    """

    encoder_widths: tuple[int, ...] = (32, 32, 64, 64)
    decoder_widths: tuple[int, ...] = (64, 64, 64, 64)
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
