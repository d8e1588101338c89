"""The one training loop, for every objective and both stages."""

import math
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from pyro_models.errors import TrainingError
from pyro_models.protovae.autoencoder import Autoencoder
from pyro_models.protovae.training.checkpoints import Checkpoints, Run, check_finite
from pyro_models.protovae.training.plans import Plan
from pyro_models.runtime.distributed import SAME_CHECKPOINT, SAME_JOB, Ranks
from pyro_models.runtime.options import check_whole
from pyro_models.runtime.seeding import seeded, step_seed
from pyro_models.runtime.training.history import record
from pyro_models.runtime.training.interrupts import deferred_stop
from pyro_models.runtime.training.progress import progress_bar
from pyro_models.runtime.training.terms import validation

LONG_RUN_HOURS = 12
HISTORY_ROWS = 2000
"""A longer run records every n-th step, so as to keep about this many."""


@dataclass(frozen=True)
class Monitor:
    """Scores to take every `steps` steps of a fit. They go to `monitored_` and change nothing.

    `score` is given the encoder so far: a function from images (B, C, H, W) in [0, 1] to codes (B, d).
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

    def train(self, plan: Plan, title: str, settings: dict[str, Any]) -> Run:
        checkpoints = self.checkpoints
        settings = settings | {name: list(tensor.shape) for name, tensor in plan.constants.items()}
        run = checkpoints.start(plan, settings) if checkpoints else Run(settings)
        self.ranks.require_same(settings, SAME_JOB)
        self.ranks.require_same(run.step, SAME_CHECKPOINT)
        self.ranks.broadcast(*plan.constants.values())
        saved_at, saved_step = time.monotonic(), run.step
        looks, fastest, watched = 0, math.inf, ""

        def last_checkpoint() -> str:
            if checkpoints is None or not saved_step:
                return ""
            return f". The last good checkpoint, of step {saved_step}, is in {checkpoints.folder}"

        with (
            _failure_note(last_checkpoint),
            deferred_stop() if checkpoints else nullcontext(threading.Event()) as stop,
            progress_bar(title, plan.steps, show=self.verbose, done=run.step) as advance,
            # A NaN should be reported by the name of its term, not by the first distribution it meets.
            validation(False),
            torch.enable_grad(),
        ):
            while run.step < plan.steps:
                started, count = time.monotonic(), self._steps_to_next_look(plan, run.step)
                loss = _record(plan, run, [self.step(plan, run.step + i) for i in range(count)])
                looks, fastest = looks + 1, min(fastest, (time.monotonic() - started) / count)
                if looks == 2:
                    _warn_if_long(plan.steps - run.step, fastest, self.vae.device)
                watched = self._watch(plan, run) or watched
                for _ in range(count):
                    advance(f"loss {loss:.1f}{watched}")
                if checkpoints is None:
                    continue
                due = time.monotonic() - saved_at >= checkpoints.seconds
                late = run.step < plan.steps and time.monotonic() >= checkpoints.deadline
                stopping, due = self.ranks.any(stop.is_set() or late, due)
                if due or stopping or run.step == plan.steps:
                    if self.ranks.writes:
                        checkpoints.save(plan, run)
                    self.ranks.any(False)  # no rank leaves before the checkpoint is whole
                    saved_at, saved_step = time.monotonic(), run.step
                if stopping:
                    raise KeyboardInterrupt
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

    def _steps_to_next_look(self, plan: Plan, done: int) -> int:
        periods = (self.read_every, plan.steps, self.monitor.steps if self.monitor else plan.steps)
        return min(period - done % period for period in periods)

    def _watch(self, plan: Plan, run: Run) -> str:
        if self.monitor is None or run.step % self.monitor.steps:
            return ""
        check_finite(plan, run.step)
        plan.trained.eval()
        with torch.no_grad(), seeded(self.seed, self.vae.device):
            scores = self.monitor.score(lambda images: self.vae.codes(images.to(self.vae.device)))
        record(run.monitored, run.step, scores)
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
            stacklevel=4,
        )


@contextmanager
def _failure_note(note: Callable[[], str]) -> Iterator[None]:
    try:
        yield
    except TrainingError as error:
        raise TrainingError(f"{error}{note()}") from None
