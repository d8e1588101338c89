"""Saving and restoring an unfinished NPDV fit."""

import hashlib
import json
import os
import warnings
from pathlib import Path
from typing import Any

from pyro_models.errors import InputError
from pyro_models.npdv.inference.plan import TrainingPlan
from pyro_models.npdv.saving.folder import describe_parts
from pyro_models.npdv.saving.migrations import migrate_checkpoint
from pyro_models.runtime.storage import load_folder, prefixed, read_manifest, save_folder, under
from pyro_models.runtime.training.loop import Checkpointing
from pyro_models.runtime.training.optimisers import optimiser_tensors, restore_optimisers
from pyro_models.runtime.training.resuming import check_resumable

SECONDS_BETWEEN_CHECKPOINTS = 120
SLOW_SAVE_SECONDS = 2.0
_KIND, _SHARD_KIND = "NPDV checkpoint", "shard of an NPDV checkpoint"
_SHARDS = "rank-[0-9]*-step-[0-9]*"


def has_first_defaults(folder: str | os.PathLike[str]) -> bool:
    """Whether the folder holds a fit that the first release began."""
    if not Path(folder, "model.json").exists():
        return False
    return bool(
        read_manifest(Path(folder), _KIND, migrate_checkpoint).get("config", {}).get("first_defaults")
    )


class Checkpoint:
    """A folder that holds an unfinished fit, and is removed when the fit ends."""

    def __init__(
        self, folder: str | os.PathLike[str], plan: TrainingPlan, data_checksum: bytes, first_defaults: bool
    ) -> None:
        self.folder, self.plan, self.first_defaults = Path(folder), plan, first_defaults
        model = plan.program.model
        settings = {
            "data": hashlib.sha256(data_checksum).hexdigest()[:16],
            "seed": plan.seed,
            "use of torchrun": plan.ranks.size > 1,
            **({"number of processes": plan.ranks.size} if plan.program.own_rows() else {}),
            "schedule": plan.schedule.settings(),
            "n_components": model.visualization.embedding.shape[1],
            "max_clusters": len(model.clustering.cluster_of),
            "latent_dim": len(model.graph.scales),
            **describe_parts(plan.program),
        }
        self.settings: dict[str, Any] = json.loads(json.dumps(settings, default=int))

    def checkpointing(self) -> Checkpointing:
        return Checkpointing(self.save, SECONDS_BETWEEN_CHECKPOINTS, SLOW_SAVE_SECONDS)

    def start(self, resume: bool) -> None:
        """Load the saved fit into the plan, if there is one. Without `resume`, refuse to overwrite it."""
        if not (self.folder / "model.json").exists():
            if resume:
                warnings.warn(f"no checkpoint in {self.folder}, so the fit starts afresh", stacklevel=2)
            return
        config, tensors = load_folder(self.folder, _KIND, migrate_checkpoint)
        if not resume:
            raise InputError(f"{self.folder} holds an unfinished fit; resume it (--resume) or delete it")
        check_resumable(self.folder, config["settings"], self.settings)
        if self.plan.program.own_rows():
            tensors |= load_folder(self._own_folder(config["done"]), _SHARD_KIND)[1]
        self.plan.program.restore(under("program.", tensors))
        if self.plan.sample:
            self.plan.sample.latents.load_state_dict(under("sample.", tensors))
        restore_optimisers([self.plan.svi.optimiser], tensors)
        del tensors  # Free them before the map's edges are rebuilt: they can be gigabytes.
        self.plan.svi.history = config["history"]
        self.plan.start_at(config["done"])

    def save(self) -> None:
        """In a sharded fit each rank first writes its own rows. Older ones go when the save is whole."""
        plan, own = self.plan, self.plan.program.own_rows()
        plan.svi.read_terms()
        if own:
            save_folder(self._own_folder(plan.done), _SHARD_KIND, {}, prefixed("program.", own))
            plan.ranks.any(False)
        if not plan.ranks.writes:
            return
        shared = {name: tensor for name, tensor in plan.program.tensors().items() if name not in own}
        tensors = prefixed("program.", shared) | optimiser_tensors([plan.svi.optimiser])
        tensors |= prefixed("sample.", plan.sample.latents.state_dict()) if plan.sample else {}
        config = {"settings": self.settings, "done": plan.done, "history": plan.svi.history}
        save_folder(self.folder, _KIND, config | {"first_defaults": self.first_defaults}, tensors)
        for folder in self.folder.glob(_SHARDS):
            if not folder.name.endswith(f"-step-{plan.done}"):
                remove_checkpoint(folder)

    def remove(self) -> None:
        if self.plan.ranks.writes:
            remove_checkpoint(self.folder)

    def _own_folder(self, done: int) -> Path:
        return self.folder / f"rank-{self.plan.ranks.rank}-step-{done}"


def remove_checkpoint(folder: Path) -> None:
    """Delete only the checkpoint's own files, since the folder may hold the user's too."""
    if (folder / "model.json").exists():
        for shard in folder.glob(_SHARDS):
            remove_checkpoint(shard)
        for path in [folder / "model.json", *folder.glob("weights-????????????.safetensors")]:
            path.unlink()
        if not any(folder.iterdir()):
            folder.rmdir()
