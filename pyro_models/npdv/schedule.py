"""How long each stage of a fit is."""

from dataclasses import dataclass

from pyro_models.runtime.options import check_positive, check_whole


@dataclass(frozen=True)
class Pace:
    """The settings of a `Schedule` whose defaults depend on the number of rows."""

    warm_up: int
    rounds: int
    round_map_steps: int
    learning_rate: float


FULL_BATCH = Pace(warm_up=100, rounds=4, round_map_steps=25, learning_rate=0.03)
MINIBATCH = Pace(warm_up=50, rounds=2, round_map_steps=50, learning_rate=0.06)


@dataclass(frozen=True)
class Schedule:
    """The lengths and rates of NPDV's training.

    It is `warm_up` SVI steps on the bare model, the map's layout, then `rounds` on the whole objective.
    A round is `round_steps` SVI steps, `round_map_steps` steps of the map, and an update of q(z).

    With more than `batch_size` rows SVI takes minibatches, and steps are added where a row would be in
    fewer than 16% of them. None is the default for that size: 100 steps at a rate of 0.03 and 4 rounds of
    25 map steps on a full batch; 50 steps from 0.06 down and 2 rounds of 50 on minibatches.
    """

    warm_up: int | None = None
    rounds: int | None = None
    round_steps: int = 5
    round_map_steps: int | None = None
    batch_size: int = 3000
    learning_rate: float | None = None
    round_learning_rate: float = 0.008

    def __post_init__(self) -> None:
        check_whole("batch_size", self.batch_size, 1)
        settings = vars(self) | vars(pace(self, 1))
        for name in ("warm_up", "rounds", "round_steps", "round_map_steps"):
            check_whole(name, settings[name], 0)
        for name in ("learning_rate", "round_learning_rate"):
            check_positive(name, settings[name])


def batches(schedule: Schedule, rows: int) -> int:
    """In an epoch, which visits each row once."""
    return -(-rows // schedule.batch_size)


def pace(schedule: Schedule, rows: int) -> Pace:
    defaults = vars(FULL_BATCH if batches(schedule, rows) == 1 else MINIBATCH)
    return Pace(**defaults | {k: v for k, v in vars(schedule).items() if k in defaults and v is not None})
