"""Choosing the device."""

import torch

from pyro_models.errors import InputError
from pyro_models.runtime.distributed import local_rank, world_size


def resolve_device(device: str | torch.device) -> torch.device:
    """Turn "auto", "cpu", "cuda" or "cuda:N" into a device that exists on this machine.

    Under torchrun, "auto" and "cuda" give each process the GPU of its local rank.
    """
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        resolved = torch.device(device)
    except (RuntimeError, TypeError):
        resolved = None
    if resolved is None or resolved.type not in ("cpu", "cuda"):
        raise InputError(f"device must be auto, cpu, cuda or cuda:N, not {device!r}")
    if resolved.type == "cuda" and world_size() > 1:
        if resolved.index not in (None, local_rank()):
            raise InputError(f"under torchrun each process takes its own GPU; use device cuda, not {device}")
        device = resolved = torch.device("cuda", local_rank())
    if resolved.type == "cuda" and (resolved.index or 0) >= torch.cuda.device_count():
        raise InputError(
            f"device {device} was asked for, but PyTorch sees {torch.cuda.device_count()} CUDA devices; "
            "use device cpu or auto"
        )
    return resolved
