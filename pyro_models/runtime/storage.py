"""Saved models and checkpoints: safetensors beside versioned JSON. Loading never runs code."""

import hashlib
import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor

from pyro_models import __version__
from pyro_models.errors import InputError

FORMAT_VERSION = 2
_MANIFEST = "model.json"
Migration = Callable[[dict[str, Any], int], None]
"""Updates in place a config of the given format version to the newest."""


def save_folder(
    folder: str | os.PathLike[str], kind: str, config: Mapping[str, Any], tensors: Mapping[str, Tensor]
) -> None:
    """Write `config` and `tensors`, so that a crash at any moment leaves the old model or the new one.

    The weights are named by their checksum, and the manifest that points to them is replaced last.
    """
    folder = Path(folder)
    manifest = {"kind": kind, "format_version": FORMAT_VERSION, "library_version": __version__}
    json.dumps(config)  # It fails here, if at all, before anything is written.
    if (folder / _MANIFEST).is_file() and b'"library_version"' not in (folder / _MANIFEST).read_bytes():
        raise InputError(f"{folder / _MANIFEST} is not a saved model's, and would be replaced; move it")
    folder.mkdir(parents=True, exist_ok=True)
    digest = _write_weights(folder, tensors)
    text = json.dumps(manifest | {"weights_sha256": digest, "config": config}, indent=1)
    _replace(folder / _MANIFEST, text.encode())
    for path in folder.glob(f"weights-{'[0-9a-f]' * 12}.safetensors"):
        if path != _weights_path(folder, digest):
            path.unlink()


def load_folder(
    folder: str | os.PathLike[str], kind: str, migrate: Migration | None = None
) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """Read what `save_folder` wrote: the config, and the tensors on the CPU."""
    folder = Path(folder)
    manifest = read_manifest(folder, kind, migrate)
    digest = str(manifest.get("weights_sha256"))
    path = _weights_path(folder, digest)
    if not path.is_file() or _checksum(path) != digest or "config" not in manifest:
        raise InputError(f"{folder} is incomplete: {path.name} is missing, truncated or altered")
    return manifest["config"], _read_weights(path)


def read_manifest(folder: Path, kind: str, migrate: Migration | None = None) -> dict[str, Any]:
    damaged = InputError(f"{folder / _MANIFEST} is damaged or is not a model's manifest")
    try:
        manifest: dict[str, Any] = json.loads((folder / _MANIFEST).read_bytes())
        found, version = manifest["kind"], int(manifest["format_version"])
    except OSError as error:
        raise InputError(f"{folder} is not a saved model: {_MANIFEST}: {error.strerror}") from None
    except (ValueError, KeyError, TypeError):
        raise damaged from None
    if version > FORMAT_VERSION:
        raise InputError(
            f"{folder} has format version {version}, and this release reads up to {FORMAT_VERSION}; "
            "upgrade pyro-npdv"
        )
    if found != kind:
        raise InputError(f"{folder} holds a saved {found}, not a saved {kind}")
    if migrate:
        try:
            migrate(manifest["config"], version)
        except (KeyError, TypeError):
            raise damaged from None
    return manifest


def prefixed(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {prefix + name: value for name, value in tensors.items()}


def under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The inverse of `prefixed`."""
    return {name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)}


def _write_weights(folder: Path, tensors: Mapping[str, Tensor]) -> str:
    """Straight to the file, so a large checkpoint needs no copy in memory. Returns the checksum.

    Before its version 0.8, safetensors makes that copy itself.
    """
    separate, owners = {}, set()
    for name, tensor in tensors.items():
        tensor = tensor.detach().cpu().contiguous()
        owner = tensor.untyped_storage().data_ptr()
        separate[name] = tensor.clone() if owner in owners else tensor  # safetensors refuses shared memory.
        owners.add(owner)
    partial = folder / ".weights.partial"
    try:
        partial.touch()
        usual_mode = partial.stat().st_mode
        safetensors.torch.save_file(separate, partial)
        partial.chmod(usual_mode)
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        digest = _checksum(partial)
        partial.replace(_weights_path(folder, digest))
    except safetensors.SafetensorError as error:
        raise OSError(f"cannot write the weights in {folder}: {error}") from None
    finally:
        partial.unlink(missing_ok=True)
    return digest


def _read_weights(path: Path) -> dict[str, Tensor]:
    """A copy of one tensor at a time: the file is not held in memory too, and may be deleted afterwards."""
    with safetensors.safe_open(path, "pt") as file:
        names = list(file.keys())
    tensors = {}
    for name in names:
        with safetensors.safe_open(path, "pt") as file:
            tensors[name] = file.get_tensor(name).clone()
    return tensors


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _weights_path(folder: Path, digest: str) -> Path:
    return folder / f"weights-{digest[:12]}.safetensors"


def _replace(path: Path, content: bytes) -> None:
    partial = path.with_name(f".{path.name}.partial")
    with partial.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)
