"""The user's own images: a folder, a zip, or an array file."""

import os
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image

from pyro_models.data.images.arrays import ArrayImages, PixelFormat
from pyro_models.data.images.image_set import ImageSet, shrunk
from pyro_models.data.images.npz import NpzFile
from pyro_models.data.images.official import load_dsprites
from pyro_models.data.images.pictures import decode_all, picture_files, warn_if_dark
from pyro_models.errors import InputError
from pyro_models.runtime.options import check_whole

MAX_BYTES = 4 * 2**30
"""The most pixel data held in memory. An .npy file is memory-mapped and has no limit."""


def read_images(path: str | os.PathLike[str], side: int = 64) -> ImageSet:
    """Read a folder or zip of pictures, or an .npy or .npz file, as an `ImageSet`.

    Pictures are PNG, JPEG, GIF, BMP, TIFF, WebP or PPM files. Mixed sizes are stretched to the commonest,
    transparency becomes grey, and hidden files are ignored. They are kept at 8 bits, and white in a deeper
    one is 65,535, so scale 12-bit data first. Pictures and .npz arrays may take 4 GiB of memory; an .npy file
    is mapped and has no limit.

    Args:
        path: A folder or zip of pictures; or an .npy or .npz array of shape (N, H, W), (N, H, W, C) or (N,
            C, H, W).
        side: Pictures are shrunk to at most this many pixels a side. Arrays keep their size.
    """
    check_whole("side", side, 1)
    path = Path(path)
    if not path.exists():
        raise InputError(f"{path} does not exist")
    suffix = path.suffix.lower()
    if path.is_dir() or suffix == ".zip":
        return _read_pictures(path, side)
    if suffix == ".npy":
        return _read_npy(path)
    if suffix == ".npz":
        return _read_npz(path)
    raise InputError(f"{path}: expected a folder of pictures, or a .zip, .npy or .npz file")


def _read_pictures(path: Path, side: int) -> ArrayImages:
    names: list[str] = []
    skipped: list[str] = []
    pictures = []
    with picture_files(path) as files:
        if len(files) > (limit := MAX_BYTES // (3 * side**2)):
            raise InputError(
                f"{path} holds {len(files):,} files, and at most {limit:,} fit in memory at {side} pixels "
                "a side; save the images as one .npy file, which is memory-mapped"
            )
        for name, picture in decode_all(files, skipped):
            _, height, width = shrunk((1, picture.height, picture.width), side)
            names.append(name)
            pictures.append(np.asarray(picture.resize((width, height), Image.Resampling.BOX)))
    if not pictures:
        raise InputError(
            f"{path} holds no readable pictures" if files else f"{path} is empty: no files found"
        )

    sizes = Counter(picture.shape[:2] for picture in pictures)
    height, width = max(sizes, key=lambda size: (sizes[size], size[0] * size[1]))
    if others := len(pictures) - sizes[height, width]:
        message = (
            f"{others} of {len(pictures)} pictures were stretched to the commonest size, {width} x {height}"
        )
        warnings.warn(message, stacklevel=3)
    colour = any(picture.ndim == 3 and np.ptp(picture, axis=2).any() for picture in pictures)
    pixels = np.empty((len(pictures), height, width, 3 if colour else 1), np.uint8)
    for row in reversed(pixels):
        resized = Image.fromarray(pictures.pop()).resize((width, height), Image.Resampling.BILINEAR)
        row[:] = np.atleast_3d(np.asarray(resized.convert("RGB" if colour else "L")))
    warn_if_dark(pixels)
    images = ArrayImages(pixels, f"pictures in {path}", like=PixelFormat("uint8", 255, 3), scan=False)
    images.names, images.skipped = names, skipped
    return images


def _read_npy(path: Path) -> ArrayImages:
    try:
        pixels = np.lib.format.open_memmap(path, mode="r")
    except ValueError as error:
        raise InputError(f"{path} is truncated or is not an array of numbers: {error}") from None
    return ArrayImages(pixels, f"the array in {path}")


def _read_npz(path: Path) -> ImageSet:
    file = NpzFile(path)
    if {"imgs", "latents_classes"} <= file.headers.keys():
        return load_dsprites(path)
    keys = [key for key, header in file.headers.items() if len(header.shape) in (3, 4)]
    keys = ["images"] if "images" in keys else keys
    if len(keys) != 1:
        found = ", ".join(f"{key} {header.shape}" for key, header in file.headers.items()) or "nothing"
        raise InputError(f"{path} must hold one array of images, or one named 'images'; it holds {found}")
    if file.headers[keys[0]].nbytes > MAX_BYTES:
        raise InputError(
            f"{path}: {keys[0]!r} unpacks to over {MAX_BYTES // 2**30} GiB; "
            "save it as an .npy file, which is memory-mapped"
        )
    return ArrayImages(file.read(keys[0]), f"the array {keys[0]!r} in {path}")
