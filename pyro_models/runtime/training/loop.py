"""The training loop of both models, with its progress bar, checkpoints and interrupts."""

import math
import threading
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Protocol

from pyro_models.runtime.distributed import Ranks
from pyro_models.runtime.training.interrupts import deferred_stop
from pyro_models.runtime.training.progress import progress_bar


class Steps(Protocol):
    """Training as `total` steps, of which `done` have run. It can be saved after any call of `advance`."""

    @property
    def total(self) -> int: ...

    @property
    def done(self) -> int: ...

    def advance(self) -> str:
        """Run one or more steps, and return a status for the progress bar."""


@dataclass(frozen=True)
class Checkpointing:
    """When the loop calls `save`, besides on Ctrl-C and SIGTERM.

    Args:
        save: Writes the checkpoint. Every rank calls it, and only rank 0 should write.
        seconds: The time between checkpoints.
        slow_save: A save that takes n times this many seconds makes the next interval n times as long.
        deadline: At this reading of `time.monotonic()` the loop saves and stops, as on Ctrl-C.
        at_end: Whether to save after the last step. If not, an interrupt during that step is ignored.
    """

    save: Callable[[], None]
    seconds: float
    slow_save: float = math.inf
    deadline: float = math.inf
    at_end: bool = False


def train(
    steps: Steps, title: str, ranks: Ranks, checkpointing: Checkpointing | None, *, verbose: bool
) -> None:
    """Run the remaining steps. With `checkpointing`, an interrupt saves and then raises KeyboardInterrupt."""
    saved_at, slowness = time.monotonic(), 1.0
    with (
        deferred_stop() if checkpointing else nullcontext(threading.Event()) as interrupt,
        progress_bar(title, steps.total, show=verbose, done=steps.done) as tick,
    ):
        while (before := steps.done) < steps.total:
            status = steps.advance()
            for _ in range(before, steps.done):
                tick(status)
            finished, now = steps.done == steps.total, time.monotonic()
            if checkpointing is None or (finished and not checkpointing.at_end):
                continue
            stopping, due = ranks.any(
                interrupt.is_set() or (now >= checkpointing.deadline and not finished),
                now - saved_at >= slowness * checkpointing.seconds,
            )
            if stopping or due or finished:
                checkpointing.save()
                ranks.any(False)  # A barrier: if a rank exited now, torchrun would kill the one that writes.
                saved_at = time.monotonic()
                slowness = max(1.0, (saved_at - now) / checkpointing.slow_save)
            if stopping:
                raise KeyboardInterrupt
