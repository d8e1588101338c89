"""How long each stage of a fit is."""

import math
from dataclasses import dataclass, replace
from typing import Any

from pyro_models.errors import InputError
from pyro_models.runtime.options import check_positive, check_whole

ROUND_BETAS = (0.9, 0.99)
CONVERGING_BETAS = (0.8, 0.9)
MIN_VISITS = 0.16
"""With minibatches, steps are added until each row is visited this share as often as with a full batch."""
SAMPLE_SIZE, SMALLEST_SAMPLE = 10_000, 100
ROW_STEPS = 4
"""The steps of each row's latent after a warm-up on a sample."""
DEFAULTS: dict[str, Any] = {
    "warm_up": 100,
    "max_warm_up": 400,
    "rounds": 4,
    "round_map_steps": 25,
    "batch_size": 8192,
    "learning_rate": 0.03,
    "last_rate": 1.0,
    "betas": ROUND_BETAS,
}
LARGE_DATA_DEFAULTS: dict[str, Any] = {
    "warm_up": 50,
    "max_warm_up": 200,
    "rounds": 2,
    "round_map_steps": 50,
    "batch_size": 3000,
    "learning_rate": 0.06,
    "last_rate": 0.2,
    "betas": (0.5, 0.8),
}
"""For a t-SNE or UMAP map of more than one minibatch.

The warm-up's gradients shrink fast, so with small betas Adam gets as far in half the steps. That is enough
for the latents' neighbourhoods to converge, but not their global shape. On a full batch it would prune
latents before the noise variance has come down.
"""
SAMPLED_DEFAULTS: dict[str, Any] = {"rounds": 1, "round_map_steps": 100}


@dataclass(frozen=True)
class Schedule:
    """The lengths and rates of NPDV's training.

    A fit is a warm-up, the map's layout, then joint rounds on the whole objective. None leaves a setting to
    the data's size and the kind of map:

                                       batch_size  max_warm_up  learning_rate  rounds  round_map_steps
        t-SNE or UMAP, over 3,000 rows       3000          200           0.06       2               50
        the same, after a sample             3000          200           0.06       1              100
        otherwise                            8192          400           0.03       4               25

    In the first two cases the learning rate falls to a fifth. A warm-up from the principal components takes
    at least 50 steps there and 100 otherwise; one from the closed-form start takes at least 40. A matrix
    factorization takes three times the steps, because its map is the latents' whole shape, which converges
    later than their neighbourhoods. If the warm-up's length is fixed, `fit` does not warn of convergence:
    only `convergence_`, the command and the report say whether it was long enough.

    Args:
        warm_up: SVI steps on the model without its map and clustering factors, from the principal
            components. None runs until convergence, from a closed-form start where the parts allow one.
        rounds: Joint rounds. Each is SVI steps, steps of the map, and an update of q(z) if the
            clustering pulls on the latents.
        round_steps: SVI steps in a round. After a sample each step is a pass over all rows, and 16% as many
            are taken, rounded up.
        round_map_steps: Steps of the map in a round.
        batch_size: With more rows than this SVI takes minibatches, and steps are added where a row would be
            in fewer than 16% of them.
        learning_rate: Adam's rate in the warm-up.
        round_learning_rate: Adam's rate in the rounds.
        antithetic: Whether, on a full batch, every second step mirrors the last one's draw from a Gaussian
            q(x). The Monte Carlo noise then cancels, where it would blur thin shapes in the latents.
        max_warm_up: The most steps that a warm-up of no given length may take.
        tolerance: A fit has converged when its ELBO moves by less than this a step, in nats for each observed
            cell.
        until_converged: If False, a warm-up of no given length takes the usual number of steps for the data's
            size, from the principal components.
        sample_size: With more rows than this, the warm-up learns the kernel and the likelihood from a sample
            of this many. Then each row's latent is fitted to them, and the joint rounds move only the latents
            and the map. None is 10,000 beyond 20,000 rows, unless the warm-up's length is fixed or a part
            needs all rows: see docs/speed.md.
    """

    warm_up: int | None = None
    rounds: int | None = None
    round_steps: int = 5
    round_map_steps: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    round_learning_rate: float = 0.008
    antithetic: bool = True
    max_warm_up: int | None = None
    tolerance: float = 1e-3
    until_converged: bool = True
    sample_size: int | None = None

    def __post_init__(self) -> None:
        settings = vars(_with_defaults(self, DEFAULTS))
        for name in ("warm_up", "rounds", "round_steps", "round_map_steps", "batch_size"):
            check_whole(name, settings[name], 1 if name == "batch_size" else 0)
        for name in ("learning_rate", "round_learning_rate", "tolerance"):
            check_positive(name, settings[name])
        if self.sample_size is not None:
            check_whole("sample_size", self.sample_size, SMALLEST_SAMPLE)
        if self.max_warm_up is not None:
            check_whole("max_warm_up", self.max_warm_up, 1)
            if self.fixes_warm_up:
                raise InputError(
                    "this schedule or preset fixes the warm-up's length (warm_up, or until_converged=False), "
                    "so it cannot go with max_warm_up"
                )

    @property
    def fixes_warm_up(self) -> bool:
        return self.warm_up is not None or not self.until_converged

    def sample_for(self, rows: int) -> int | None:
        """The size of the warm-up's sample, if this many rows get one and the parts allow it."""
        if self.sample_size is not None:
            return int(self.sample_size) if rows > self.sample_size else None
        return SAMPLE_SIZE if rows > 2 * SAMPLE_SIZE and not self.fixes_warm_up else None


@dataclass(frozen=True)
class ResolvedSchedule:
    """A `Schedule` with every default filled in. Checkpoints record these fields by name."""

    warm_up: int
    """The steps that follow a plain start. The learning rate decays over this many after either start."""
    rounds: int
    round_steps: int
    round_map_steps: int
    batch_size: int
    learning_rate: float
    round_learning_rate: float
    antithetic: bool
    max_warm_up: int | None
    """None if the warm-up ends after `warm_up` steps, converged or not."""
    tolerance: float
    until_converged: bool
    sample_size: int | None
    """None if the warm-up is on all the rows."""
    last_rate: float
    """The learning rate at the end of the warm-up, as a share of the first."""
    betas: tuple[float, float]
    """Adam's, in the warm-up."""

    def warm_up_rate(self, progress: float) -> float:
        """The learning rate at `progress`: constant until 1/2, then decaying linearly until 1."""
        decay = min(1, 2 * max(0, 1 - progress))
        return (self.last_rate + (1 - self.last_rate) * decay) * self.learning_rate

    def batches(self, rows: int) -> int:
        """The minibatches in an epoch."""
        return -(-(self.sample_size or rows) // self.batch_size)

    def svi_steps(self, full_batch_steps: int, rows: int) -> int:
        """The steps on minibatches that stand for this many on a full batch."""
        return round(full_batch_steps * max(1, self.batches(rows) * MIN_VISITS))

    def joint_steps(self, rows: int) -> int:
        """The steps in a joint round. After a sample each is a pass over all rows, so they are fewer."""
        if self.sample_size:
            return math.ceil(self.round_steps * MIN_VISITS)
        return self.svi_steps(self.round_steps, rows)

    def row_rates(self) -> list[float]:
        return [self.learning_rate * (1 - step / ROW_STEPS) for step in range(ROW_STEPS)]

    def settings(self) -> dict[str, Any]:
        """The fields that decide what a fit does."""
        unused = ["until_converged"]  # `max_warm_up` tells it.
        if self.max_warm_up is None:
            unused += ["max_warm_up", "tolerance"]
        if self.sample_size is None:
            unused += ["sample_size"]
        return {name: value for name, value in vars(self).items() if name not in unused}


def resolve(
    schedule: Schedule, rows: int, *, keeps_neighbours: bool, sample_size: int | None = None
) -> ResolvedSchedule:
    """Fill in the defaults for this many rows, and for a map that `keeps_neighbours` or does not."""
    large = _with_defaults(schedule, LARGE_DATA_DEFAULTS | (SAMPLED_DEFAULTS if sample_size else {}))
    minibatches = keeps_neighbours and (sample_size or rows) > large.batch_size
    return replace(large if minibatches else _with_defaults(schedule, DEFAULTS), sample_size=sample_size)


def _with_defaults(schedule: Schedule, defaults: dict[str, Any]) -> ResolvedSchedule:
    unset = {name: value for name, value in defaults.items() if getattr(schedule, name, None) is None}
    if schedule.fixes_warm_up:
        unset.pop("max_warm_up", None)
    return ResolvedSchedule(**(vars(schedule) | unset))
