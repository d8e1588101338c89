"""Decoding picture files, wherever they lie: in a folder or in a zip."""

import os
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from pyro_models.data.images.arrays import BACKDROP
from pyro_models.errors import InputError
from pyro_models.runtime.names import printable

# Pillow would hand PostScript to an interpreter, so the formats are listed.
FORMATS = ("PNG", "JPEG", "GIF", "BMP", "TIFF", "WEBP", "PPM")
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError)
SYSTEM_FILES = ("__MACOSX", "Thumbs.db", "desktop.ini")
DARK, UTF8_NAME = 32, 0x800


class PictureFile(NamedTuple):
    name: str
    open: Callable[[], IO[bytes]]


@contextmanager
def picture_files(path: Path) -> Iterator[list[PictureFile]]:
    """Every file in a folder or zip, at any depth and sorted by name, except hidden ones; or one picture."""
    if path.is_dir():
        files = [(p.relative_to(path).as_posix(), p) for p in _walk(path)]
        yield _visible([PictureFile(printable(name), partial(_open, p)) for name, p in files])
        return
    if path.suffix.lower() != ".zip":
        yield [PictureFile(printable(path.name), partial(_open, path))]
        return
    with open_zip(path) as archive:
        members = [PictureFile(_name(info), partial(archive.open, info)) for info in archive.infolist()]
        yield _visible([member for member in members if not member.name.endswith("/")])


def open_zip(path: Path) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(path)
    except ZIP_ERRORS:
        raise InputError(f"{path} is truncated or is not a {path.suffix or 'zip'} archive") from None


def decode_all(files: Sequence[PictureFile], skipped: list[str]) -> Iterator[tuple[str, Image.Image]]:
    """Yield each readable picture upright, as 8-bit grey or RGB. Name the rest, and add to `skipped`."""
    for file in files:
        try:
            yield file.name, decode(file)
        except InputError as error:
            warnings.warn(f"skipped {file.name}: {error}", stacklevel=2)
            skipped.append(file.name)


def decode(file: PictureFile, side: int | None = None) -> Image.Image:
    """The picture upright, as 8-bit grey or RGB, and shrunk until its shorter side is at most `side`."""
    try:
        with file.open() as stream, warnings.catch_warnings():
            warnings.simplefilter("error", Image.DecompressionBombWarning)
            opened = Image.open(stream, formats=FORMATS)
            # A phone's JPEG may carry a preview or a depth map as a further frame.
            frames = 1 if opened.format == "MPO" else getattr(opened, "n_frames", 1)
            if side:
                opened.draft(None, (side, side))  # A JPEG is then decoded at a fraction of its size.
            picture = _flatten(ImageOps.exif_transpose(opened))
    except UnidentifiedImageError:
        raise InputError(f"not a picture in a known format ({', '.join(FORMATS)})") from None
    except Exception as error:  # Pillow's decoders raise nearly every kind on damaged files
        raise InputError(str(error)) from None
    if frames > 1:
        warnings.warn(f"{file.name} has {frames} frames; only the first is used", stacklevel=2)
    return ImageOps.cover(picture, (side, side)) if side and min(picture.size) > side else picture


def warn_if_dark(pixels: NDArray[np.uint8]) -> None:
    if (brightest := pixels.max()) < DARK:
        message = f"the brightest pixel is {brightest / 255:.0%} of white, so few grey levels are left"
        warnings.warn(f"{message}; scale 12-bit pictures to 16 bits, or to floats in [0, 1]", stacklevel=4)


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


def _name(member: zipfile.ZipInfo) -> str:
    """macOS writes UTF-8 without marking it so, and some Windows programs write backslashes."""
    name = member.filename
    if not member.flag_bits & UTF8_NAME:
        with suppress(UnicodeError):
            name = name.encode("cp437").decode()
    return name.replace("\\", "/")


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
        return any((part[0] == "." and part != "..") or part in SYSTEM_FILES for part in parts)

    return sorted((file for file in files if not hidden(file.name)), key=lambda file: file.name)
