"""SVI steps on the program: in one process, or with each minibatch shared among several."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from pyro import poutine
from pyro.distributions.util import detach
from pyro.poutine.messenger import Messenger
from torch import Tensor

from pyro_models.errors import InputError, TrainingError
from pyro_models.guides.draws import Mirrored
from pyro_models.npdv.model import PENALTIES, NPDVGuide
from pyro_models.npdv.program import Program
from pyro_models.priors import MixturePrior, Prior
from pyro_models.runtime.averaging import averaged
from pyro_models.runtime.distributed import Ranks
from pyro_models.runtime.parts import Batch
from pyro_models.runtime.seeding import seeded, step_seed
from pyro_models.runtime.training.history import History, record
from pyro_models.runtime.training.row_adam import RowAdam
from pyro_models.runtime.training.terms import site_terms, trace_pair, validation

Model = Callable[[Batch], Any]
STEPS_BETWEEN_READS = 10
HELD_FROM = 3000
"""Rows beyond which a mixture that training leaves alone is drawn once."""


class MinibatchSVI:
    """SVI on q(x), the kernel and the likelihood. A step reads nothing back from the device."""

    def __init__(
        self,
        program: Program,
        batches: int,
        seed: int,
        ranks: Ranks,
        *,
        antithetic: bool = False,
        path_derivative: bool = False,
    ) -> None:
        self.program, self.data, self.seed, self.ranks = program, program.data, seed, ranks
        if (smallest := len(self.data.rows) // batches) < ranks.size:
            raise InputError(f"a minibatch of {smallest} rows cannot be shared among {ranks.size} processes")
        program.guide.latents.check_batches(batches)
        self.batches = batches
        """The minibatches in an epoch, which visits each row once."""
        self.antithetic, self.path_derivative = antithetic and batches == 1, path_derivative
        embedding = program.model.visualization.embedding
        trained = [parameter for parameter in program.parameters() if parameter is not embedding]
        self.optimiser = RowAdam(program.parameter_groups(trained))
        self.history: History = {}
        self._unread: list[tuple[list[str], Tensor]] = []
        self._epoch: tuple[int, tuple[Tensor, ...]] = (-1, ())
        prior, held = program.model.prior, None
        fixed = not (program.model.clustering.moves_latents or list(prior.parameters()))
        if fixed and isinstance(prior, MixturePrior) and self.data.total > HELD_FROM:
            with self._seeded(3, 0):
                held = HeldPrior(prior)
        self._loss = averaged(partial(_loss, program, path_derivative, held), trained, ranks)

    @property
    def steps(self) -> int:
        return len(self.history.get("step", ())) + len(self._unread)

    def step(self, model: Model, learning_rate: float, betas: tuple[float, float]) -> None:
        self.backward(model)
        for group in self.optimiser.param_groups:
            group.update(lr=learning_rate * group["rate"], betas=betas)
        self.optimiser.step()
        if self.steps == 1 or len(self._unread) == STEPS_BETWEEN_READS:
            self.read_terms()

    def backward(self, model: Model) -> None:
        """The gradient of minus the objective per row, on the next minibatch.

        All ranks draw the same random numbers. Each uses them for other rows, so the mean is unbiased.
        """
        rows = self._rows()
        batch = self._share(rows)
        mirrored = self.antithetic and self.steps % 2 == 1
        try:
            with self._seeded(1, self.steps - mirrored), validation(self.steps == 0):
                loss, names, terms = self._loss(model, batch, len(batch.rows) / len(rows), mirrored)
        except torch.linalg.LinAlgError as error:  # type: ignore[attr-defined]
            self.read_terms()  # The cause may be an earlier step.
            raise TrainingError(
                f"training stopped at step {self.steps}: is the kernel valid? {error}"
            ) from None
        self.optimiser.zero_grad()
        loss.backward()
        for table in self.optimiser.param_groups[0]["params"]:
            if table.grad is not None and table.grad.is_sparse and table.grad._nnz() > len(rows):
                table.grad = table.grad.coalesce()  # A guide selected from it twice.
        self._unread.append((names, self.ranks.sum(terms)[0]))

    def note(self, terms: dict[str, Tensor]) -> None:
        """Count a step that was taken elsewhere, with these terms."""
        self._unread.append((list(terms), torch.stack(list(terms.values()))))

    def read_terms(self) -> None:
        """Bring `history` up to date, or stop if a term was not finite."""
        unread, self._unread = self._unread, []
        for names, values in unread:
            terms = dict.fromkeys(PENALTIES, 0.0) | dict(zip(names, values.tolist(), strict=True))
            terms["map"] += terms.pop("map_shared", 0.0)
            elbo = sum(value for name, value in terms.items() if name not in PENALTIES)
            try:
                record(self.history, self.steps, {**terms, "elbo": elbo, "objective": sum(terms.values())})
            except TrainingError as error:
                failed_gp = math.isnan(terms.get("y", 0.0))
                raise TrainingError(f"{error}{'; is the kernel valid?' * failed_gp}") from None

    def _rows(self) -> Tensor:
        if self.batches == 1:
            return self.data.rows
        epoch, number = divmod(self.steps, self.batches)
        if epoch != self._epoch[0]:
            with self._seeded(2, epoch):
                order = torch.randperm(len(self.data.rows), device=self.data.rows.device)
            self._epoch = epoch, order.tensor_split(self.batches)
        return self._epoch[1][number]

    def _seeded(self, stream: int, number: int) -> AbstractContextManager[None]:
        """Users' seeds are below 2^32, so the streams differ from each other and from the plan's."""
        return seeded(step_seed(self.seed + stream * 2**32, number), self.data.rows.device)

    def _share(self, rows: Tensor) -> Batch:
        if self.ranks.size == 1:
            return self.data if self.batches == 1 else replace(self.data.take(rows), sparse=True)
        return replace(self.data.take(self.ranks.share(rows)), ranks=self.ranks)


class _PathDerivative(Messenger):
    """Holds the parameters of a Gaussian q(x) constant in log q(x).

    That drops a term of the gradient whose mean is zero, and with it all the noise where q is the exact
    posterior (Roeder, Wu and Duvenaud 2017).
    """

    def _pyro_sample(self, site: Any) -> None:
        if site["name"] == "x":
            if site["value"] is None:
                site["value"] = site["fn"].rsample()
            site["fn"] = detach(site["fn"])


class HeldPrior:
    """One draw of the prior's own sites, and their terms, for steps in which their posterior cannot change.

    Drawing a thousand components anew would take a quarter of each step. The one that holds the points is
    all but certain.
    """

    @torch.no_grad()
    def __init__(self, prior: Prior) -> None:
        model_trace, self.draw = trace_pair(prior, prior.guide)
        self.terms = site_terms(model_trace, self.draw)


def objective_terms(
    model: Model,
    guide: NPDVGuide,
    batch: Batch,
    held: HeldPrior | None,
    *,
    mirrored: bool,
    path_derivative: bool,
) -> dict[str, Tensor]:
    """Each site's term of the objective, from one draw."""
    drawing: Model = guide.points if held else guide
    drawing = Mirrored("x")(drawing) if mirrored else drawing
    drawing = _PathDerivative()(drawing) if path_derivative else drawing
    model_trace, guide_trace = trace_pair(poutine.replay(model, held.draw) if held else model, drawing, batch)
    for name in held.terms if held else ():
        model_trace.remove_node(name)
    return {
        name: term.float()
        for name, term in ((held.terms if held else {}) | site_terms(model_trace, guide_trace)).items()
    }


def _loss(
    program: Program,
    path_derivative: bool,
    held: HeldPrior | None,
    model: Model,
    batch: Batch,
    share: float,
    mirrored: bool,
) -> tuple[Tensor, list[str], Tensor]:
    """A rank's loss, whose mean over the ranks is the minibatch's; and its `share` of each site's term."""
    sites = objective_terms(
        model, program.guide, batch, held, mirrored=mirrored, path_derivative=path_derivative
    )
    terms = share * torch.stack(list(sites.values()))
    return terms.sum() * (-batch.ranks.size / batch.total), list(sites), terms.detach()
