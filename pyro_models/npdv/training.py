"""The training plan: block coordinate ascent on the program's objective."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import partial
from typing import Any

import pyro
import torch

from pyro_models.errors import TrainingError
from pyro_models.npdv.model import PENALTIES
from pyro_models.npdv.program import Program
from pyro_models.runtime.history import History, record
from pyro_models.runtime.options import check_positive, check_whole
from pyro_models.runtime.parts import Batch
from pyro_models.runtime.seeding import seeded, step_seed
from pyro_models.runtime.terms import site_terms, trace_pair


@dataclass(frozen=True)
class Schedule:
    """`warm_up` SVI steps on the bare model, the map's layout, then `rounds` on the whole objective.

    A round is `round_steps` SVI steps, `round_map_steps` steps of the map, and an update of q(z). With more
    than `batch_size` rows, SVI takes minibatches and sqrt(N / batch_size) times as many steps.
    """

    warm_up: int = 100
    rounds: int = 4
    round_steps: int = 5
    round_map_steps: int = 25
    batch_size: int = 8192
    learning_rate: float = 0.03
    round_learning_rate: float = 0.008

    def __post_init__(self) -> None:
        for field in fields(self)[:-2]:
            check_whole(field.name, getattr(self, field.name), 1 if field.name == "batch_size" else 0)
        check_positive("learning_rate", self.learning_rate)
        check_positive("round_learning_rate", self.round_learning_rate)


class TrainingPlan:
    """A list of `actions`, of which `done` have run. It can be saved and resumed between any two."""

    def __init__(self, program: Program, schedule: Schedule, seed: int) -> None:
        self.program, self.model, self.data = program, program.model, program.data
        self.schedule, self.seed = schedule, seed
        trained = [p for p in program.parameters() if p is not self.model.visualization.embedding]
        self.optimiser = torch.optim.Adam(trained, schedule.learning_rate, betas=(0.9, 0.99), fused=True)
        self.history: History = {}
        self.done = 0
        self._stretch = math.sqrt(max(1, self.data.total / schedule.batch_size))

        layout = self.model.visualization.steps
        warm_up = partial(self.svi_step, self.model.bare)
        self.actions: list[tuple[str, Callable[[], None]]] = [
            *[("latents", warm_up)]
            * round(schedule.warm_up * self.model.visualization.warm_up * self._stretch),
            ("neighbours", self.connect),
            *[("map", partial(self.map_steps, step, 10)) for step in range(0, layout, 10)],
            ("clusters", self.seed_clusters),
            *[("all together", partial(self.joint_round, number)) for number in range(schedule.rounds)],
            ("all together", self.settle),
        ]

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

    def svi_step(self, model: Callable[[Batch], Any]) -> None:
        """One gradient step on q(x), the kernel and the likelihood."""
        step = len(self.history.get("step", ()))
        try:
            with pyro.validation_enabled(step == 0):
                sites = site_terms(*trace_pair(model, self.program.guide, self.minibatch()))
        except torch.linalg.LinAlgError as error:  # type: ignore[attr-defined]
            raise TrainingError(f"training stopped at step {step}: is the kernel valid? {error}") from None
        objective = torch.stack([term.float() for term in sites.values()]).sum()
        self.program.zero_grad()
        (-objective / self.data.total).backward()

        terms = dict.fromkeys(PENALTIES, 0.0) | {name: term.item() for name, term in sites.items()}
        terms["map"] += terms.pop("map_shared", 0.0)
        elbo = sum(value for name, value in terms.items() if name not in PENALTIES)
        terms = {**terms, "elbo": elbo, "objective": sum(terms.values())}
        record(self.history, step, terms)
        self.optimiser.step()

    def minibatch(self) -> Batch:
        data, size = self.data, self.schedule.batch_size
        if data.total <= size:
            return data
        return data.take(torch.randperm(data.total, device=data.rows.device)[:size])

    @torch.no_grad()
    def connect(self) -> None:
        self.program.follow()
        mean = self.program.moments()[0]
        self.model.likelihood.settle(self.model.kernel, mean, self.data)
        self.model.graph.connect(*self.model.likelihood.denoised(self.model.kernel, mean, self.data))
        self.model.visualization.follow(mean, self.model.graph)

    def map_steps(self, first: int, count: int) -> None:
        for step in range(first, first + count):
            self.model.visualization.improve(step)

    def seed_clusters(self) -> None:
        if evidence := self.program.evidence():
            self.model.clustering.seed(evidence)
            self.model.clustering.update(evidence)

    def joint_round(self, number: int) -> None:
        schedule, visualization = self.schedule, self.model.visualization
        self.optimiser.param_groups[0]["lr"] = schedule.round_learning_rate
        for _ in range(round(schedule.round_steps * self._stretch)):
            self.svi_step(self.model)
        self.program.follow()
        visualization.follow(self.program.moments()[0], self.model.graph)
        self.map_steps(visualization.steps + number * schedule.round_map_steps, schedule.round_map_steps)
        if evidence := self.program.evidence():
            self.model.clustering.update(evidence)

    def settle(self) -> None:
        if evidence := self.program.evidence():
            self.model.clustering.conclude(evidence)
        self.model.likelihood.settle(self.model.kernel, self.program.moments()[0], self.data)
        self.program.zero_grad()
        self.program.eval()
