"""Help with optimisation that needs no labels, is no part of the paper, and suits every objective."""

from dataclasses import dataclass

from pyro_models.errors import InputError
from pyro_models.runtime.options import check_not_negative, check_positive, check_whole


@dataclass(frozen=True)
class Aids:
    """Help with optimisation for any objective. All are off by default, as in the paper."""

    pixel_weight: float = 1.0
    """Each pixel counts this many times. At 4, images of half the side weigh as much against the KL."""
    anchor: float = 0.0
    """The weight that pulls the first latents towards the images' spectral coordinates, if there are any."""
    rotations: int = 0
    """How often, at even intervals, the latents are turned so that each moves few pixels."""
    cool_down: float = 0.0
    """The last share of training, during which the learning rate falls towards 0."""
    weight_decay: float = 0.0
    """AdamW's, on all but the discriminator."""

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
