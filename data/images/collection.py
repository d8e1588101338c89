"""A folder or zip of pictures as the rows of a map."""

import hashlib
import math
import warnings
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps
from rich.console import Console
from rich.progress import track

from pyro_models.data.dataset import PicturedDataset, check_limit
from pyro_models.data.features.featurizers import PictureFeaturizer
from pyro_models.data.images.pictures import PictureFile, decode, picture_files, warn_if_dark
from pyro_models.errors import InputError

BATCH = 16
WORKING_SIDE = 512
"""A larger picture is shrunk until its shorter side is this long, which is enough for vision models."""
THUMBNAIL_SIDES, THUMBNAIL_BYTES = (32, 96), 20_000_000
SPLITS = {"train", "training", "test", "testing", "val", "valid", "validation"}
Numbered = tuple[int, Image.Image]


def read_collection(
    path: Path, featurizer: PictureFeaturizer, limit: int | None = None, seed: int = 0
) -> PicturedDataset:
    """The ids are paths within `path`. With `limit`, only that many pictures are decoded."""
    check_limit(limit)
    skipped: dict[str, list[str]] = {}
    vectors: dict[bytes, NDArray[np.float32]] = {}
    rows: dict[int, tuple[bytes, Image.Image]] = {}
    with picture_files(path) as files:
        count = min(limit or len(files), len(files))
        order = np.random.default_rng(seed).permutation(len(files)) if count < len(files) else range(count)
        side = int(np.clip(math.isqrt(THUMBNAIL_BYTES // (3 * count or 1)), *THUMBNAIL_SIDES))
        pictures = _with_progress(islice(_readable(files, list(order), skipped), count), count)
        while batch := list(islice(pictures, BATCH)):
            new = {}  # Copies of a picture get one vector, to the last bit.
            for number, picture in batch:
                digest = hashlib.sha256(f"{picture.mode}{picture.size}".encode() + picture.tobytes()).digest()
                rows[number] = digest, ImageOps.fit(picture, (min(side, *picture.size),) * 2)
                if digest not in vectors:
                    new[digest] = picture
            if new:
                vectors.update(zip(new, featurizer.transform(list(new.values())), strict=True))
    left_out = [f"{_some(names)}: {reason}" for reason, names in skipped.items()]
    if not rows:
        raise InputError("; ".join(["it holds no readable pictures", *left_out[:3]]))
    for line in left_out:
        warnings.warn(f"skipped {line}", stacklevel=2)

    ids = [files[number].name for number in sorted(rows)]
    digests, thumbnails = zip(*(rows[number] for number in sorted(rows)), strict=True)
    size = max(thumbnail.size for thumbnail in thumbnails)
    pixels = np.stack([np.asarray(thumbnail.resize(size).convert("RGB")) for thumbnail in thumbnails])
    warn_if_dark(pixels)
    drawn = f", drawn at random from {len(files):,} files" if len(ids) == count < len(files) else ""
    notes = [f"Read {len(ids):,} picture{'s' * (len(ids) > 1)}{drawn}."]
    if copies := len(ids) - len(vectors):
        notes.append(f"Exact copies of another picture, all kept: {copies:,}.")
    if (labels := folder_labels(ids)) is not None:
        notes.append(f"Labels, for scoring only: the {len(set(labels) - {''}):,} subfolders.")
    return PicturedDataset(
        path.absolute().stem,
        np.stack([vectors[digest] for digest in digests]),
        ids=ids,
        labels=labels,
        featurizer=featurizer,
        notes=[*notes, f"Features: {featurizer.description}."],
        pictures=pixels,
    )


def folder_labels(names: Sequence[str]) -> NDArray[np.str_] | None:
    """Each path's subfolder, at the first depth where those differ, or None if most paths have none there.

    Folders that only part a set into train and test are passed over, if there are others within them.
    """
    folders = [name.split("/")[:-1] for name in names]
    labels = None
    for depth in range(max(map(len, folders))):
        found = [parts[depth] if depth < len(parts) else "" for parts in folders]
        if 2 * found.count("") >= len(found):
            break
        if len(classes := set(found) - {""}) > 1:
            labels = np.array(found)
            if not {name.lower() for name in classes} <= SPLITS:
                break
    return labels


def _readable(
    files: Sequence[PictureFile], order: Sequence[int], skipped: dict[str, list[str]]
) -> Iterator[Numbered]:
    """Yield each file's number and picture. The names of the others go into `skipped`, by reason."""
    for number in order:
        try:
            yield number, decode(files[number], WORKING_SIDE)
        except InputError as error:
            skipped.setdefault(str(error), []).append(files[number].name)


def _with_progress(pictures: Iterator[Numbered], count: int) -> Iterator[Numbered]:
    console = Console(stderr=True)
    if not console.is_terminal:
        return pictures
    return iter(track(pictures, "Reading pictures", count, console=console, transient=True))


def _some(names: list[str]) -> str:
    return ", ".join(names[:8]) + (f" and {len(names) - 8:,} more" if len(names) > 8 else "")
