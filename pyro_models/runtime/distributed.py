"""One fit in several processes, started by torchrun. Without torchrun, one process is rank 0 of 1."""

import hashlib
import os
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch import Tensor, distributed

from pyro_models.errors import InputError, TrainingError

SAME_JOB = "the processes share one fit, so all need the same rows and options"
SAME_CHECKPOINT = "the processes found different checkpoints; give them a folder that all can see"
_CPU = torch.device("cpu")
_ended_group: list[object] = []
"""Kept until the next ends. Were DistributedDataParallel the last to hold it, freeing it could deadlock:
that waits for gloo's threads while holding the interpreter's lock, which they need to free a tensor."""

_alone = ContextVar("alone", default=False)


@contextmanager
def alone() -> Iterator[None]:
    """In this block a fit or a save is this process's own, even under torchrun."""
    token = _alone.set(True)
    try:
        yield
    finally:
        _alone.reset(token)


def rank() -> int:
    if _alone.get():
        return 0
    return distributed.get_rank() if _has_group() else _from_torchrun("RANK", 0)


def world_size() -> int:
    if _alone.get():
        return 1
    return distributed.get_world_size() if _has_group() else _from_torchrun("WORLD_SIZE", 1)


def under_torchrun() -> bool:
    # Job schedulers set RANK and WORLD_SIZE too, for jobs that share nothing.
    return "TORCHELASTIC_RUN_ID" in os.environ


def local_rank() -> int:
    """The number of this process's GPU. In a group that the user started, `torch.cuda.set_device` holds."""
    if under_torchrun() or world_size() == 1:
        return _from_torchrun("LOCAL_RANK", 0)
    if not (count := torch.cuda.device_count()):
        return 0
    return torch.cuda.current_device() or int(os.environ.get("LOCAL_RANK", rank())) % count


def writes() -> bool:
    """Whether this process is the one that prints and writes files."""
    return rank() == 0


@dataclass(frozen=True)
class Ranks:
    """The processes of a fit; `Ranks()` is one alone. All must call the same methods in the same order."""

    rank: int = 0
    size: int = 1
    device: torch.device = _CPU

    @property
    def writes(self) -> bool:
        return self.rank == 0

    def share(self, rows: Tensor) -> Tensor:
        """This rank's consecutive part of `rows`. The parts' lengths differ by at most 1."""
        return rows if self.size == 1 else rows.tensor_split(self.size)[self.rank]

    def sum(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        """Each tensor summed over the ranks, in one exchange. Take no gradient through the results."""
        if self.size == 1:
            return tensors
        flat = torch.cat([tensor.detach().flatten() for tensor in tensors])
        distributed.all_reduce(flat)
        pieces = flat.split([tensor.numel() for tensor in tensors])
        return tuple(piece.view(t.shape).to(t.dtype) for piece, t in zip(pieces, tensors, strict=True))

    def add_up(self, tensor: Tensor) -> Tensor:
        """As `sum`, in place, for one contiguous tensor that may be large."""
        if self.size > 1:
            distributed.all_reduce(tensor)
        return tensor

    def any(self, *flags: bool) -> tuple[bool, ...]:
        """Each flag, true if it is on any rank: so all stop or save at the same step. Waits for all ranks."""
        if self.size == 1:
            return flags
        (counts,) = self.sum(torch.tensor(flags, dtype=torch.int32, device=self.device))
        return tuple(counts.bool().tolist())

    def require_same(self, value: object, complaint: str) -> None:
        """Raise on every rank unless `value` has the same repr on all."""
        if self.size > 1:
            own = torch.tensor(list(hashlib.sha256(repr(value).encode()).digest()), device=self.device)
            if self.any(not torch.equal(self.sum(own)[0], self.size * own))[0]:
                raise InputError(complaint)

    def broadcast(self, *tensors: Tensor) -> None:
        """Overwrite every rank's tensors with rank 0's."""
        for tensor in tensors if self.size > 1 else ():
            sent = tensor.detach().contiguous()
            distributed.broadcast(sent, 0)
            tensor.detach().copy_(sent)


@contextmanager
def joined(device: torch.device) -> Iterator[Ranks]:
    """Join torchrun's other processes for the block. A process group that exists is used, and is kept."""
    ranks = Ranks(rank(), world_size(), device)
    if ranks.size == 1 or _has_group():
        yield ranks
        return
    on_gpu, hook = device.type == "cuda", sys.excepthook
    with torch.cuda.device(device if on_gpu else -1):
        distributed.init_process_group(
            "nccl" if on_gpu else "gloo",
            store=distributed.PrefixStore(_fresh_prefix(ranks), _store()),  # type: ignore[attr-defined]
            rank=ranks.rank,
            world_size=ranks.size,
            device_id=device if on_gpu else None,
        )
        try:
            yield ranks
        except BaseException as error:
            if on_gpu:  # NCCL's shutdown would wait for ranks that are themselves waiting for this one.
                distributed.group.WORLD.abort()  # type: ignore[union-attr]
            if not isinstance(error, RuntimeError) or "by peer" not in str(error):
                raise
            raise TrainingError("training stopped: another process of this run has ended") from error
        finally:
            _ended_group[:] = [distributed.group.WORLD]
            distributed.destroy_process_group()
            sys.excepthook = hook  # which `init_process_group` replaces


@cache
def _store() -> Any:
    store, _, _ = next(distributed.rendezvous("env://"))  # type: ignore[attr-defined]
    return store


def _fresh_prefix(ranks: Ranks) -> str:
    """A new name that all ranks agree on. The store outlives a fit or a restart, and keeps old addresses."""
    store, token = _store(), uuid.uuid4().hex
    if ranks.rank:
        store.set(f"question/{ranks.rank}", token)
        prefix: str = store.get(f"answer/{token}").decode()
        store.add(f"heard/{prefix}", 1)
        return prefix
    while store.add(f"heard/{token}", 0) < ranks.size - 1:
        for other in range(1, ranks.size):
            store.set(f"answer/{store.get(f'question/{other}').decode()}", token)
        time.sleep(0.01)
    return token


def _has_group() -> bool:
    return distributed.is_available() and distributed.is_initialized()


def _from_torchrun(name: str, alone: int) -> int:
    return int(os.environ[name]) if under_torchrun() else alone
