"""Decoding picture files, wherever they lie: in a folder or in a zip."""

import os
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from pyro_models.data.images.arrays import BACKDROP
from pyro_models.errors import InputError
from pyro_models.runtime.names import printable

# Pillow would hand PostScript to an interpreter, so the formats are listed.
FORMATS = ("PNG", "JPEG", "GIF", "BMP", "TIFF", "WEBP", "PPM")
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError)


class PictureFile(NamedTuple):
    name: str
    open: Callable[[], IO[bytes]]


@contextmanager
def picture_files(path: Path) -> Iterator[list[PictureFile]]:
    """Every file in a folder or zip, at any depth and sorted by name, except hidden ones."""
    if path.is_dir():
        files = [(p.relative_to(path).as_posix(), p) for p in _walk(path)]
        yield _visible([PictureFile(printable(name), partial(_open, p)) for name, p in files])
        return
    with open_zip(path) as archive:
        members = [info for info in archive.infolist() if not info.is_dir()]
        yield _visible([PictureFile(info.filename, partial(archive.open, info)) for info in members])


def open_zip(path: Path) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(path)
    except ZIP_ERRORS:
        raise InputError(f"{path} is truncated or is not a {path.suffix or 'zip'} archive") from None


def decode_all(files: Sequence[PictureFile], skipped: list[str]) -> Iterator[tuple[str, Image.Image]]:
    """Yield each readable picture upright, as 8-bit grey or RGB. Name the rest, and add to `skipped`."""
    for file in files:
        try:
            with file.open() as stream, warnings.catch_warnings():
                warnings.simplefilter("error", Image.DecompressionBombWarning)
                opened = Image.open(stream, formats=FORMATS)
                frames = getattr(opened, "n_frames", 1)
                picture = _flatten(ImageOps.exif_transpose(opened))
        except Exception as error:  # Pillow's decoders raise nearly every kind on damaged files
            unknown = isinstance(error, UnidentifiedImageError)
            reason = f"not a picture in a known format ({', '.join(FORMATS)})" if unknown else error
            warnings.warn(f"skipped {file.name}: {reason}", stacklevel=2)
            skipped.append(file.name)
            continue
        if frames > 1:
            warnings.warn(f"{file.name} has {frames} frames; only the first is used", stacklevel=2)
        yield file.name, picture


def _flatten(picture: Image.Image) -> Image.Image:
    if picture.mode[0] in "IF":
        # Pillow's own conversion clips these at 255 and does not scale them.
        white = 1 if picture.mode == "F" else 65535
        levels = np.asarray(picture) / white
        if not (levels.min() >= 0 and levels.max() <= 1):
            raise ValueError(f"its pixels do not all lie in [0, {white}]")
        return Image.fromarray(np.rint(255 * levels).astype(np.uint8))
    if picture.has_transparency_data:
        backdrop = Image.new("RGBA", picture.size, (round(255 * BACKDROP),) * 3)
        picture = Image.alpha_composite(backdrop, picture.convert("RGBA"))
    return picture.convert("L" if picture.mode in ("1", "L") else "RGB")


def _walk(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise InputError(f"cannot list {error.filename}: {error.strerror}")

    seen = set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := Path(parent).resolve()) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(parent, name) for name in names)


def _open(path: Path) -> IO[bytes]:
    if not path.is_file():
        raise OSError("not a regular file")
    return path.open("rb")


def _visible(files: list[PictureFile]) -> list[PictureFile]:
    def hidden(name: str) -> bool:
        parts = PurePosixPath(name).parts
        return any(part[0] == "." or part in ("__MACOSX", "Thumbs.db", "desktop.ini") for part in parts)

    return sorted((file for file in files if not hidden(file.name)), key=lambda file: file.name)
