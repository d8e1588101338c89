"""The official dSprites, 3DShapes, MPI3D and CelebA files, or a subgrid in the same format.

Each loader reads `path` if one is given, and otherwise finds or downloads the official file.
"""

import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from pyro_models.data.downloads import RemoteFile, data_folders, fetch, find_local
from pyro_models.data.images import rooms, sprites
from pyro_models.data.images.arrays import ArrayImages, PixelFormat
from pyro_models.data.images.image_set import FactorGrid, ImageSet
from pyro_models.data.images.npz import NpzFile
from pyro_models.data.images.pictures import decode_all, picture_files
from pyro_models.data.images.unpacking import unpacked
from pyro_models.errors import InputError

DSPRITES = RemoteFile(
    "dsprites/dsprites_ndarray_co1sh3sc6or40x32y32_64x64.npz",
    "https://github.com/deepmind/dsprites-dataset/raw/master/dsprites_ndarray_co1sh3sc6or40x32y32_64x64.npz",
    "md5:7da33b31b13a06f4b04a70402ce90c2e",
    "The generated set 'sprites' needs no download.",
)
SHAPES3D = RemoteFile(
    "3dshapes/3dshapes.h5",
    "https://storage.googleapis.com/3d-shapes/3dshapes.h5",
    "sha256:0a0f6ed98baff276a50f3a081a7434d788da63cb135a98189b2a5b5769be1785",
    "The generated set 'rooms' needs no download.",
)
_MPI3D_URL = "https://huggingface.co/datasets/waleedgondal/mpi3d/resolve/main"
MPI3D = {
    variant: RemoteFile(f"mpi3d/mpi3d_{variant}.npz", f"{_MPI3D_URL}/mpi3d_{variant}.npz", None)
    for variant in ("real", "realistic", "toy")
}
CELEBA = RemoteFile(
    "celeba/img_align_celeba.zip",
    None,
    "md5:00d2c5bc6d35e252742224ab0c1e8fcb",
    "CelebA's terms ask each user to fetch it from its authors.",
)

_MPI3D_FACTORS = ("colour", "shape", "size", "camera height", "background", "first axis", "second axis")
_MPI3D_SIZES = {1_036_800: (6, 6, 2, 3, 3, 40, 40), 460_800: (4, 4, 2, 3, 3, 40, 40)}
_COLOUR_BYTES = PixelFormat("uint8", 255, 3)


def load_dsprites(path: str | os.PathLike[str] | None = None) -> ImageSet:
    """dSprites (Matthey et al. 2017): white shapes on black, with five factors.

    The file has `imgs` in {0, 1} and `latents_classes`. Its `metadata` is a pickle and is never read.

    Args:
        path: The file. By default it is looked for in the data folders, and else downloaded.
    """
    file = NpzFile(Path(path or _find(DSPRITES, "*.npz")))
    grid = FactorGrid.from_table(("colour", *sprites.FACTORS), file.read("latents_classes"), str(file.path))
    pixels = _unpack_npz(file, "imgs", dimensions=3)
    # The first image settles whether white is 1 or 255, which saves a scan of gigabytes.
    like = PixelFormat("uint8", 255 if pixels[0].max() > 1 else 1, None)
    return ArrayImages(pixels, _describe("dSprites", grid, 737_280), grid=grid, like=like, scan=False)


def load_3dshapes(path: str | os.PathLike[str] | None = None) -> ImageSet:
    """3DShapes (Burgess and Kim 2018): a coloured solid in a room, with six factors.

    The file has `images` and `labels`, whose values give the classes by their rank.

    Args:
        path: The file. By default it is looked for in the data folders, and else downloaded.
    """
    import h5py

    path = Path(path or _find(SHAPES3D, "*.h5"))
    try:
        with h5py.File(path, "r") as file:
            images, labels = file["images"], file["labels"][:]
            _check_bytes(path, images.shape, images.dtype, dimensions=4)
            grid = FactorGrid.from_table(rooms.GRID.names, labels, str(path))
            # Whole chunks at a time, so that none is decompressed twice.
            rows = max(1024, images.chunks[0] if images.chunks else 0)
            pieces = (images[start : start + rows].tobytes() for start in range(0, len(images), rows))
            pixels = unpacked(path, images.shape, pieces)
    except (OSError, KeyError) as error:
        raise InputError(f"{path} is truncated or is not in the format of 3DShapes: {error}") from None
    return ArrayImages(
        pixels, _describe("3DShapes", grid, 480_000), grid=grid, like=_COLOUR_BYTES, scan=False
    )


def load_mpi3d(
    path: str | os.PathLike[str] | None = None, variant: Literal["real", "realistic", "toy"] = "real"
) -> ImageSet:
    """MPI3D (Gondal et al. 2019): a robot arm that carries an object, with seven factors.

    The file has `images` alone for a whole grid; a subgrid adds `latents_classes`, seven to an image.
    It is named like `mpi3d_real_small.npz`.

    Args:
        path: The file. By default it is looked for in the data folders, and else downloaded.
        variant: Which official file to use when there is no `path`.
    """
    if variant not in MPI3D:
        raise InputError(f"variant must be one of {', '.join(MPI3D)}, not {variant!r}")
    file = NpzFile(Path(path or _find(MPI3D[variant], f"mpi3d_{variant}_*.npz")))
    count = next(iter(file.header("images").shape), 0)
    if "latents_classes" in file.headers:
        grid = FactorGrid.from_table(_MPI3D_FACTORS, file.read("latents_classes"), str(file.path))
    elif count in _MPI3D_SIZES:
        grid = FactorGrid(_MPI3D_FACTORS, _MPI3D_SIZES[count])
    else:
        raise InputError(f"{file.path} has {count:,} images, which is no MPI3D grid, and no latents_classes")
    name = _describe(f"MPI3D ({file.path.name})", grid, count if count in _MPI3D_SIZES else 1_036_800)
    pixels = _unpack_npz(file, "images", dimensions=4)
    return ArrayImages(pixels, name, grid=grid, like=_COLOUR_BYTES, scan=False)


def load_celeba(path: str | os.PathLike[str] | None = None) -> ImageSet:
    """CelebA's aligned faces (Liu et al. 2015), each cut to its central square and shrunk to 64 x 64.

    Args:
        path: img_align_celeba.zip or its unpacked folder. By default it is looked for in the data folders.
    """
    path = Path(path or fetch(CELEBA))
    with picture_files(path) as files:

        def pieces() -> Iterator[bytes]:
            for _, face in decode_all(files, skipped=[]):
                yield ImageOps.fit(face.convert("RGB"), (64, 64), Image.Resampling.BOX).tobytes()

        pixels = unpacked(path, (len(files), 64, 64, 3), pieces())
    if missing := len(files) - len(pixels):
        warnings.warn(f"{missing} of the {len(files)} files in {path} were unreadable", stacklevel=2)
    return ArrayImages(pixels, "CelebA", like=_COLOUR_BYTES, scan=False)


def _find(official: RemoteFile, subgrids: str) -> Path:
    """The official file if it is here, else a subgrid in its folder, else a download."""
    if not find_local(official.path):
        for folder in data_folders():
            if found := sorted((folder / official.path).parent.glob(subgrids)):
                message = f"{Path(official.path).name} is absent, so the subgrid {found[0]} is used"
                warnings.warn(message, stacklevel=3)
                return found[0]
    return fetch(official)


def _unpack_npz(file: NpzFile, key: str, dimensions: int) -> NDArray[Any]:
    header = file.header(key)
    _check_bytes(file.path, header.shape, header.dtype, dimensions)
    if header.fortran_order:
        raise InputError(f"{file.path}: {key!r} is stored in Fortran order; save it in C order")
    return unpacked(file.path, header.shape, file.raw_pieces(key))


def _check_bytes(path: Path, shape: tuple[int, ...], dtype: np.dtype[Any], dimensions: int) -> None:
    if dtype not in (np.uint8, np.bool_) or len(shape) != dimensions:
        raise InputError(f"{path}: expected uint8 images in {dimensions} dimensions, found {dtype} {shape}")


def _describe(name: str, grid: FactorGrid, whole: int) -> str:
    return name if len(grid) == whole else f"{name}, a {' x '.join(map(str, grid.sizes))} subgrid"
