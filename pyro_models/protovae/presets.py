"""Unfitted estimators with the paper's settings for each data set, or with ours for a CPU."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

from pyro_models.protovae.aids.options import Aids
from pyro_models.protovae.estimator import ProtoVAE
from pyro_models.protovae.networks.architecture import Architecture
from pyro_models.protovae.objectives.base import Objective
from pyro_models.protovae.objectives.disco import DisCo
from pyro_models.protovae.objectives.prototypical import Prototypical
from pyro_models.protovae.settings import LongerSteps

__all__ = ["celeba", "conv", "cpu", "dsprites", "mpi3d", "shapes3d"]


@dataclass(frozen=True)
class Preset:
    objective: Prototypical
    steps: int
    latent_dim: int | Literal["auto"] = 10
    batch_size: int = 128
    learning_rate: float = 1e-4
    image_size: int = 64
    architecture: Architecture = field(default_factory=Architecture)
    # The paper takes its baselines from disentanglement_lib's study, which has its own schedule.
    baseline_steps: int = 300_000
    baseline_batch_size: int = 64
    disco: DisCo = field(default_factory=DisCo)
    aids: Aids = field(default_factory=Aids)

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
    Prototypical(0, 0.5, 0.5, embedding_dim=2, discriminator_learning_rate=1e-3, episode_size=8),
    steps=LongerSteps(5_000),
    latent_dim="auto",
    batch_size=64,
    learning_rate=4e-3,
    image_size=32,
    architecture=Architecture((), (), (), discriminator_widths=(128,) * 3),
    baseline_steps=LongerSteps(5_000),
    baseline_batch_size=64,
    disco=DisCo(steps=1_000, queries=16, learning_rate=1e-3),
    aids=Aids(pixel_weight=4, anchor=120, rotations=4, cool_down=0.3),
)

CONV = Preset(
    replace(SHAPES3D.objective, discriminator_learning_rate=3e-4, episode_size=8),
    steps=25_000,
    batch_size=64,
    learning_rate=6e-4,
    image_size=32,
    architecture=Architecture((16, 32, 32), (32, 32, 16), (16, 32, 32), discriminator_widths=(256,) * 3),
    baseline_steps=25_000,
    aids=Aids(pixel_weight=4, cool_down=0.15),
)


def cpu(objective: Objective | None = None, **options: Any) -> ProtoVAE:
    """A fit of a few minutes on a CPU: dense networks at 32 pixels a side, and the aids.

    Args:
        objective: A baseline or another `Prototypical`, to train on the same networks.
        **options: Arguments of `ProtoVAE`, which override the preset's.
    """
    return CPU.estimator(objective, **options)


def conv(objective: Objective | None = None, **options: Any) -> ProtoVAE:
    """A fit of about half an hour on one core: narrow convolutions at 32 pixels, no anchors or rotations.

    Args:
        objective: A baseline or another `Prototypical`, to train on the same networks.
        **options: Arguments of `ProtoVAE`, which override the preset's.
    """
    return CONV.estimator(objective, **options)


def dsprites(objective: Objective | None = None, **options: Any) -> ProtoVAE:
    """The paper's settings for dSprites, which need a GPU.

    Args:
        objective: A baseline or another `Prototypical`, to train on the same networks.
        **options: Arguments of `ProtoVAE`, which override the preset's.
    """
    return DSPRITES.estimator(objective, **options)


def shapes3d(objective: Objective | None = None, **options: Any) -> ProtoVAE:
    """The paper's settings for 3DShapes, which need a GPU.

    Args:
        objective: A baseline or another `Prototypical`, to train on the same networks.
        **options: Arguments of `ProtoVAE`, which override the preset's.
    """
    return SHAPES3D.estimator(objective, **options)


def mpi3d(objective: Objective | None = None, **options: Any) -> ProtoVAE:
    """The paper's settings for MPI3D, which need a GPU.

    Args:
        objective: A baseline or another `Prototypical`, to train on the same networks.
        **options: Arguments of `ProtoVAE`, which override the preset's.
    """
    return MPI3D.estimator(objective, **options)


def celeba(objective: Objective | None = None, **options: Any) -> ProtoVAE:
    """The paper's settings for CelebA, which need a GPU.

    Args:
        objective: A baseline or another `Prototypical`, to train on the same networks.
        **options: Arguments of `ProtoVAE`, which override the preset's.
    """
    return CELEBA.estimator(objective, **options)
