"""The paper's hyperparameters for each data set, and small versions for a laptop."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from pyro_models.protovae.aids import Aids
from pyro_models.protovae.disco import DisCo
from pyro_models.protovae.estimator import ProtoVAE
from pyro_models.protovae.networks import Architecture
from pyro_models.protovae.objective import Objective
from pyro_models.protovae.prototypical import Prototypical


@dataclass(frozen=True)
class Preset:
    objective: Prototypical
    steps: int
    latent_dim: int = 10
    batch_size: int = 128
    learning_rate: float = 1e-4
    image_size: int = 64
    architecture: Architecture = field(default_factory=Architecture)
    # The paper takes its baselines from disentanglement_lib's study, which has its own schedule.
    baseline_steps: int = 300_000
    baseline_batch_size: int = 64
    disco: DisCo = field(default_factory=DisCo)
    aids: Aids = field(default_factory=Aids)

    def literal(self) -> Self:
        """With the paper's equations as printed."""
        return replace(self, objective=self.objective.literal())

    def estimator(self, objective: Objective | None = None, **changes: Any) -> ProtoVAE:
        """An unfitted ProtoVAE, or the baseline `objective` on the same networks."""
        baseline = not isinstance(objective, Prototypical | None)
        options = {
            "objective": objective or self.objective,
            "max_steps": self.baseline_steps if baseline else self.steps,
            "batch_size": self.baseline_batch_size if baseline else self.batch_size,
            "latent_dim": self.latent_dim,
            "learning_rate": self.learning_rate,
            "image_size": self.image_size,
            "architecture": self.architecture,
            "aids": self.aids,
        }
        return ProtoVAE(**options | changes)  # type: ignore[arg-type]


# Tables 3 and 4. The steps are their epochs over the whole official sets.
DSPRITES = Preset(Prototypical(10, 10, 10, embedding_dim=3), steps=288_000)
SHAPES3D = Preset(Prototypical(20, 20, 20, embedding_dim=2, discriminator_learning_rate=5e-5), steps=112_500)
MPI3D = Preset(Prototypical(10, 2, 2, embedding_dim=3, discriminator_learning_rate=5e-5), steps=243_000)
CELEBA = replace(SHAPES3D, steps=47_484)

TWO_FACTORS = Preset(Prototypical(0, 10, 10, embedding_dim=1), 30_000, latent_dim=2, baseline_steps=30_000)
"""Appendix D: as many latents as factors, and no discriminator. The paper gives no length; this is ours."""

CPU = Preset(
    Prototypical(20, 2, 2, embedding_dim=2, discriminator_learning_rate=1e-3),
    steps=4_000,
    latent_dim=6,
    batch_size=32,
    learning_rate=1e-3,
    image_size=32,
    architecture=Architecture((32,), (64,), (32,), discriminator_widths=(128,) * 3, patch=4),
    baseline_steps=4_000,
    baseline_batch_size=32,
    disco=DisCo(steps=1_000, queries=16, learning_rate=1e-3),
)
"""The paper's objective and convolutions, cut down. It does not disentangle; `LAPTOP` does."""
CPU_TWO_FACTORS = replace(CPU, latent_dim=2, steps=6_000, baseline_steps=6_000)

LAPTOP = replace(
    CPU,
    objective=Prototypical(0, 0.5, 0.5, embedding_dim=2, discriminator_learning_rate=1e-3, episode_size=8),
    steps=1_500,
    latent_dim=10,
    batch_size=64,
    learning_rate=4e-3,
    architecture=Architecture((), (), (), discriminator_widths=(128,) * 3),
    baseline_steps=1_500,
    baseline_batch_size=64,
    aids=Aids(anchor=30, rotations=4, cool_down=0.3),
)
"""`--preset cpu`: dense networks and the aids, which every baseline shares."""
LAPTOP_TWO_FACTORS = replace(LAPTOP, latent_dim=2)
