"""Output folders: checked before training, and changed only once every result is written."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pyro_models.errors import InputError


def model_folder(path: Path) -> Path:
    """The saved model's folder, given either it or the output folder of its fit."""
    return path / "model" if (path / "model" / "model.json").exists() else path


def check_writable(folder: Path) -> None:
    """Fail now if results could not be written to `folder` later. Creates nothing that stays."""
    existing = next(
        path for path in (folder, *folder.absolute().parents) if path.exists() or path.is_symlink()
    )
    try:
        Path(tempfile.mkdtemp(dir=existing)).rmdir()
    except OSError as error:
        raise InputError(f"cannot write to the output folder {folder}: {error.strerror}") from None


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """Yield an empty folder whose files move into `folder` if the block succeeds.

    Files of `folder` that the block did not write again stay as they are, except superseded weights.
    """
    folder.mkdir(parents=True, exist_ok=True)
    stage = Path(tempfile.mkdtemp(prefix=".staging-", dir=folder))
    try:
        yield stage
        # A manifest points to its weights, so JSON moves last.
        files = sorted((p for p in stage.rglob("*") if p.is_file()), key=lambda p: p.suffix == ".json")
        targets = [folder / path.relative_to(stage) for path in files]
        for target in targets:
            target.parent.mkdir(parents=True, exist_ok=True)
        for path, target in zip(files, targets, strict=True):
            path.replace(target)
        for weights in (target for target in targets if target.suffix == ".safetensors"):
            for old in set(weights.parent.glob("weights-????????????.safetensors")) - set(targets):
                old.unlink()
    finally:
        shutil.rmtree(stage)
