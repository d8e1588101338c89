"""NPDV's training algorithm: block coordinate ascent on the program's objective, in stages.

A stage is a generator. It yields its work as actions, and returns its result for the stages after it.
`TrainingPlan` runs the actions, and skips those that a checkpoint has already done. So only an action may
change the model, and a stage reads its result from the parts, which a checkpoint restores.

An action's number decides its seed, and is where a checkpoint resumes: see docs/architecture.md.
"""

from collections.abc import Callable, Generator
from functools import partial
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor

from pyro_models.clustering.assignments import Evidence
from pyro_models.kernels.relevance import LengthscaleSteps, inverse_lengthscales
from pyro_models.neighbours.graph import NeighbourGraph
from pyro_models.npdv.inference.convergence import ConvergenceTest
from pyro_models.npdv.inference.schedule import CONVERGING_BETAS, ROUND_BETAS, ResolvedSchedule
from pyro_models.npdv.inference.svi import STEPS_BETWEEN_READS, MinibatchSVI
from pyro_models.npdv.model import NPDVModel
from pyro_models.npdv.program import Moments, Program
from pyro_models.priors import MixturePrior
from pyro_models.runtime.distributed import Ranks
from pyro_models.visualization import Visualization

MAP_STEPS_PER_ACTION = 10
FEWEST_STEPS = 40
"""After the closed-form start. Adam's first steps lower the ELBO, and that dip would pass for a plateau."""
NEIGHBOURS = "neighbours"


class Action(NamedTuple):
    """The work between two possible checkpoints, and its stage's name in the progress bar."""

    stage: str
    run: Callable[[], object]
    optional: bool = False
    """Whether it may find nothing left to do. Such an action gets no seed of its own from the plan."""


Result = TypeVar("Result")
Stage = Generator[Action, None, Result]


def algorithm(
    program: Program,
    svi: MinibatchSVI,
    schedule: ResolvedSchedule,
    ranks: Ranks,
    *,
    closed_form: bool = False,
) -> Stage[None]:
    """A whole fit. Ranks share the SVI steps and the mixture's statistics; each lays out the whole map."""
    visualization, map_steps = program.model.visualization, program.model.visualization.steps
    latents = yield from warm_up(program, svi, schedule, closed_form=closed_form)
    graph = yield from find_neighbours(program.model, latents)
    embedding = yield from lay_out_map(visualization, map_steps)
    yield from start_clusters(program, latents, graph, embedding, ranks)
    latents, embedding = yield from joint_rounds(program, svi, schedule, graph, ranks)
    yield from finish(program, svi, latents, graph, embedding, ranks)


def warm_up(
    program: Program, svi: MinibatchSVI, schedule: ResolvedSchedule, *, closed_form: bool
) -> Stage[Moments]:
    """SVI on the model without its map and clustering factors. Returns the moments of q(x).

    After the `closed_form` start, which is near the optimum, the test of convergence may end it sooner.
    """

    def steps(on_a_full_batch: int) -> int:
        return schedule.svi_steps(on_a_full_batch * program.model.visualization.warm_up, program.data.total)

    def rate(step: int) -> float:
        return schedule.warm_up_rate(step / steps(schedule.warm_up))

    most = steps(schedule.max_warm_up or schedule.warm_up)
    fixed = 0 if closed_form else min(steps(schedule.warm_up), most)
    for step in range(fixed):
        yield Action("latents", partial(svi.step, program.model.bare, rate(step), schedule.betas))
    if fixed < most:
        test = ConvergenceTest.of(program, schedule)
        yield from _until_converged(program, svi, test, rate, range(fixed, most), steps(FEWEST_STEPS))
    svi.read_terms()  # A term that is not finite is named before the latents are used.
    return program.moments()


def find_neighbours(model: NPDVModel, latents: Moments) -> Stage[NeighbourGraph]:
    """Build the graph from the latents and the GP's reconstruction of the rows, and start the map on it."""

    @torch.no_grad()
    def run() -> None:
        mean, kernel = latents.mean, model.kernel
        model.likelihood.fit_inducing(kernel, mean, model.data)
        features, reconstruction = model.likelihood.denoised(kernel, mean, model.data)
        model.graph.connect(mean, inverse_lengthscales(kernel, mean), features, reconstruction)
        del features, reconstruction  # Each is as large as the data.
        model.visualization.initialise(mean, model.graph)

    yield Action(NEIGHBOURS, run)
    return model.graph


def lay_out_map(visualization: Visualization, steps: int) -> Stage[Tensor]:
    """Optimise the map with the latents fixed. Returns V, (N, n_components)."""
    for first in range(0, steps, MAP_STEPS_PER_ACTION):
        yield Action("map", partial(_map_steps, visualization, first, MAP_STEPS_PER_ACTION))
    return visualization.embedding.detach()


def start_clusters(
    program: Program, latents: Moments, graph: NeighbourGraph, embedding: Tensor, ranks: Ranks
) -> Stage[None]:
    """Initialise q(z) and the mixture's posterior, for a clustering that `moves_latents`."""

    def run() -> None:
        program.synchronise(ranks)
        if evidence := cluster_evidence(program.model, latents, graph, embedding, ranks):
            program.model.clustering.seed(evidence)
            program.model.clustering.update(evidence)

    yield Action("clusters", run)


def joint_rounds(
    program: Program, svi: MinibatchSVI, schedule: ResolvedSchedule, graph: NeighbourGraph, ranks: Ranks
) -> Stage[tuple[Moments, Tensor]]:
    """Update q(x), the map and q(z) in turn, on the whole objective. Returns the moments of q(x), and V."""
    model, visualization, count = program.model, program.model.visualization, schedule.round_map_steps

    def run(number: int) -> None:
        program.synchronise(ranks)
        latents = _joint_svi(program, svi, schedule)
        with torch.no_grad():
            graph.update_latents(latents.mean, inverse_lengthscales(model.kernel, latents.mean))
        visualization.follow(latents.mean, graph)
        embedding = _map_steps(visualization, visualization.steps + number * count, count)
        if evidence := cluster_evidence(model, latents, graph, embedding, ranks):
            model.clustering.update(evidence)

    for number in range(schedule.rounds):
        yield Action("all together", partial(run, number))
    return program.moments(), visualization.embedding.detach()


def finish(
    program: Program,
    svi: MinibatchSVI,
    latents: Moments,
    graph: NeighbourGraph,
    embedding: Tensor,
    ranks: Ranks,
) -> Stage[None]:
    """Conclude the posterior over clusters, fit q(U) to all rows, and put the program in evaluation mode."""
    model = program.model

    def run() -> None:
        program.zero_grad()
        svi.optimiser.state.clear()
        if evidence := cluster_evidence(model, latents, graph, embedding, ranks):
            model.clustering.conclude(evidence)
        model.likelihood.fit_inducing(model.kernel, latents.mean, model.data)
        program.synchronise(ranks)
        program.eval()

    yield Action("clusters", run)


def cluster_evidence(
    model: NPDVModel, latents: Moments, graph: NeighbourGraph, embedding: Tensor, ranks: Ranks
) -> Evidence | None:
    """What q(z) is updated from, or None if the prior is not a mixture."""
    if not isinstance(model.prior, MixturePrior):
        return None
    usable = embedding if model.visualization.keeps_neighbours else None
    return Evidence(model.prior, latents.mean, latents.variance, graph, usable, ranks)


def _until_converged(
    program: Program,
    svi: MinibatchSVI,
    test: ConvergenceTest,
    rate: Callable[[int], float],
    steps: range,
    fewest: int,
) -> Stage[None]:
    """Actions for all the `steps` that are allowed. Those after convergence do nothing.

    The test reads only the history, which a checkpoint holds and the ranks share.
    """
    lengthscales = LengthscaleSteps(program.model.kernel)

    def run(block: range) -> None:
        svi.read_terms()
        if svi.steps < block.start:
            return
        if svi.steps >= fewest and svi.ranks.any(test(svi.history["elbo"]).converged)[0]:
            return
        for step in block:
            with lengthscales.relative():
                svi.step(program.model.bare, rate(step), CONVERGING_BETAS)

    for first in range(0, len(steps), STEPS_BETWEEN_READS):
        yield Action("latents", partial(run, steps[first : first + STEPS_BETWEEN_READS]), optional=True)


def _joint_svi(program: Program, svi: MinibatchSVI, schedule: ResolvedSchedule) -> Moments:
    with program.model.visualization.frozen():
        for _ in range(schedule.svi_steps(schedule.round_steps, program.data.total)):
            svi.step(program.model, schedule.round_learning_rate, ROUND_BETAS)
    svi.read_terms()
    return program.moments()


def _map_steps(visualization: Visualization, first: int, count: int) -> Tensor:
    for step in range(first, first + count):
        visualization.improve(step)
    return visualization.embedding.detach()
