"""NPDV's training algorithm: block coordinate ascent on the program's objective, in stages.

A stage is a generator, which yields its work as actions. `TrainingPlan` runs the actions, and skips those
that a checkpoint has already done. So only an action may change the program, and each reads what it needs
from the program, which a checkpoint restores.

An action's number decides its seed, and is where a checkpoint resumes: see docs/architecture.md.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import torch

from pyro_models.clustering.assignments import Evidence
from pyro_models.kernels.relevance import LengthscaleSteps, inverse_lengthscales
from pyro_models.npdv.inference.convergence import ConvergenceTest
from pyro_models.npdv.inference.row_passes import improve_rows
from pyro_models.npdv.inference.sample import Sample
from pyro_models.npdv.inference.schedule import CONVERGING_BETAS, ROUND_BETAS, ResolvedSchedule
from pyro_models.npdv.inference.svi import STEPS_BETWEEN_READS, MinibatchSVI
from pyro_models.npdv.program import Program
from pyro_models.priors import MixturePrior
from pyro_models.runtime.distributed import Ranks
from pyro_models.visualization import Visualization

MAP_STEPS_PER_ACTION, ROWS_PER_ACTION = 10, 2**15
FEWEST_STEPS = 40
"""After the closed-form start. Adam's first steps lower the ELBO, and that dip would pass for a plateau."""
NEIGHBOURS = "neighbours"


class Action(NamedTuple):
    """The work between two possible checkpoints, and its stage's name in the progress bar."""

    stage: str
    run: Callable[[], object]
    optional: bool = False
    """Whether it may find nothing left to do. Such an action gets no seed of its own from the plan."""


Stage = Iterator[Action]


def algorithm(
    program: Program,
    svi: MinibatchSVI,
    schedule: ResolvedSchedule,
    ranks: Ranks,
    *,
    closed_form: bool = False,
    sample: Sample | None = None,
) -> Stage:
    """A whole fit. With a `sample`, `svi` is on that."""
    visualization = program.model.visualization
    yield from warm_up(svi.program, svi, schedule, closed_form=closed_form)
    if sample:
        yield from fit_all_rows(sample, svi, schedule, ranks)
    yield from find_neighbours(program)
    yield from lay_out_map(visualization, visualization.steps)
    yield from start_clusters(program, ranks)
    yield from joint_rounds(program, svi, schedule, ranks)
    yield from finish(program, svi, ranks)


def warm_up(program: Program, svi: MinibatchSVI, schedule: ResolvedSchedule, *, closed_form: bool) -> Stage:
    """SVI on the model without its map and clustering factors.

    After the `closed_form` start, which is near the optimum, the test of convergence may end it sooner.

    The posterior of the inducing values has a closed form, which on a minibatch is the batch's own.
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
        test = ConvergenceTest.of(program.data, schedule)
        yield from _until_converged(program, svi, test, rate, range(fixed, most), steps(FEWEST_STEPS))
    svi.read_terms()  # A term that is not finite is named before the latents are used.


def fit_all_rows(sample: Sample, svi: MinibatchSVI, schedule: ResolvedSchedule, ranks: Ranks) -> Stage:
    """After a warm-up on a sample: fit every row's q(x) to the kernel and the likelihood."""
    program = sample.whole

    def start() -> None:
        program.synchronise(ranks)
        ranks.broadcast(*sample.latents.parameters())
        sample.start_all_rows()

    yield Action("latents", start)
    improve = partial(improve_rows, program, program.model.bare, path_derivative=svi.path_derivative)
    for places in program.data.rows.tensor_split(-(-program.data.total // ranks.size // ROWS_PER_ACTION)):
        yield Action("latents", partial(improve, places, schedule.row_rates()))


def find_neighbours(program: Program) -> Stage:
    """Build the graph from the latents and the GP's reconstruction of the rows, and start the map on it."""
    model = program.model

    @torch.no_grad()
    def run() -> None:
        mean = program.lean_moments().mean
        model.likelihood.fit_inducing(model.kernel, mean, model.data)
        if program.is_large:
            model.graph.connect_rows(
                mean, inverse_lengthscales(model.kernel, mean), partial(program.denoised, mean)
            )
        else:
            model.graph.connect(
                mean, inverse_lengthscales(model.kernel, mean), *program.denoised(mean, slice(None))
            )
        model.visualization.initialise(mean, model.graph)

    yield Action(NEIGHBOURS, run)


def lay_out_map(visualization: Visualization, steps: int) -> Stage:
    """Optimise the map with the latents fixed."""
    for first in range(0, steps, MAP_STEPS_PER_ACTION):
        yield Action("map", partial(_map_steps, visualization, first, MAP_STEPS_PER_ACTION))


def start_clusters(program: Program, ranks: Ranks) -> Stage:
    """Initialise q(z) and the mixture's posterior, for a clustering that `moves_latents`."""

    def run() -> None:
        program.synchronise(ranks)
        if not program.is_large and (evidence := cluster_evidence(program, ranks)):
            program.model.clustering.seed(evidence)
            program.model.clustering.update(evidence)

    yield Action("clusters", run)


def joint_rounds(program: Program, svi: MinibatchSVI, schedule: ResolvedSchedule, ranks: Ranks) -> Stage:
    """Update q(x), the map and q(z) in turn, on the whole objective.

    The t-SNE factor holds each point's neighbours at their posterior means, so that it is a sum over points:
    x_n feels its own affinities, not those of others for it.
    """
    model, visualization, count = program.model, program.model.visualization, schedule.round_map_steps

    def run(number: int) -> None:
        program.synchronise(ranks)
        _joint_svi(program, svi, schedule)
        mean = program.lean_moments().mean
        with torch.no_grad():
            model.graph.update_latents(mean, inverse_lengthscales(model.kernel, mean))
        visualization.follow(mean, model.graph)
        _map_steps(visualization, visualization.steps + number * count, count)
        if not program.is_large and (evidence := cluster_evidence(program, ranks)):
            model.clustering.update(evidence)

    for number in range(schedule.rounds):
        yield Action("all together", partial(run, number))


def finish(program: Program, svi: MinibatchSVI, ranks: Ranks) -> Stage:
    """Conclude the posterior over clusters, fit q(U) to all rows, and put the program in evaluation mode."""
    model = program.model

    def run() -> None:
        program.zero_grad()
        svi.optimiser.state.clear()
        model.visualization.rest()
        if evidence := cluster_evidence(program, ranks):
            model.clustering.conclude(evidence)
        model.likelihood.fit_inducing(model.kernel, (evidence or program.lean_moments()).mean, model.data)
        program.synchronise(ranks)
        program.eval()

    yield Action("clusters", run)


def cluster_evidence(program: Program, ranks: Ranks) -> Evidence | None:
    """What q(z) is updated from, or None if the prior is not a mixture."""
    model = program.model
    if not isinstance(model.prior, MixturePrior):
        return None
    embedding = model.visualization.embedding.detach() if model.visualization.keeps_neighbours else None
    return Evidence(model.prior, *program.lean_moments(), model.graph, embedding, ranks)


def _until_converged(
    program: Program,
    svi: MinibatchSVI,
    test: ConvergenceTest,
    rate: Callable[[int], float],
    steps: range,
    fewest: int,
) -> Stage:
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


def _joint_svi(program: Program, svi: MinibatchSVI, schedule: ResolvedSchedule) -> None:
    rates = [schedule.round_learning_rate] * schedule.joint_steps(program.data.total)
    with program.model.visualization.frozen():
        if program.is_large:
            rows, ranks = program.data.rows, program.data.ranks
            for terms in improve_rows(
                program, program.model, rows, rates, path_derivative=svi.path_derivative
            ):
                svi.note(dict(zip(terms, ranks.sum(*terms.values()), strict=True)))
        else:
            for rate in rates:
                svi.step(program.model, rate, ROUND_BETAS)
    svi.read_terms()


def _map_steps(visualization: Visualization, first: int, count: int) -> None:
    for step in range(first, first + count):
        visualization.improve(step)
