"""Help with optimisation that needs no labels, is no part of the paper, and suits every objective."""

from dataclasses import dataclass

from pyro_models.errors import InputError
from pyro_models.runtime.options import check_not_negative, check_whole


@dataclass(frozen=True)
class Aids:
    """All are off by default, as in the paper. docs/disentanglement.md measures them."""

    anchor: float = 0.0
    """The weight that pulls the posterior means towards the images' spectral coordinates."""
    anchor_share: float = 1.0
    """The share of training after which that pull ends."""
    rotations: int = 0
    """How often, at even intervals, the latents are turned so that each moves few pixels."""
    cool_down: float = 0.0
    """The last share of training, during which the learning rate falls towards 0."""
    weight_decay: float = 0.0
    """AdamW's, on all but the discriminator."""

    def __post_init__(self) -> None:
        check_whole("rotations", self.rotations, 0, 1000)
        for name, value in vars(self).items():
            check_not_negative(name, value)
            if name in ("anchor_share", "cool_down") and value > 1:
                raise InputError(f"{name} is a share of training, so at most 1, not {value!r}")

    def rate(self, progress: float) -> float:
        """The multiple of the learning rate to use when this share of training is done."""
        return min(1.0, (1 - progress) / self.cool_down) if self.cool_down else 1.0

    def rotates_at(self, step: int, steps: int) -> bool:
        parts = self.rotations + 1
        return step > 0 and step * parts // steps > (step - 1) * parts // steps
