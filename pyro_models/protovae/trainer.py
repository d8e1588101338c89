"""The one training loop, for every objective and both stages."""

import math
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import pyro
import torch

from pyro_models.errors import TrainingError
from pyro_models.protovae.autoencoder import Autoencoder
from pyro_models.protovae.checkpoints import Checkpoints, Run, check_finite
from pyro_models.protovae.plans import Plan
from pyro_models.runtime.history import record
from pyro_models.runtime.interrupts import deferred_stop
from pyro_models.runtime.progress import progress_bar
from pyro_models.runtime.seeding import seeded, step_seed

LONG_RUN_HOURS = 12
HISTORY_ROWS = 2000
"""A longer run records every n-th step, so as to keep about this many."""


@dataclass(frozen=True)
class Monitor:
    """Call `score` on the networks every `steps` steps. What it returns is recorded and changes nothing."""

    steps: int
    score: Callable[[Autoencoder], Mapping[str, float]]


@dataclass(frozen=True)
class Trainer:
    vae: Autoencoder
    seed: int
    verbose: bool = False
    checkpoints: Checkpoints | None = None
    monitor: Monitor | None = None

    def train(self, plan: Plan, title: str, settings: dict[str, Any]) -> Run:
        checkpoints = self.checkpoints
        run = checkpoints.start(plan, settings) if checkpoints else Run(settings)
        first, saved_at, fastest, watched = run.step, time.monotonic(), math.inf, ""
        saved_step = first

        def last_checkpoint() -> str:
            if checkpoints is None or not saved_step:
                return ""
            return f". The last good checkpoint, of step {saved_step}, is in {checkpoints.folder}"

        with (
            _failure_note(last_checkpoint),
            deferred_stop() if checkpoints else nullcontext(threading.Event()) as stop,
            progress_bar(title, plan.steps, show=self.verbose, done=run.step) as advance,
            # A NaN should be reported by the name of its term, not by the first distribution it meets.
            pyro.validation_enabled(False),
            torch.enable_grad(),
        ):
            while run.step < plan.steps:
                started = time.monotonic()
                loss = self._step(plan, run)
                fastest = min(fastest, time.monotonic() - started)
                if run.step == first + 2:
                    _warn_if_long(plan.steps - run.step, fastest, self.vae.device)
                watched = self._watch(plan, run) or watched
                advance(f"loss {loss:.1f}{watched}")
                stopping = stop.is_set()
                due = checkpoints and time.monotonic() - saved_at >= checkpoints.seconds
                if checkpoints and (due or stopping or run.step == plan.steps):
                    checkpoints.save(plan, run)
                    saved_at, saved_step = time.monotonic(), run.step
                if stopping:
                    raise KeyboardInterrupt
        check_finite(plan, run.step)
        plan.trained.zero_grad()
        plan.trained.eval()
        return run

    def _step(self, plan: Plan, run: Run) -> float:
        if not plan.trained.training:
            plan.trained.train()
        for optimiser in plan.optimisers:
            optimiser.zero_grad()
        with seeded(step_seed(self.seed, run.step), self.vae.device):
            terms = plan.gradients(run.step)
        values: dict[str, float] = dict(zip(terms, torch.stack(list(terms.values())).tolist(), strict=True))
        step = run.step + 1
        kept = step % math.ceil(plan.steps / HISTORY_ROWS) == 0 or step == plan.steps
        record(run.history if kept else {}, step, values)
        for optimiser in plan.optimisers:
            optimiser.step()
        run.step = step
        return values["loss"]

    def _watch(self, plan: Plan, run: Run) -> str:
        if self.monitor is None or run.step % self.monitor.steps:
            return ""
        check_finite(plan, run.step)
        plan.trained.eval()
        with torch.no_grad(), seeded(self.seed, self.vae.device):
            scores = self.monitor.score(self.vae)
        record(run.monitored, run.step, scores)
        return "".join(f", {name} {value:.2f}" for name, value in scores.items())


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
