"""What surrounds a stage of training: the other processes, and the options for a GPU."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from pyro_models.errors import InputError
from pyro_models.protovae.objectives.base import Objective
from pyro_models.protovae.training.acceleration import Acceleration, Runner
from pyro_models.runtime.distributed import joined, world_size


@contextmanager
def vae_stage(
    options: Acceleration | None, objective: Objective, device: torch.device, guided: bool = False
) -> Iterator[Runner]:
    options = options or Acceleration()
    if options.graph:
        if objective.scheduled:
            raise InputError(f"graph cannot replay {type(objective).__name__}, whose terms follow a schedule")
        if guided:
            raise InputError("graph cannot replay anchors or known pairs; turn them off (--aid anchor=0)")
        if world_size() > 1:
            raise InputError("graph works in one process only, not under torchrun")
        if device.type != "cuda":
            raise InputError(f"graph needs a CUDA device, not {device}")
    with joined(device) as ranks:
        yield Runner(ranks, options)
