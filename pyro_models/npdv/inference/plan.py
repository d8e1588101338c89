"""The algorithm's actions, numbered and seeded, for the training loop to run."""

from functools import partial
from itertools import accumulate, islice

import torch

from pyro_models.npdv.inference import closed_form_start
from pyro_models.npdv.inference.sample import Sample
from pyro_models.npdv.inference.schedule import Schedule, resolve
from pyro_models.npdv.inference.stages import NEIGHBOURS, algorithm
from pyro_models.npdv.inference.svi import MinibatchSVI
from pyro_models.npdv.program import Program
from pyro_models.runtime.distributed import Ranks
from pyro_models.runtime.parts import ALONE
from pyro_models.runtime.seeding import seeded, step_seed


class TrainingPlan:
    """`total` actions, of which `done` have run. It can be saved and resumed between any two.

    The program must be untrained. With `own_lengthscales`, no closed-form start replaces its kernel's.
    """

    def __init__(
        self, program: Program, schedule: Schedule, seed: int, ranks: Ranks, *, own_lengthscales: bool = False
    ) -> None:
        self.program, self.seed, self.ranks = program, seed, ranks
        program.synchronise(ranks)
        rows, local = program.data.total, program.model.visualization.keeps_neighbours
        size = schedule.sample_for(rows) if program.is_large else None
        self.schedule = resolve(schedule, rows, keeps_neighbours=local, sample_size=size)
        with seeded(seed + 1, program.data.rows.device):
            self.sample = Sample(program, size) if size else None
        warmed = self.sample.program if self.sample else program
        closed_form = not (schedule.fixes_warm_up or own_lengthscales) and closed_form_start.applies(warmed)
        with seeded(seed, program.data.rows.device):
            closed_form = closed_form and closed_form_start.take(warmed, ranks)
        gradient = {"antithetic": schedule.antithetic, "path_derivative": closed_form}
        # Every rank trains on the whole sample, which is small.
        self.svi = MinibatchSVI(
            warmed, self.schedule.batches(rows), seed, ALONE if size else ranks, **gradient
        )
        self._algorithm = partial(
            algorithm, program, self.svi, self.schedule, ranks, closed_form=closed_form, sample=self.sample
        )
        listed = [(action.stage, action.optional) for action in self._algorithm()]
        self.stages = [stage for stage, _ in listed]
        """The stage of each action. Listing the actions does not run them."""
        # Optional actions use up no seed, so a cap that is not reached has no effect on the result.
        self._numbers = list(accumulate((not optional for _, optional in listed), initial=0))
        self.total = len(self.stages)
        self.start_at(0)

    def start_at(self, done: int) -> None:
        """Skip the first `done` actions, whose results the program must already hold."""
        self.done, model = done, self.program.model
        self._actions = islice(self._algorithm(), done, None)
        if NEIGHBOURS in self.stages[:done]:  # What a map derives from the graph is not saved.
            model.visualization.follow(self.program.lean_moments().mean, model.graph)

    def advance(self) -> str:
        """Run the next action, and return a status for the progress bar."""
        seed = step_seed(self.seed, self._numbers[self.done])
        with seeded(seed, self.program.data.rows.device), torch.enable_grad():
            action = next(self._actions)
            action.run()
        self.done += 1
        elbo, rows = self.svi.history.get("elbo"), self.program.data.total
        return f"{action.stage}, ELBO {elbo[-1] / rows:.1f} a row" if elbo else action.stage
