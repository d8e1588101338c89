"""Output folders: checked before training, and changed only once every result is written.

A command keeps the checksums of what it wrote in a hidden file beside it, and replaces nothing else.
"""

import hashlib
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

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


@dataclass(frozen=True)
class Output:
    """The files that a command may write to a folder.

    Release 0.1.0 kept no checksums. Its results are known by a `sign`: a pattern for a file's name, and one
    for its first bytes. With no name, each file must begin so itself. `occasional` files are newer than
    that release, and are in `names` only for a run that writes them.
    """

    folder: Path
    command: str
    names: tuple[str, ...]
    sign: tuple[str | None, bytes] | None = None
    occasional: tuple[str, ...] = ()

    @property
    def record(self) -> Path:
        return self.folder / f".written-by-{self.command.replace(' ', '-')}"

    def check(self, source: Path | None = None) -> None:
        """Fail now if writing would fail later, or would harm the input `source` or any file not ours."""
        check_writable(self.folder)
        if source and source.resolve() in {(self.folder / name).resolve() for name in self.names}:
            raise InputError(f"the results would replace the input {source}; choose another --out")
        self._refuse_others(self.names)

    @contextmanager
    def staged(self) -> Iterator[Path]:
        """As `staged`. Those of `names` that an earlier run wrote, and this one did not, are removed."""
        with staged(self.folder) as stage:
            yield stage
            written = [path.relative_to(stage).as_posix() for path in stage.rglob("*") if path.is_file()]
            self._refuse_others(name for name in written if not name.endswith(".safetensors"))
            earlier = [name for name in (*self.names, *self.occasional) if self._is_ours(name)]
            lines = [_line(stage, name) for name in written] + [_line(self.folder, name) for name in earlier]
            # Before anything moves, so that both the old and the new files are ours after a crash.
            with self.record.open("ab") as record:
                record.write(b"".join(line + b"\n" for line in sorted({*lines} - self._recorded())))
        for name in set(earlier) - set(written):
            (self.folder / name).unlink(missing_ok=True)

    def wrote(self, name: str) -> bool:
        """Whether the command has written this file, which may have been edited since."""
        return (self.folder / name).is_file() and any(
            line.endswith(f"  {name!a}".encode()) for line in self._recorded()
        )

    def _refuse_others(self, names: Iterable[str]) -> None:
        for name in names:
            path, parents = self.folder / name, (self.folder / parent for parent in Path(name).parents[:-1])
            if blocking := next((parent for parent in parents if parent.is_file()), None):
                raise InputError(f"the results need a folder where the file {blocking} is; move it")
            if path.exists() and not self._is_ours(name):
                raise InputError(
                    f"the results would replace {path}, which {self.command} did not write or which has been "
                    "edited since; move it, or write elsewhere"
                )

    def _is_ours(self, name: str) -> bool:
        if not (self.folder / name).is_file():
            return False
        line, recorded = _line(self.folder, name), self._recorded()
        listed = any(other.split(b"  ", 1)[1:] == line.split(b"  ", 1)[1:] for other in recorded)
        if not self.sign or listed or name in self.occasional:
            return line in recorded
        pattern, start = self.sign
        signs = [self.folder / name] if pattern is None else [] if recorded else self.folder.glob(pattern)
        return any(_begins(path, start) for path in signs)

    def _recorded(self) -> set[bytes]:
        return set(self.record.read_bytes().splitlines()) if self.record.exists() else set()


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """Yield an empty folder whose files move into `folder` if the block succeeds.

    Files of `folder` that the block did not write again stay as they are, except superseded weights.
    """
    folder.mkdir(parents=True, exist_ok=True)
    _remove_abandoned_stages(folder)
    holder = Path(tempfile.mkdtemp(prefix=".staging-", dir=folder))
    try:
        with FileLock(holder / "lock"):
            (stage := holder / "staged").mkdir()
            yield stage
            _move(stage, folder)
    finally:
        shutil.rmtree(holder, ignore_errors=True)


def _remove_abandoned_stages(folder: Path) -> None:
    """A killed process leaves its stage, but not its lock."""
    for stage in list(folder.glob(".staging-*/staged")):
        with suppress(Timeout, OSError):
            with FileLock(stage.parent / "lock", timeout=0):
                shutil.rmtree(stage, ignore_errors=True)
            shutil.rmtree(stage.parent)


def _move(stage: Path, folder: Path) -> None:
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


def _line(folder: Path, name: str) -> bytes:
    with (folder / name).open("rb") as file:
        return f"{hashlib.file_digest(file, 'sha256').hexdigest()}  {name!a}".encode()


def _begins(path: Path, start: bytes) -> bool:
    with path.open("rb") as file:
        return re.match(start, file.read(2**16), re.DOTALL) is not None
