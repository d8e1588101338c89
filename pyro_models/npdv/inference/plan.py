"""The training plan: block coordinate ascent on the program's objective."""

from collections.abc import Callable
from functools import partial

import torch

from pyro_models.npdv.inference.schedule import STEADY, Schedule, pace
from pyro_models.npdv.inference.svi import Stepper
from pyro_models.npdv.program import Program
from pyro_models.runtime.distributed import Ranks
from pyro_models.runtime.seeding import seeded, step_seed

LEAST_VISITS = 0.16


class TrainingPlan:
    """A list of `actions`, of which `done` have run. It can be saved and resumed between any two.

    Several ranks share the SVI steps and the mixture's statistics. Each holds all rows and draws the map.
    """

    def __init__(self, program: Program, schedule: Schedule, seed: int, ranks: Ranks) -> None:
        self.program, self.model, self.data = program, program.model, program.data
        self.schedule, self.seed, self.ranks = schedule, seed, ranks
        self.agree()
        near = self.model.visualization.keeps_neighbours
        self.pace = pace(schedule, self.data.total, neighbours_suffice=near)
        self.svi = Stepper(program, -(-self.data.total // self.pace.batch_size), seed, ranks)
        self.done = 0

        layout, rounds = self.model.visualization.steps, self.pace.rounds
        warm_up = self.stretched(self.pace.warm_up * self.model.visualization.warm_up)
        self.actions: list[tuple[str, Callable[[], None]]] = [
            *[("latents", partial(self.warm_up_step, step / warm_up)) for step in range(warm_up)],
            ("neighbours", self.connect),
            *[("map", partial(self.map_steps, step, 10)) for step in range(0, layout, 10)],
            ("clusters", self.seed_clusters),
            *[("all together", partial(self.joint_round, number)) for number in range(rounds)],
            ("all together", self.settle),
        ]

    def stretched(self, steps: int) -> int:
        """The minibatch steps that stand for `steps` on all rows."""
        return round(steps * max(1, self.svi.batches * LEAST_VISITS))

    def advance(self) -> str:
        """Run the next action, and return its stage's name."""
        stage, action = self.actions[self.done]
        with seeded(step_seed(self.seed, self.done), self.data.rows.device), torch.enable_grad():
            action()
        self.done += 1
        return stage

    def resume(self, done: int) -> None:
        """Go on from a restored program."""
        self.done = done
        if any(action == self.connect for _, action in self.actions[:done]):
            self.model.visualization.follow(self.program.moments()[0], self.model.graph)

    def agree(self) -> None:
        """Give all ranks the first one's program. Threads and GPUs round sums in no fixed order."""
        if self.ranks.size > 1:
            self.ranks.broadcast(*self.program.tensors().values())

    def warm_up_step(self, progress: float) -> None:
        share = self.pace.last_rate + (1 - self.pace.last_rate) * min(1, 2 * (1 - progress))
        self.svi.step(self.model.bare, share * self.pace.learning_rate, self.pace.betas)

    @torch.no_grad()
    def connect(self) -> None:
        self.svi.read_terms()
        self.program.follow()
        mean = self.program.moments()[0]
        self.model.likelihood.settle(self.model.kernel, mean, self.data)
        self.model.graph.connect(*self.model.likelihood.denoised(self.model.kernel, mean, self.data))
        self.model.visualization.follow(mean, self.model.graph)

    def map_steps(self, first: int, count: int) -> None:
        for step in range(first, first + count):
            self.model.visualization.improve(step)

    def seed_clusters(self) -> None:
        self.agree()
        if evidence := self.program.evidence(self.ranks):
            self.model.clustering.seed(evidence)
            self.model.clustering.update(evidence)

    def joint_round(self, number: int) -> None:
        schedule, visualization = self.schedule, self.model.visualization
        self.agree()
        with visualization.held():
            for _ in range(self.stretched(schedule.round_steps)):
                self.svi.step(self.model, schedule.round_learning_rate, STEADY.betas)
        self.svi.read_terms()
        self.program.follow()
        visualization.follow(self.program.moments()[0], self.model.graph)
        count = self.pace.round_map_steps
        self.map_steps(visualization.steps + number * count, count)
        if evidence := self.program.evidence(self.ranks):
            self.model.clustering.update(evidence)

    def settle(self) -> None:
        self.program.zero_grad()
        self.svi.optimiser.state.clear()
        if evidence := self.program.evidence(self.ranks):
            self.model.clustering.conclude(evidence)
        self.model.likelihood.settle(self.model.kernel, self.program.moments()[0], self.data)
        self.agree()
        self.program.eval()
