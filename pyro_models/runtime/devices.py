"""Choosing the device."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch

from pyro_models.errors import InputError
from pyro_models.runtime.distributed import local_rank, under_torchrun, world_size
from pyro_models.runtime.threads import in_turn


def resolve_device(device: str | torch.device) -> torch.device:
    """Turn "auto", "cpu", "cuda" or "cuda:N" into a device that works on this machine.

    Among several processes, "auto" and "cuda" give each the GPU of its local rank.
    """
    # Processes that chose for themselves might choose differently, and could then exchange nothing.
    may_use_cpu = device == "auto" and world_size() == 1
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    resolved = _existing(device)
    if resolved.type == "cuda" and (failure := _kernel_failure(resolved)):
        problem = f"this build of PyTorch cannot run on {resolved} ({failure})"
        if not may_use_cpu:
            raise InputError(f"{problem}; install one for that card, or use device cpu")
        warnings.warn(f"{problem}, so the CPU is used", stacklevel=2)
        return torch.device("cpu")
    return resolved


@contextmanager
def usual_defaults() -> Iterator[None]:
    """Make new tensors float32 and on the CPU in the block, whatever defaults the caller has set."""
    moved = torch.get_default_device().type != "cpu"
    with in_turn(), torch.device("cpu") if moved else nullcontext():
        dtype = torch.get_default_dtype()
        torch.set_default_dtype(torch.float32)
        try:
            yield
        finally:
            torch.set_default_dtype(dtype)


def _existing(device: str | torch.device) -> torch.device:
    try:
        resolved = torch.device(device)
    except (RuntimeError, TypeError):
        resolved = None
    if resolved is None or resolved.type not in ("cpu", "cuda"):
        raise InputError(f"device must be auto, cpu, cuda or cuda:N, not {device!r}")
    if resolved.type == "cuda" and world_size() > 1:
        if resolved.index is None:
            device = resolved = torch.device("cuda", local_rank())
        elif under_torchrun() and resolved.index != local_rank():
            raise InputError(f"under torchrun each process takes its own GPU; use device cuda, not {device}")
    if resolved.type == "cuda" and (resolved.index or 0) >= torch.cuda.device_count():
        raise InputError(
            f"device {device} was asked for, but PyTorch sees {torch.cuda.device_count()} CUDA devices; "
            "use device cpu or auto"
        )
    return resolved


def _kernel_failure(device: torch.device) -> str | None:
    """PyTorch calls a card available even if it was built with no kernels for it."""
    try:
        torch.ones(1, device=device).add_(1).item()
    except RuntimeError as error:
        return str(error).partition("\n")[0]
    return None
