"""ProtoVAE's steps, for every objective and both stages, as the shared training loop runs them."""

import math
import time
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from pyro_models.errors import TrainingError
from pyro_models.protovae.autoencoder import Autoencoder
from pyro_models.protovae.training.checkpoints import Checkpoints, Run, check_finite
from pyro_models.protovae.training.health import CHECK_EVERY, HealthCheck
from pyro_models.protovae.training.plans import Plan
from pyro_models.runtime.distributed import SAME_CHECKPOINT, SAME_JOB, Ranks
from pyro_models.runtime.options import check_whole
from pyro_models.runtime.seeding import seeded, step_seed
from pyro_models.runtime.training.history import record
from pyro_models.runtime.training.loop import Checkpointing, train
from pyro_models.runtime.training.terms import validation

LONG_RUN_HOURS = 12
HISTORY_ROWS = 2000
"""A longer run records every n-th step, so as to keep about this many."""


@dataclass(frozen=True)
class Monitor:
    """Scores to take every `steps` steps of a fit. They go to `monitored_` and change nothing.

    Args:
        steps: The number of training steps between two calls of `score`.
        score: Returns named scores for the encoder so far, which is a function from images (B, C, H, W) in
            [0, 1] to codes (B, d).
    """

    steps: int
    score: Callable[[Callable[[Tensor], Tensor]], Mapping[str, float]]

    def __post_init__(self) -> None:
        check_whole("steps", self.steps, 1)


@dataclass(frozen=True)
class Trainer:
    vae: Autoencoder
    seed: int
    verbose: bool = False
    checkpoints: Checkpoints | None = None
    monitor: Monitor | None = None
    ranks: Ranks = field(default_factory=Ranks)
    read_every: int = 1
    health: HealthCheck | None = None

    def train(self, plan: Plan, title: str, settings: dict[str, Any]) -> Run:
        checkpoints = self.checkpoints
        settings = settings | {name: list(tensor.shape) for name, tensor in plan.constants.items()}
        run = checkpoints.start(plan, settings) if checkpoints else Run(settings)
        self.ranks.require_same(settings, SAME_JOB)
        self.ranks.require_same(run.step, SAME_CHECKPOINT)
        self.ranks.broadcast(*plan.constants.values())
        steps = _Steps(self, plan, run)
        try:
            # A NaN should be reported by the name of its term, not by the first distribution it meets.
            with validation(False), torch.enable_grad():
                train(steps, title, self.ranks, steps.checkpointing(), verbose=self.verbose)
        except TrainingError as error:
            raise TrainingError(f"{error}{steps.last_checkpoint()}") from None
        check_finite(plan, run.step)
        plan.trained.zero_grad()
        plan.trained.eval()
        return run

    def step(self, plan: Plan, step: int) -> tuple[list[str], Tensor]:
        """Take a step, counted from 0, and return its terms' names and values. Nothing is read back."""
        if not plan.trained.training:
            plan.trained.train()
        for optimiser in plan.optimisers:
            optimiser.zero_grad()
        with seeded(step_seed(self.seed, step), self.vae.device):
            terms = plan.gradients(step)
        for optimiser in plan.optimisers:
            optimiser.step()
        return list(terms), torch.stack(list(terms.values())).detach()


class _Steps:
    """A stage's steps for the training loop. The terms of several steps are read back at once."""

    def __init__(self, trainer: Trainer, plan: Plan, run: Run) -> None:
        self.trainer, self.plan, self.run, self.total = trainer, plan, run, plan.steps
        self._saved_step, self._reads, self._fastest, self._scores = run.step, 0, math.inf, ""

    @property
    def done(self) -> int:
        return self.run.step

    def advance(self) -> str:
        started, count = time.monotonic(), self._steps_to_next_read()
        taken = [self.trainer.step(self.plan, self.done + i) for i in range(count)]
        loss = _record(self.plan, self.run, taken)
        self._reads += 1
        self._fastest = min(self._fastest, (time.monotonic() - started) / count)
        if self._reads == 2:
            _warn_if_long(self.total - self.done, self._fastest, self.trainer.vae.device)
        self._check_health()
        self._scores = self._monitor() or self._scores
        return f"loss {loss:.1f}{self._scores}"

    def checkpointing(self) -> Checkpointing | None:
        if (checkpoints := self.trainer.checkpoints) is None:
            return None

        def save() -> None:
            if self.trainer.ranks.writes:
                checkpoints.save(self.plan, self.run)
            self._saved_step = self.done

        return Checkpointing(save, checkpoints.seconds, deadline=checkpoints.deadline, at_end=True)

    def last_checkpoint(self) -> str:
        """A sentence to follow an error's message, if this run has a checkpoint."""
        if (checkpoints := self.trainer.checkpoints) is None or not self._saved_step:
            return ""
        return f". The last good checkpoint, of step {self._saved_step}, is in {checkpoints.folder}"

    def _steps_to_next_read(self) -> int:
        monitor = self.trainer.monitor
        periods = (self.trainer.read_every, CHECK_EVERY, self.total, monitor.steps if monitor else self.total)
        return min(period - self.done % period for period in periods)

    def _check_health(self) -> None:
        if self.trainer.health is not None and self.done % CHECK_EVERY == 0:
            self.plan.trained.eval()
            with seeded(self.trainer.seed, self.trainer.vae.device):
                self.trainer.health(self.done, self.run.history)

    def _monitor(self) -> str:
        monitor, vae = self.trainer.monitor, self.trainer.vae
        if monitor is None or self.done % monitor.steps:
            return ""
        check_finite(self.plan, self.done)
        self.plan.trained.eval()
        with torch.no_grad(), seeded(self.trainer.seed, vae.device):
            scores = monitor.score(lambda images: vae.codes(images.to(vae.device)))
        record(self.run.monitored, self.done, scores)
        return "".join(f", {name} {value:.2f}" for name, value in scores.items())


def _record(plan: Plan, run: Run, steps: list[tuple[list[str], Tensor]]) -> float:
    """Read the terms of the steps just taken into the history, and return the last loss."""
    for names, values in steps:
        terms: dict[str, float] = dict(zip(names, values.tolist(), strict=True))
        run.step += 1
        kept = run.step % math.ceil(plan.steps / HISTORY_ROWS) == 0 or run.step == plan.steps
        record(run.history if kept else {}, run.step, terms)
    return terms["loss"]


def _warn_if_long(steps: int, seconds_a_step: float, device: torch.device) -> None:
    if (hours := steps * seconds_a_step / 3600) >= LONG_RUN_HOURS:
        span = f"{hours / 24:.0f} days" if hours >= 48 else f"{hours:.0f} hours"
        warnings.warn(
            f"at {seconds_a_step:.2f} s a step on {device}, the remaining {steps:,} steps will take about "
            f"{span}; for a laptop use the cpu preset (--preset cpu), or ask for fewer steps",
            stacklevel=6,
        )
