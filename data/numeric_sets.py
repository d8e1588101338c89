"""The built-in numeric data sets."""

import gzip
import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pyro_models.data.dataset import Dataset
from pyro_models.data.downloads import RemoteFile, fetch
from pyro_models.errors import InputError


@dataclass(frozen=True)
class IdxSource:
    """A data set published as MNIST is: four gzipped IDX files, with `md5` in the order of IDX_FILES."""

    name: str
    credit: str
    url: str
    md5: Sequence[str]
    classes: Sequence[str]
    advice: str = ""


IDX_FILES = [
    f"{split}-{content}-ubyte.gz" for split in ("train", "t10k") for content in ("images-idx3", "labels-idx1")
]
DEBIAN_DATASETS = Path("/usr/share/datasets")
MNIST = IdxSource(
    "mnist",
    "MNIST (LeCun, Cortes and Burges)",
    "https://ossci-datasets.s3.amazonaws.com/mnist/",
    md5=[
        "f68b3c2dcbeaaa9fbdd348bbdeb94873",
        "d53e105ee54ea40749a09fcbcd1e9432",
        "9fb629c4189551a2d022fa330f9573f3",
        "ec29112dd5afa0611ce80d1b7f02629c",
    ],
    classes=list("0123456789"),
)
FASHION_MNIST = IdxSource(
    "fashion-mnist",
    "Fashion-MNIST (Xiao, Rasul and Vollgraf 2017)",
    "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
    md5=[
        "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
        "25c81989df183df01b3e8a0aad5dffbe",
        "bef4ecab320f06d8554ea6380940ec79",
        "bb300cfdad3c16e7a12a480ee83cd310",
    ],
    classes="T-shirt/top,Trouser,Pullover,Dress,Coat,Sandal,Shirt,Sneaker,Bag,Ankle boot".split(","),  # noqa: SIM905
    advice="On Debian or Ubuntu: apt-get install dataset-fashion-mnist",
)
MAMMOTH = RemoteFile(
    "mammoth/mammoth_3d.json",
    "https://raw.githubusercontent.com/YingfanWang/PaCMAP/master/data/mammoth_3d.json",
    "sha256:90791933d127a82a324189dbc914f6c6ddd2eebca6f99d44e5955543f6892edd",
)


def load_digits(limit: int | None = None, seed: int = 0) -> Dataset:
    """Handwritten digits: 1,797 images of 8 x 8 pixels from 0 to 16. They ship with scikit-learn.

    Args:
        limit: Keep at most this many rows, drawn at random and left in order.
        seed: Seeds that draw.
    """
    import sklearn.datasets

    digits = sklearn.datasets.load_digits()
    return Dataset(
        "digits",
        digits.data.astype(np.float32),
        labels=digits.target.astype("U1"),
        notes=[f"Digits (Alpaydin and Kaynak): {len(digits.data):,} images of 8 x 8 pixels."],
        image_shape=(8, 8),
    ).sample(limit, seed)


def load_mnist(limit: int | None = None, seed: int = 0) -> Dataset:
    """MNIST's 60,000 training images, then its 10,000 test images, as 784 pixels from 0 to 1.

    Args:
        limit: Keep at most this many rows, drawn at random and left in order.
        seed: Seeds that draw.
    """
    return _load_idx(MNIST, limit, seed)


def load_fashion_mnist(limit: int | None = None, seed: int = 0) -> Dataset:
    """Fashion-MNIST, laid out as `load_mnist`.

    Args:
        limit: Keep at most this many rows, drawn at random and left in order.
        seed: Seeds that draw.
    """
    return _load_idx(FASHION_MNIST, limit, seed)


def load_mammoth(limit: int | None = None, seed: int = 0) -> Dataset:
    """10,000 points on a mammoth's skeleton, in three dimensions and without labels.

    Args:
        limit: Keep at most this many rows, drawn at random and left in order.
        seed: Seeds that draw.
    """
    path = fetch(MAMMOTH)
    try:
        points = np.array(json.loads(path.read_bytes()), dtype=np.float32).reshape(-1, 3)
    except (ValueError, TypeError):
        raise InputError(f"{path} is not a list of 3-D points; remove it to download it again") from None
    note = f"Mammoth (from PAIR's Understanding UMAP, by way of PaCMAP): {len(points):,} points in 3-D."
    return Dataset("mammoth", points, feature_names=["x", "y", "z"], notes=[note]).sample(limit, seed)


def _load_idx(source: IdxSource, limit: int | None, seed: int) -> Dataset:
    arrays = []
    for name, md5 in zip(IDX_FILES, source.md5, strict=True):
        file = RemoteFile(f"{source.name}/{name}", source.url + name, f"md5:{md5}", source.advice)
        arrays.append(_read_idx(fetch(file, also=[DEBIAN_DATASETS / file.path])))
    images, classes = np.concatenate(arrays[0::2]), np.concatenate(arrays[1::2])
    count, height, width = images.shape
    data = Dataset(
        source.name,
        images.reshape(count, -1),
        labels=np.array(source.classes)[classes],
        notes=[f"{source.credit}: {count:,} images of {width} x {height} pixels."],
        image_shape=(height, width),
    ).sample(limit, seed)
    return replace(data, features=np.divide(data.features, 255, dtype=np.float32))


def _read_idx(path: Path) -> NDArray[np.uint8]:
    """IDX: two zero bytes, 8 for unsigned bytes, the number of axes, their sizes, then the values."""
    try:
        content = gzip.decompress(path.read_bytes())
        if content[:3] != b"\0\0\x08":
            raise ValueError("not an IDX file of bytes")
        shape = np.frombuffer(content, ">u4", count=content[3], offset=4)
        return np.frombuffer(content, np.uint8, offset=4 + shape.nbytes).reshape(shape)
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise InputError(f"{path} is damaged ({error}); remove it to download it again") from None
