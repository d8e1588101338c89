"""Several independent fits of the same rows, each with a seed and a checkpoint of its own."""

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pyro_models.data.dataset import Matrix
from pyro_models.errors import InputError
from pyro_models.npdv.inference.checkpoints import has_first_defaults, remove_checkpoint
from pyro_models.npdv.inference.fit import Settings, fit_rows
from pyro_models.npdv.posterior.fitted import Fitted
from pyro_models.runtime.distributed import writes
from pyro_models.runtime.training.history import History

MAX_CHAINS = 32


def fit_chains(
    settings: Settings,
    values: Matrix,
    n_chains: int,
    checkpoint: str | os.PathLike[str] | None,
    *,
    resume: bool,
    keep_checkpoint: bool = False,
    **per_fit: Any,
) -> list[tuple[Fitted, History]]:
    """Call `fit_rows` once for each chain, with the further arguments `per_fit`.

    The first chain is the fit that one chain alone would be. Its checkpoint is the folder itself, and chain
    c's is the subfolder `chain-c`. A finished chain's stays, at its last step, until all have finished.
    """
    if resume and checkpoint is None:
        raise InputError("resume needs the checkpoint folder of the unfinished fit")
    if keep_checkpoint and checkpoint is None:
        raise InputError("keep_checkpoint needs a checkpoint folder")
    folders = [] if checkpoint is None else _folders(Path(checkpoint), n_chains, resume)
    if n_chains == 1:
        return [
            fit_rows(settings, values, checkpoint, resume=resume, keep_checkpoint=keep_checkpoint, **per_fit)
        ]
    fits, begun = [], [_is_begun(folder) for folder in folders]
    with _each_warning_once():
        for chain in range(n_chains):
            if settings.verbose and writes():
                print(f"Chain {chain + 1} of {n_chains}", file=sys.stderr, flush=True)
            own = replace(settings, seed=chain_seed(settings.seed, chain))
            folder, resumes = folders[chain] if folders else None, resume and (not chain or begun[chain])
            fits.append(fit_rows(own, values, folder, resume=resumes, keep_checkpoint=True, **per_fit))
    if checkpoint is not None and writes() and not keep_checkpoint:
        remove_checkpoints(Path(checkpoint))
    return fits


def remove_checkpoints(checkpoint: Path) -> None:
    for chain in range(1, MAX_CHAINS):
        remove_checkpoint(checkpoint / f"chain-{chain}")
    remove_checkpoint(checkpoint)


def chain_seed(seed: int, chain: int) -> int:
    """Not `seed + chain`, under which fits with neighbouring seeds would share most of their chains."""
    return int(np.random.SeedSequence(seed, spawn_key=[chain, 0]).generate_state(1)[0]) if chain else seed


def _folders(checkpoint: Path, n_chains: int, resume: bool) -> list[Path]:
    folders = [checkpoint, *(checkpoint / f"chain-{chain}" for chain in range(1, MAX_CHAINS))]
    begun = max((chain + 1 for chain, folder in enumerate(folders) if _is_begun(folder)), default=0)
    if begun > 1 and not resume:
        raise InputError(f"{checkpoint} holds an unfinished fit; resume it (--resume) or delete it")
    if begun > n_chains:
        raise InputError(
            f"cannot resume {checkpoint}: it has begun {begun} chains, and n_chains (--chains) is now "
            f"{n_chains}; delete it to start afresh"
        )
    if n_chains > 1 and resume and has_first_defaults(checkpoint):
        raise InputError(
            f"cannot resume {checkpoint} with {n_chains} chains: release 0.1.0 began it with one"
        )
    return folders[:n_chains]


def _is_begun(folder: Path) -> bool:
    return (folder / "model.json").exists()


@contextmanager
def _each_warning_once() -> Iterator[None]:
    """Every chain would repeat what it finds in the data."""
    show, seen = warnings.showwarning, set()

    def show_if_new(message: Warning | str, *details: Any, **named: Any) -> None:
        if str(message) not in seen:
            seen.add(str(message))
            show(message, *details, **named)

    with warnings.catch_warnings():
        warnings.showwarning = show_if_new
        yield
