"""How long each stage of a fit is."""

from dataclasses import dataclass, replace

from pyro_models.runtime.options import check_positive, check_whole


@dataclass(frozen=True)
class Schedule:
    """The lengths and rates of NPDV's training.

    It is `warm_up` SVI steps on the bare model, the map's layout, then `rounds` on the whole objective.
    A round is `round_steps` SVI steps, `round_map_steps` steps of the map, and an update of q(z). With more
    than `batch_size` rows SVI takes minibatches, and steps are added where a row would be in fewer than 16%
    of them. None leaves a setting to the data's size and the kind of map, as docs/npdv.md lists.
    """

    warm_up: int | None = None
    rounds: int | None = None
    round_steps: int = 5
    round_map_steps: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    round_learning_rate: float = 0.008

    def __post_init__(self) -> None:
        settings = vars(self) | vars(_overridden(STEADY, self))
        for name in ("warm_up", "rounds", "round_steps", "round_map_steps", "batch_size"):
            check_whole(name, settings[name], 1 if name == "batch_size" else 0)
        for name in ("learning_rate", "round_learning_rate"):
            check_positive(name, settings[name])


@dataclass(frozen=True)
class Pace:
    """What a `Schedule` leaves open, and how Adam behaves in the warm-up."""

    warm_up: int
    rounds: int
    round_map_steps: int
    batch_size: int
    learning_rate: float
    last_rate: float
    """As a share of the first. It falls over the warm-up's second half."""
    betas: tuple[float, float]


STEADY = Pace(100, 4, 25, batch_size=8192, learning_rate=0.03, last_rate=1.0, betas=(0.9, 0.99))
BRISK = Pace(50, 2, 50, batch_size=3000, learning_rate=0.06, last_rate=0.2, betas=(0.5, 0.8))
"""The warm-up's gradients shrink fast, so with a short memory Adam gets as far in half the steps.

That settles the latents' neighbourhoods, but not their whole shape. And on a full batch it would prune
latents before the noise has come down.
"""


def pace(schedule: Schedule, rows: int, *, neighbours_suffice: bool) -> Pace:
    brisk = _overridden(BRISK, schedule)
    return brisk if neighbours_suffice and rows > brisk.batch_size else _overridden(STEADY, schedule)


def _overridden(defaults: Pace, schedule: Schedule) -> Pace:
    given = {name: value for name, value in vars(schedule).items() if value is not None}
    return replace(defaults, **{name: given[name] for name in given.keys() & vars(defaults)})
