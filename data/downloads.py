"""Where data files come from: $PYRO_MODELS_DATA, then the user's cache, and only then the network."""

import os
import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from pyro_models.errors import InputError

DATA_VARIABLE = "PYRO_MODELS_DATA"
STALL_SECONDS = 8.0
"""A download that receives nothing for this long is given up."""


@dataclass(frozen=True)
class RemoteFile:
    """A file of a public data set.

    path: where it lies under a data folder, such as "mnist/t10k-images-idx3-ubyte.gz".
    url: None for a file that users must fetch themselves.
    checksum: "sha256:..." or "md5:...", or None where none is published. It is checked on download
        only, because local copies are often repacked.
    advice: another way to get the file, added to the message when it cannot be had.
    """

    path: str
    url: str | None
    checksum: str | None
    advice: str = ""


def cache_folder() -> Path:
    """The user's cache: ~/.cache/pyro-npdv on Linux, where $XDG_CACHE_HOME moves it."""
    import pooch

    return Path(pooch.os_cache("pyro-npdv"))


def data_folders() -> list[Path]:
    """The folders that are searched, in order."""
    chosen = os.environ.get(DATA_VARIABLE)
    return [*([Path(chosen).expanduser()] if chosen else []), cache_folder()]


def find_local(path: str, also: Iterable[Path] = ()) -> Path | None:
    """The first copy of a file or folder under the data folders, or else among the full paths `also`."""
    candidates = [*(folder / path for folder in data_folders()), *also]
    # Unlike Path.exists, this treats a folder that may not be entered as one without the file.
    return next((found for found in candidates if os.path.exists(found)), None)  # noqa: PTH110


def fetch(file: RemoteFile, also: Iterable[Path] = ()) -> Path:
    """A local copy of `file`, downloaded into the cache if there is none."""
    if local := find_local(file.path, also):
        return local
    if file.url is None:
        raise _unavailable(file, "is not on this machine")
    import pooch

    target = cache_folder() / file.path
    logger = pooch.get_logger()
    was_disabled, logger.disabled = logger.disabled, True
    try:
        pooch.retrieve(file.url, file.checksum, fname=target.name, path=target.parent, downloader=_download)
    except (OSError, ValueError) as error:
        raise _unavailable(file, f"could not be downloaded from {file.url} ({_cause(error)})") from None
    finally:
        logger.disabled = was_disabled
    return target


def _download(url: str, output_file: str, _pooch: object) -> None:
    """Pooch's HTTP downloader under a watchdog: a socket's timeout does not cover a hanging name look-up."""
    import pooch
    from rich import progress
    from rich.console import Console

    errors: list[Exception] = []

    def transfer() -> None:
        try:
            pooch.HTTPDownloader(chunk_size=1 << 14, timeout=2 * STALL_SECONDS)(url, output_file, None)
        except Exception as error:
            errors.append(error)

    console = Console(stderr=True)
    bar = progress.Progress(
        progress.TextColumn(f"Downloading {url}", markup=False),
        progress.FileSizeColumn(),
        progress.TransferSpeedColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )
    task = bar.add_task("", total=None)
    worker = threading.Thread(target=transfer, daemon=True)
    worker.start()
    received, last_heard = 0, time.monotonic()
    with bar:
        while worker.is_alive():
            worker.join(0.1)
            if (size := Path(output_file).stat().st_size) > received:
                received, last_heard = size, time.monotonic()
                bar.update(task, completed=size)
            elif time.monotonic() - last_heard > STALL_SECONDS:
                raise TimeoutError(f"no answer for {STALL_SECONDS:g} seconds")
    if errors:
        raise errors[0]


def _cause(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return str(error)
    if (response := getattr(error, "response", None)) is not None:
        return f"HTTP {response.status_code}"
    if not isinstance(error, OSError):
        return "its checksum is wrong"
    if error.errno is not None:
        return f"the cache cannot be written: {error.strerror}"
    return "the connection failed"


def _unavailable(file: RemoteFile, problem: str) -> InputError:
    places = f"{cache_folder() / file.path} or ${DATA_VARIABLE}/{file.path}"
    return InputError(f"{Path(file.path).name} {problem}. Put it at {places}. {file.advice}".rstrip())
