"""The one test of convergence. It stops the warm-up, and the estimator, command and page report it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import linregress

from pyro_models.npdv.inference.schedule import ResolvedSchedule, Schedule, resolve
from pyro_models.npdv.program import Program
from pyro_models.runtime.parts import Batch
from pyro_models.runtime.training.history import History

WINDOW = 20
STANDARD_ERRORS, MOST_TOLERANCES = 2, 4


@dataclass(frozen=True)
class Convergence:
    """The test's result.

    Args:
        steps: The steps of the stage that was tested.
        gain: The ELBO's trend at their end, in nats a step for each observed cell. None if they are too few.
        tolerance: The gain below which a fit has converged.
        capped: Whether the stage's length was left to this test, within `max_warm_up`.
        error: The standard error of `gain`, which is large in a small table.
        joint: Whether that stage was the joint rounds, and not the warm-up.
    """

    steps: int
    gain: float | None
    tolerance: float
    capped: bool
    error: float = 0.0
    joint: bool = False

    @property
    def converged(self) -> bool:
        """Whether the gain is below the tolerance, or so near it that noise may explain the excess."""
        noise = min(STANDARD_ERRORS * self.error, MOST_TOLERANCES * self.tolerance)
        return self.gain is not None and abs(self.gain) < self.tolerance + noise

    def warning(self) -> str | None:
        """What to tell the user, if the fit has not converged."""
        if self.converged:
            return None
        state = f"it took only {self.steps} steps"
        if self.gain is not None:
            state = (
                f"after {self.steps} steps its ELBO still {'rose' if self.gain > 0 else 'fell'} by "
                f"{abs(self.gain):.2g} nats a step for each cell, and the tolerance is {self.tolerance:g}"
            )
        if self.capped:
            advice = "Raise the schedule's max_warm_up (--max-warm-up)"
        elif self.joint:
            advice = "Raise the schedule's rounds (--rounds)"
        else:
            advice = "Raise the schedule's warm_up (--warm-up)"
        return f"The fit has not converged: {state}. {advice}."


@dataclass(frozen=True)
class ConvergenceTest:
    """Has the least-squares line through the last `window` ELBOs a slope below the tolerance?

    The slope is in nats for each observed cell, so it depends neither on the data's units nor on how bad the
    start was. Under Gaussian noise, 0.001 is what shrinking every residual by 0.1% gains. Where minibatches
    add steps, the window and the step that the slope refers to are that much longer.
    """

    window: int
    cells: int
    tolerance: float
    capped: bool

    @classmethod
    def of(cls, data: Batch, schedule: ResolvedSchedule) -> "ConvergenceTest":
        y = data.y
        assert y is not None
        cells = y.numel() - int(y.isnan().sum()) if y.sum().isnan() else y.numel()
        cells = cells * data.total // len(y)  # A sample's ELBO is scaled to all the rows.
        window = schedule.svi_steps(WINDOW, len(y))
        return cls(window, cells, schedule.tolerance, schedule.max_warm_up is not None)

    def __call__(self, elbo: Sequence[float]) -> Convergence:
        if len(elbo) < self.window:
            return Convergence(len(elbo), None, self.tolerance, self.capped)
        line = linregress(np.arange(self.window), elbo[-self.window :])
        gain, error = (float(v * self.window / WINDOW / self.cells) for v in (line.slope, line.stderr))
        return Convergence(len(elbo), gain, self.tolerance, self.capped, error)


def convergence(
    program: Program,
    schedule: Schedule | None,
    history: History,
    sample_size: int | None,
    points: int | None = None,
) -> Convergence:
    """The test of a finished fit: on its warm-up, or on its joint rounds if those were the longer.

    If rows were added since, the history is of the first `points`.
    """
    data = program.data
    if points and data.y is not None:
        data = replace(data, y=data.y[:points], total=points)
    rows, local = data.total, program.model.visualization.keeps_neighbours
    resolved = resolve(schedule or Schedule(), rows, keeps_neighbours=local, sample_size=sample_size)
    elbo, test = history.get("elbo", []), ConvergenceTest.of(data, resolved)
    joint = resolved.rounds * resolved.joint_steps(rows)
    warm_up = max(0, len(elbo) - joint)
    if test.capped or warm_up >= joint:
        return test(elbo[:warm_up])
    return replace(test(elbo[warm_up:]), joint=True)
