"""The one way in: pick a reader by the file's extension. Each imports its own libraries."""

import os
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from xml.etree.ElementTree import ParseError

from pyro_models.data.dataset import Dataset
from pyro_models.data.featurizers import Featurizer
from pyro_models.data.readers import limits
from pyro_models.data.readers.arrays import read_npy, read_npz
from pyro_models.data.readers.decoding import TextFile
from pyro_models.data.readers.documents import read_folder, read_lines
from pyro_models.data.readers.request import Request
from pyro_models.errors import InputError

# What the formats' libraries raise for a file that is cut short or is not what its name says.
_DAMAGE = (
    OSError,
    EOFError,
    ValueError,
    KeyError,
    RecursionError,
    ParseError,
    zipfile.BadZipFile,
    zlib.error,
)


def read_input(
    path: str | os.PathLike[str],
    text_column: str | None = None,
    label_column: str | None = None,
    limit: int | None = None,
    seed: int = 0,
    *,
    featurizer: Featurizer | None = None,
) -> Dataset:
    """Read a table, an array or texts. `notes` says what was used, and what was set aside and why.

    text_column, label_column: a name in any case, or a position from 1.
    limit: keep a random subset of the rows, after the features were fitted to all of them.
    featurizer: that of an earlier data set, to read this file by the same columns, scaling or words.
    """
    request = Request(Path(path).expanduser(), text_column, label_column, featurizer)
    try:
        data = _reader(request.path)(request)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except _DAMAGE as error:
        if isinstance(error, OSError) and error.filename:
            raise InputError(f"{error.filename}: {error.strerror}") from None
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"{path}: it is damaged, or is not what its extension says ({cause})") from error
    return data.sample(limit, seed)


def _reader(path: Path) -> Callable[[Request], Dataset]:
    if path.is_dir():
        return read_folder
    size = path.stat().st_size
    if not path.is_file():
        raise InputError("it is neither a file nor a folder")
    if size == 0:
        raise InputError("it is empty")
    limits.check_bytes(size)
    name = Path(path.name.lower())
    readers = _TEXT_READERS if name.suffix == ".gz" else _TEXT_READERS | _BINARY_READERS
    suffix = Path(name.stem).suffix if name.suffix == ".gz" else name.suffix
    if suffix in (".xls", ".xlsb", ".ods", ".numbers"):
        raise InputError(f"{suffix} is not read; save the sheet as .xlsx or .csv")
    if suffix not in readers:
        raise InputError(f"{suffix} is not a format that is read; use {', '.join(filter(None, readers))}")
    return readers[suffix]


def _delimited(request: Request) -> Dataset:
    from pyro_models.data.readers.delimited import read_delimited
    from pyro_models.data.readers.tabular import table_dataset

    return table_dataset(read_delimited(TextFile.read(request.path), request.known_names()), request)


def _lines_or_table(request: Request) -> Dataset:
    from pyro_models.data.readers.delimited import looks_like_a_table

    file = TextFile.read(request.path)
    if request.text_column or request.label_column or looks_like_a_table(file):
        return _delimited(request)
    return read_lines(file, request)


def _records(request: Request) -> Dataset:
    from pyro_models.data.readers.records import read_records
    from pyro_models.data.readers.tabular import table_dataset

    return table_dataset(read_records(TextFile.read(request.path)), request)


def _excel(request: Request) -> Dataset:
    from pyro_models.data.readers.excel import read_excel
    from pyro_models.data.readers.tabular import table_dataset

    return table_dataset(read_excel(request.path, request.known_names()), request)


def _parquet(request: Request) -> Dataset:
    from pyro_models.data.readers.parquet import read_parquet
    from pyro_models.data.readers.tabular import table_dataset

    return table_dataset(read_parquet(request.path), request)


def _h5ad(request: Request) -> Dataset:
    from pyro_models.data.readers.h5ad import read_h5ad

    return read_h5ad(request)


_TEXT_READERS: dict[str, Callable[[Request], Dataset]] = {
    **dict.fromkeys([".csv", ".tsv", ".tab", ".dat", ".data"], _delimited),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], _records),
    **dict.fromkeys([".txt", ".text", ".md", ""], _lines_or_table),
}
_BINARY_READERS: dict[str, Callable[[Request], Dataset]] = {
    ".xlsx": _excel,
    ".xlsm": _excel,
    ".parquet": _parquet,
    ".npy": read_npy,
    ".npz": read_npz,
    ".h5ad": _h5ad,
}
