"""A compressed data set is unpacked once into the cache, a byte a pixel, and memory-mapped from there."""

import hashlib
import math
import mmap
import os
import shutil
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rich.console import Console

from pyro_models.data.downloads import cache_folder
from pyro_models.errors import InputError

ABANDONED_SECONDS = 600
"""A partial copy that has not grown for this long was left by a killed process."""


def unpacked(source: Path, shape: tuple[int, ...], pieces: Iterable[bytes]) -> NDArray[Any]:
    """Map the bytes that `pieces` yields, as at most `shape[0]` images of `shape[1:]`.

    `pieces` is consumed only if the cache holds no copy of this version of `source`.
    """
    status = source.stat()
    version = hashlib.sha256(f"{source.resolve()} {status.st_size} {status.st_mtime_ns} {shape}".encode())
    target = cache_folder() / "unpacked" / f"{source.stem}-{version.hexdigest()[:12]}.bytes"
    if not target.exists():
        with Console(stderr=True).status("Unpacking the images into the cache, this once"):
            _write(source, target, math.prod(shape), pieces)
    count = target.stat().st_size // math.prod(shape[1:])
    pixels = np.memmap(target, np.uint8, "r", shape=(count, *shape[1:]))
    if isinstance(pixels.base, mmap.mmap) and hasattr(mmap, "MADV_RANDOM"):
        pixels.base.madvise(mmap.MADV_RANDOM)  # batches are scattered, so reading ahead is waste
    return pixels


def _write(source: Path, target: Path, size: int, pieces: Iterable[bytes]) -> None:
    partial = target.with_suffix(f".{os.getpid()}.partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        for other in target.parent.glob("*.partial"):
            with suppress(FileNotFoundError):  # its writer has just finished
                if time.time() - other.stat().st_mtime > ABANDONED_SECONDS:
                    other.unlink()
        if size > shutil.disk_usage(target.parent).free:
            raise InputError(f"{source} needs {size / 1e9:.1f} GB unpacked; {target.parent} has less free")
        try:
            with partial.open("wb") as file:
                file.writelines(pieces)
                file.flush()
                os.fsync(file.fileno())
            if not partial.stat().st_size:
                raise InputError(f"{source} holds no readable images")
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot unpack {source} into {target.parent}: {error.strerror or error}") from None
