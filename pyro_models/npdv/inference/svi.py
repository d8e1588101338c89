"""SVI steps on the program: in one process, or with each minibatch shared among several."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from pyro.distributions.util import detach
from pyro.poutine.messenger import Messenger
from torch import Tensor

from pyro_models.errors import InputError, TrainingError
from pyro_models.guides.draws import Mirrored
from pyro_models.npdv.model import PENALTIES
from pyro_models.npdv.program import Program
from pyro_models.runtime.averaging import averaged
from pyro_models.runtime.distributed import Ranks
from pyro_models.runtime.parts import Batch
from pyro_models.runtime.seeding import seeded, step_seed
from pyro_models.runtime.training.history import History, record
from pyro_models.runtime.training.row_adam import RowAdam
from pyro_models.runtime.training.terms import site_terms, trace_pair, validation

Model = Callable[[Batch], Any]
STEPS_BETWEEN_READS = 10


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
        if (smallest := self.data.total // batches) < ranks.size:
            raise InputError(f"a minibatch of {smallest} rows cannot be shared among {ranks.size} processes")
        program.guide.latents.check_batches(batches)
        self.batches = batches
        """The minibatches in an epoch, which visits each row once."""
        self.antithetic = antithetic and batches == 1
        embedding = program.model.visualization.embedding
        trained = [parameter for parameter in program.parameters() if parameter is not embedding]
        self.optimiser = RowAdam(program.parameter_groups(trained))
        self.history: History = {}
        self._unread: list[tuple[list[str], Tensor]] = []
        self._epoch: tuple[int, tuple[Tensor, ...]] = (-1, ())
        self._loss = averaged(partial(_loss, program, path_derivative), trained, ranks)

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
                order = torch.randperm(self.data.total, device=self.data.rows.device)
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


def _loss(
    program: Program, path_derivative: bool, model: Model, batch: Batch, share: float, mirrored: bool
) -> tuple[Tensor, list[str], Tensor]:
    """A rank's loss, whose mean over the ranks is the minibatch's; and its `share` of each site's term."""
    guide = Mirrored("x")(program.guide) if mirrored else program.guide
    guide = _PathDerivative()(guide) if path_derivative else guide
    sites = site_terms(*trace_pair(model, guide, batch))
    terms = share * torch.stack([term.float() for term in sites.values()])
    return terms.sum() * (-batch.ranks.size / batch.total), list(sites), terms.detach()
