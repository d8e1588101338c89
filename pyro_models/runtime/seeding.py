"""Reproducible sampling that leaves the caller's random state alone."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from pyro_models.runtime.threads import in_turn


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch's generators inside the block and restore them afterwards.

    `pyro.sample` takes no generator, so the global ones have to be borrowed.
    """
    gpus = [device] if device.type == "cuda" else []
    with in_turn(), torch.random.fork_rng(devices=gpus):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            with torch.cuda.device(gpu):
                torch.cuda.manual_seed(seed)
        yield


def step_seed(seed: int, step: int) -> int:
    """Each step has a seed of its own, so that a checkpoint needs no random state."""
    return int(np.random.SeedSequence(seed, spawn_key=[step]).generate_state(1)[0])
