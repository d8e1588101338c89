"""The algorithm's actions, numbered and seeded, for the training loop to run."""

from itertools import islice

import torch

from pyro_models.npdv.inference.schedule import Schedule, resolve
from pyro_models.npdv.inference.stages import NEIGHBOURS, algorithm
from pyro_models.npdv.inference.svi import MinibatchSVI
from pyro_models.npdv.program import Program
from pyro_models.runtime.distributed import Ranks
from pyro_models.runtime.seeding import seeded, step_seed


class TrainingPlan:
    """`total` actions, of which `done` have run. It can be saved and resumed between any two."""

    def __init__(self, program: Program, schedule: Schedule, seed: int, ranks: Ranks) -> None:
        self.program, self.seed, self.ranks = program, seed, ranks
        program.synchronise(ranks)
        rows, local = program.data.total, program.model.visualization.keeps_neighbours
        self.schedule = resolve(schedule, rows, keeps_neighbours=local)
        self.svi = MinibatchSVI(
            program, -(-rows // self.schedule.batch_size), seed, ranks, antithetic=schedule.antithetic
        )
        self.stages = [action.stage for action in algorithm(program, self.svi, self.schedule, ranks)]
        """The stage of each action. Listing the actions does not run them."""
        self.total = len(self.stages)
        self.start_at(0)

    def start_at(self, done: int) -> None:
        """Skip the first `done` actions, whose results the program must already hold."""
        self.done, model = done, self.program.model
        self._actions = islice(algorithm(self.program, self.svi, self.schedule, self.ranks), done, None)
        if NEIGHBOURS in self.stages[:done]:  # What a map derives from the graph is not saved.
            model.visualization.follow(self.program.moments().mean, model.graph)

    def advance(self) -> str:
        """Run the next action, and return a status for the progress bar."""
        with seeded(step_seed(self.seed, self.done), self.program.data.rows.device), torch.enable_grad():
            action = next(self._actions)
            action.run()
        self.done += 1
        elbo, rows = self.svi.history.get("elbo"), self.program.data.total
        return f"{action.stage}, ELBO {elbo[-1] / rows:.1f} a row" if elbo else action.stage
