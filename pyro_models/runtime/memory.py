"""Running out of memory, reported by the option that would help."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from pyro_models.errors import OutOfMemoryError

_SIGNS = {"DefaultCPUAllocator": "memory", "std::bad_alloc": "memory", "out of memory": "GPU memory"}
"""What PyTorch says when a failed allocation is a plain RuntimeError."""


@contextmanager
def memory_advice(options: str) -> Iterator[None]:
    """Turn a failed allocation into "out of memory; lower `options`". The innermost block's advice wins."""
    try:
        yield
    except OutOfMemoryError:
        raise
    except (MemoryError, RuntimeError) as error:
        if (kind := _exhausted(error)) is None:
            raise
        raise OutOfMemoryError(f"out of {kind}; lower {options}") from error


def _exhausted(error: Exception) -> str | None:
    if isinstance(error, MemoryError):
        return "memory"
    otherwise = "GPU memory" if isinstance(error, torch.OutOfMemoryError) else None
    return next((kind for sign, kind in _SIGNS.items() if sign in str(error)), otherwise)
