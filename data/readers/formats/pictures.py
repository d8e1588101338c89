"""Telling pictures from other input. `data.images` decodes them."""

import os
import warnings
from collections import Counter
from dataclasses import fields
from pathlib import Path

from pyro_models.data.dataset import Dataset
from pyro_models.data.features.featurizers import PictureFeaturizer
from pyro_models.data.features.pixels import PixelFeaturizer
from pyro_models.data.readers.formats.documents import TEXT_SUFFIXES
from pyro_models.data.readers.request import Request
from pyro_models.errors import InputError

SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".gif", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm", ".pbm"),
    *(".heic", ".heif", ".avif"),  # Not decoded, but their owner is told so.
)
FEW_TEXTS = 10
"""Fewer text files than this among pictures are taken for a README, a licence and the like."""


def holds_pictures(path: Path) -> bool:
    """True for a zip, a picture, or a folder with pictures and hardly any texts."""
    pictures, texts = _counts(path)
    return texts < min(pictures, FEW_TEXTS)


def wants_pictures(request: Request) -> bool:
    """An earlier fit's featurizer settles what a folder of both texts and pictures is read as."""
    if isinstance(request.featurizer, PictureFeaturizer):
        return True
    pictures, texts = _counts(request.path)
    if request.featurizer is None and pictures >= texts >= FEW_TEXTS:
        advice = f"to map its {pictures:,} pictures, add --pictures"
        warnings.warn(f"{request.path} is read as texts; {advice}", stacklevel=3)
    return texts < min(pictures, FEW_TEXTS if request.featurizer is None else 1)


def _counts(path: Path) -> tuple[int, int]:
    """Of pictures and of texts, by the files' names. A zip counts as a picture."""
    if not path.is_dir():
        return int(path.is_file() and path.suffix.lower() in (".zip", *SUFFIXES)), 0
    suffixes: Counter[str] = Counter()
    for _, folders, names in os.walk(path):
        folders[:] = [name for name in folders if name[0] != "."]
        suffixes.update(Path(name).suffix.lower() for name in names if name[0] != ".")
    return sum(suffixes[suffix] for suffix in SUFFIXES), sum(suffixes[suffix] for suffix in TEXT_SUFFIXES)


def read_pictures(request: Request, limit: int | None, seed: int) -> Dataset:
    from pyro_models.data.images.collection import read_collection  # It imports torch.

    if not isinstance(featurizer := request.featurizer or PixelFeaturizer(), PictureFeaturizer):
        raise InputError("this is read as pictures, but the model was fitted to texts or numbers")
    request.refuse_columns("a set of pictures")
    for option in (field.name for field in fields(request) if field.name not in ("path", "featurizer")):
        if getattr(request, option):
            raise InputError(f"--{option.replace('_', '-')} does not apply: this is a set of pictures")
    request.path.stat()  # Names the cause if there is no such file.
    return read_collection(request.path, featurizer, limit, seed)
