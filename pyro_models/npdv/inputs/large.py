"""The rows of a large fit: put in an order that suits the cache, and let go once they are encoded."""

import mmap

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree
from sklearn.utils import gen_batches

from pyro_models.data.dataset import Matrix
from pyro_models.npdv.inputs.encoding import Encoding

CACHED_POINTS = 80_000
DIRECTIONS, GRID, BLOCK = 16, 256, 4096


def cache_order(values: Matrix, encoding: Encoding) -> NDArray[np.intp]:
    """An order in which similar rows are near, so that a point's neighbours are near in memory too.

    It is that of a k-d tree on a few random directions. The sums are of whole numbers, and so are exact: a
    resumed fit finds the same order with any number of threads.
    """
    if values.shape[0] <= CACHED_POINTS:
        return np.arange(values.shape[0])
    width = encoding.encode(values[:1]).shape[1]
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (width, DIRECTIONS))
    blocks = (np.nan_to_num(encoding.encode(values[rows])) for rows in gen_batches(values.shape[0], BLOCK))
    return np.asarray(KDTree(np.concatenate([(GRID * block).round() @ signs for block in blocks])).indices)


def release_pages(values: Matrix) -> None:
    """Pages of a mapped file would count towards this process for good. They stay in the system's cache."""
    while isinstance(values, np.ndarray):
        read_only, values = isinstance(values, np.memmap) and values.mode == "r", values.base
        if read_only and isinstance(values, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
            values.madvise(mmap.MADV_DONTNEED)
