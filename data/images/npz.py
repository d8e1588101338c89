"""Reading one array of an .npz file piece by piece. Nothing is ever unpickled."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyro_models.data.images.pictures import ZIP_ERRORS, open_zip
from pyro_models.errors import InputError


class Header(NamedTuple):
    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype[Any]

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


class NpzFile:
    """`headers` describes each array without reading it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.headers: dict[str, Header] = {}
        with open_zip(path) as archive:
            keys = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
        for key in keys:
            with self._member(key) as stream:
                self.headers[key] = _read_header(stream)

    def header(self, key: str) -> Header:
        if key not in self.headers:
            raise InputError(f"{self.path} has no array {key!r}, only: {', '.join(self.headers)}")
        return self.headers[key]

    def read(self, key: str) -> NDArray[Any]:
        self.header(key)
        with self._member(key) as stream:
            return np.lib.format.read_array(stream, allow_pickle=False)

    def raw_pieces(self, key: str) -> Iterator[bytes]:
        """The array's bytes. The archive's CRC is checked at the end."""
        with self._member(key) as stream:
            left = _read_header(stream).nbytes
            while piece := stream.read(2**24):
                left -= len(piece)
                yield piece
            if left:
                raise ValueError("its length does not match its shape")

    @contextmanager
    def _member(self, key: str) -> Iterator[IO[bytes]]:
        try:
            with open_zip(self.path) as archive, archive.open(f"{key}.npy") as stream:
                yield stream
        except (*ZIP_ERRORS, ValueError, RuntimeError) as error:
            raise InputError(f"{self.path}: the array {key!r} cannot be read: {error}") from None


def _read_header(stream: IO[bytes]) -> Header:
    npy = np.lib.format
    read = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    return Header(*read(stream))
