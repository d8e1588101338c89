"""Checkpoints: weights, optimisers and history, from which a run goes on as if unbroken."""

import json
import math
import os
import warnings
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from torch import Tensor

from pyro_models.errors import InputError, TrainingError
from pyro_models.protovae.training.plans import Plan
from pyro_models.runtime.storage import load_folder, prefixed, save_folder, under
from pyro_models.runtime.training.history import History
from pyro_models.runtime.training.optimisers import optimiser_tensors, restore_optimisers
from pyro_models.runtime.training.resuming import check_resumable

_KIND = "ProtoVAE checkpoint"


@dataclass
class Run:
    """How far a stage has come."""

    settings: dict[str, Any]
    """All that decides the result, the number of steps apart. A run resumes only with the same."""
    step: int = 0
    history: History = field(default_factory=dict)
    monitored: History = field(default_factory=dict)


@dataclass(frozen=True)
class Checkpoints:
    """Where a fit saves its state: every `seconds`, on Ctrl-C or SIGTERM, and at its end.

    A resumed run may be given more steps. Schedules follow the total, so that differs from one long run for
    AnnealedVAE, Groupified FactorVAE, `relax`, `curriculum` and the aids. Of a set with over 2^27 values,
    only 256 images are compared with those that the run began with.

    Args:
        folder: The checkpoint's folder. Give each stage its own.
        resume: Whether to continue the run that is saved there.
        seconds: The time between checkpoints.
        deadline: At this reading of `time.monotonic()` the stage saves and stops, as on Ctrl-C.
    """

    folder: str | os.PathLike[str]
    resume: bool = False
    seconds: float = 60.0
    deadline: float = math.inf

    def exists(self) -> bool:
        return (Path(self.folder) / "model.json").exists()

    def check_free(self) -> None:
        """Refuse to start afresh over a run that has not finished."""
        if self.exists() and not self.resume:
            run, steps, _ = self._load()
            if run.step < steps:
                raise InputError(
                    f"{self.folder} holds an unfinished run, at step {run.step} of {steps}; "
                    "resume it (--resume), delete it, or choose another folder"
                )

    def resumed_settings(self) -> dict[str, Any] | None:
        """The settings of the run that `start` will resume, if there is one."""
        return self._load()[0].settings if self.resume and self.exists() else None

    def start(self, plan: Plan, settings: dict[str, Any]) -> Run:
        """The run to carry on: the saved one, loaded into `plan`, or a new one."""
        self.check_free()
        fresh = Run(json.loads(json.dumps(settings)))
        if not self.resume:
            return fresh
        if not self.exists():
            warnings.warn(f"no checkpoint in {self.folder}, so this stage starts at step 0", stacklevel=2)
            return fresh
        saved, _, tensors = self._load()
        check_resumable(self.folder, saved.settings, fresh.settings)
        if saved.step > plan.steps:
            raise InputError(f"cannot resume {self.folder}: it is at step {saved.step}, past {plan.steps}")
        _restore(plan, tensors)
        return saved

    def save(self, plan: Plan, run: Run) -> None:
        check_finite(plan, run.step)
        tensors = prefixed("weights.", plan.trained.state_dict()) | optimiser_tensors(plan.optimisers)
        tensors |= prefixed("constants.", plan.constants)
        save_folder(self.folder, _KIND, {"steps": plan.steps, "run": asdict(run)}, tensors)

    def _load(self) -> tuple[Run, int, dict[str, Tensor]]:
        """The saved run, the steps that it was to take, and its tensors."""
        try:
            config, tensors = load_folder(self.folder, _KIND)
            return Run(**config["run"]), int(config["steps"]), tensors
        except (InputError, KeyError, TypeError) as error:
            cause = error if isinstance(error, InputError) else f"the checkpoint is damaged: {error!r}"
            raise InputError(f"{cause}; delete {self.folder} to start again") from None


def check_finite(plan: Plan, step: int) -> None:
    """A finite loss can have an infinite gradient, which must not end up in a checkpoint or a result."""
    for name, weight in plan.trained.named_parameters():
        if not weight.isfinite().all():
            raise TrainingError(f"training stopped at step {step}: not finite: the weights {name}")


def _restore(plan: Plan, tensors: dict[str, Tensor]) -> None:
    try:
        plan.trained.load_state_dict(under("weights.", tensors))
    except RuntimeError as error:
        raise InputError(f"the checkpoint's weights do not fit these networks: {error!r}") from None
    saved = under("constants.", tensors)
    if saved.keys() != plan.constants.keys():
        raise InputError(
            "the checkpoint has anchors, but the images now have no spectral embedding; delete it"
        )
    for name, tensor in saved.items():
        plan.constants[name].copy_(tensor)
    restore_optimisers(plan.optimisers, tensors)
