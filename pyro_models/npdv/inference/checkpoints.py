"""Running a training plan to its end: the progress bar, Ctrl-C and checkpoints."""

import hashlib
import json
import os
import threading
import time
import warnings
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pyro_models.errors import InputError
from pyro_models.npdv.inference.plan import TrainingPlan
from pyro_models.npdv.saving.folder import describe_parts
from pyro_models.runtime.storage import load_folder, prefixed, save_folder, under
from pyro_models.runtime.training.interrupts import deferred_stop
from pyro_models.runtime.training.optimisers import optimiser_tensors, restore_optimisers
from pyro_models.runtime.training.progress import progress_bar
from pyro_models.runtime.training.resuming import check_resumable

SECONDS_BETWEEN_CHECKPOINTS = 120
SLOW_SAVE = 2.0
"""Seconds. A checkpoint that takes longer to write is taken that much less often."""
_KIND = "NPDV checkpoint"


class Checkpoint:
    """A folder that holds an unfinished fit, and is removed when the fit ends."""

    def __init__(self, folder: str | os.PathLike[str], plan: TrainingPlan, data_checksum: bytes) -> None:
        self.folder, self.plan = Path(folder), plan
        model = plan.model
        settings = {
            "data": hashlib.sha256(data_checksum).hexdigest()[:16],
            "seed": plan.seed,
            "use of torchrun": plan.ranks.size > 1,
            "schedule": asdict(plan.schedule) | asdict(plan.pace),
            "n_components": model.visualization.embedding.shape[1],
            "max_clusters": len(model.clustering.cluster_of),
            "latent_dim": len(model.graph.scales),
            **describe_parts(plan.program),
        }
        self.settings: dict[str, Any] = json.loads(json.dumps(settings, default=int))

    def start(self, resume: bool) -> None:
        if not (self.folder / "model.json").exists():
            if resume:
                warnings.warn(f"no checkpoint in {self.folder}, so the fit starts afresh", stacklevel=2)
            return
        config, tensors = load_folder(self.folder, _KIND)
        if not resume:
            raise InputError(f"{self.folder} holds an unfinished fit; resume it (--resume) or delete it")
        check_resumable(self.folder, config["settings"], self.settings)
        self.plan.program.restore(under("program.", tensors))
        restore_optimisers([self.plan.svi.optimiser], tensors)
        del tensors  # Gigabytes, beside which the map's edges would be built.
        self.plan.svi.history = config["history"]
        self.plan.resume(config["done"])

    def save(self) -> None:
        plan = self.plan
        plan.svi.read_terms()
        if not plan.ranks.writes:
            return
        tensors = prefixed("program.", plan.program.tensors()) | optimiser_tensors([plan.svi.optimiser])
        save_folder(
            self.folder,
            _KIND,
            {"settings": self.settings, "done": plan.done, "history": plan.svi.history},
            tensors,
        )

    def remove(self) -> None:
        """Only the checkpoint's own files: the folder may be the user's."""
        if self.plan.ranks.writes and (self.folder / "model.json").exists():
            for path in [self.folder / "model.json", *self.folder.glob("weights-????????????.safetensors")]:
                path.unlink()
            if not any(self.folder.iterdir()):
                self.folder.rmdir()


def run(plan: TrainingPlan, checkpoint: Checkpoint | None, *, verbose: bool) -> None:
    due_at = time.monotonic() + SECONDS_BETWEEN_CHECKPOINTS
    with (
        deferred_stop() if checkpoint else nullcontext(threading.Event()) as stop,
        progress_bar("NPDV", len(plan.actions), show=verbose, done=plan.done) as advance,
    ):
        while plan.done < len(plan.actions):
            due = (now := time.monotonic()) > due_at
            stopping, due = plan.ranks.any(stop.is_set(), due) if checkpoint else (False, False)
            if checkpoint and (stopping or due):
                checkpoint.save()
                plan.ranks.any(False)  # A rank that left now would have torchrun kill the one that writes.
                slowness = max(1, (time.monotonic() - now) / SLOW_SAVE)
                due_at = time.monotonic() + slowness * SECONDS_BETWEEN_CHECKPOINTS
            if stopping:
                raise KeyboardInterrupt
            stage = plan.advance()
            elbo = plan.svi.history.get("elbo")
            advance(f"{stage}, ELBO {elbo[-1] / plan.data.total:.1f} a row" if elbo else stage)
    if checkpoint:
        checkpoint.remove()
