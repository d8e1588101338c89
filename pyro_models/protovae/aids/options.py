"""The settings of the aids to optimisation."""

from dataclasses import dataclass

from pyro_models.errors import InputError
from pyro_models.runtime.options import check_not_negative, check_positive, check_whole


@dataclass(frozen=True)
class Aids:
    """Label-free aids to optimisation, for any objective. All are off by default, as in the paper.

    Args:
        pixel_weight: Multiplies the log likelihood. At 4, images of half the side weigh as much against
            the KL.
        anchor: The weight of the squared distance between the first latents and a spectral embedding of
            the images, if they have a useful one. That takes 100 images, or 50 on a closed curve.
        rotations: How many times, at even intervals, the active latents are rotated to make the decoder's
            Jacobian sparse. They are skipped, with a warning, for Groupified FactorVAE, NPDV's mixtures
            and any part of your own.
        cool_down: The last share of training, during which the learning rate falls linearly to 0.
        weight_decay: AdamW's weight decay, on all but the discriminator. It has shown no gain.
    """

    pixel_weight: float = 1.0
    anchor: float = 0.0
    rotations: int = 0
    cool_down: float = 0.0
    weight_decay: float = 0.0

    def __post_init__(self) -> None:
        check_whole("rotations", self.rotations, 0, 1000)
        check_positive("pixel_weight", self.pixel_weight)
        for name, value in vars(self).items():
            check_not_negative(name, value)
        if self.cool_down > 1:
            raise InputError(f"cool_down is a share of training, so at most 1, not {self.cool_down!r}")

    def rate(self, progress: float) -> float:
        """The multiple of the learning rate to use when this share of training is done."""
        return min(1.0, (1 - progress) / self.cool_down) if self.cool_down else 1.0

    def rotates_at(self, step: int, steps: int) -> bool:
        parts = self.rotations + 1
        return step > 0 and step * parts // steps > (step - 1) * parts // steps
