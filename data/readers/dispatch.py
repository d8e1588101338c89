"""`read_input`, which picks a reader by the file's extension. Each reader imports its own libraries."""

import os
import zipfile
import zlib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from xml.etree.ElementTree import ParseError

from pyro_models.data.dataset import Dataset
from pyro_models.data.features.featurizers import Featurizer
from pyro_models.data.readers import limits
from pyro_models.data.readers.decoding import TextFile
from pyro_models.data.readers.formats.arrays import read_npy, read_npz
from pyro_models.data.readers.formats.documents import read_folder, read_lines
from pyro_models.data.readers.formats.markup import MARKED_UP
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
    text_column: str | int | None = None,
    label_column: str | int | None = None,
    *,
    columns: Sequence[str | int] = (),
    ignore_columns: Sequence[str | int] = (),
    missing: Sequence[str | float] = (),
    sheet: str | None = None,
    limit: int | None = None,
    seed: int = 0,
    featurizer: Featurizer | None = None,
    group_column: str | int | None = None,
    known_column: str | int | None = None,
) -> Dataset:
    """Read a table, an array, a text file or a folder of documents, as `npdv fit --input` does.

    A column is given by its name in any case, or by its position from 1.

    Args:
        path: A file or a folder. docs/data.md lists the formats.
        text_column: The column of texts to map.
        label_column: The column of known classes, for scoring only.
        columns: A table's columns to use, whatever they seem to be.
        ignore_columns: Columns to leave out.
        missing: Further words or numbers that stand for an empty cell.
        sheet: The name of a workbook's sheet.
        limit: Keep a random subset of the rows, after the features were fitted to all of them.
        seed: Seeds that subset.
        featurizer: That of an earlier data set, to read this file by the same columns, scaling or words.
        group_column: The column of each row's group, which becomes `groups`.
        known_column: The column of the classes that the fit is to be told, which becomes `known_labels`.

    Returns:
        A `Dataset` with scaled (N, D) features. Its `notes` say what was used, and what was set aside and
        why.
    """
    text, label, sheet = (None if name is None else str(name) for name in (text_column, label_column, sheet))
    chosen, ignored, codes = map(_as_strings, (columns, ignore_columns, missing))
    if chosen and (text or featurizer):
        raise InputError("--columns cannot go with --text-column, nor with an earlier fit's featurizer")
    asked = {"groups": group_column, "known_labels": known_column}
    side = {field: str(name) for field, name in asked.items() if name is not None}
    request = Request(Path(path).expanduser(), text, label, featurizer, chosen, ignored, codes, sheet, side)
    try:
        reader = _reader(request.path)
        if sheet is not None and reader is not _excel:
            raise InputError("it is not a workbook, so it has no --sheet")
        data = reader(request)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except _DAMAGE as error:
        if isinstance(error, OSError) and error.filename:
            raise InputError(f"{error.filename}: {error.strerror}") from None
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"{path}: it is damaged, or is not what its extension says ({cause})") from error
    return data.sample(limit, seed)


def _as_strings(given: object) -> list[str]:
    """One item may come without a list."""
    if isinstance(given, Iterable) and not isinstance(given, str):
        return list(map(str, given))
    return [] if given is None else [str(given)]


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
    if suffix in MARKED_UP:
        raise InputError("it is one document; give the folder that holds them all")
    if suffix not in readers:
        raise InputError(f"{suffix} is not a format that is read; use {', '.join(filter(None, readers))}")
    return readers[suffix]


def _delimited(request: Request) -> Dataset:
    from pyro_models.data.readers.formats.delimited import read_delimited
    from pyro_models.data.readers.tables.tabular import table_dataset

    return table_dataset(read_delimited(TextFile.read(request.path), request.known_names()), request)


def _lines_or_table(request: Request) -> Dataset:
    from pyro_models.data.readers.formats.delimited import looks_like_a_table

    file = TextFile.read(request.path)
    named = request.text_column or request.label_column or request.columns or request.ignore_columns
    if named or request.side_columns or looks_like_a_table(file):
        return _delimited(request)
    return read_lines(file, request)


def _records(request: Request) -> Dataset:
    from pyro_models.data.readers.formats.records import read_records
    from pyro_models.data.readers.tables.tabular import table_dataset

    return table_dataset(read_records(TextFile.read(request.path)), request)


def _excel(request: Request) -> Dataset:
    from pyro_models.data.readers.formats.excel import read_excel
    from pyro_models.data.readers.tables.tabular import table_dataset

    return table_dataset(read_excel(request.path, request.known_names(), request.sheet), request)


def _parquet(request: Request) -> Dataset:
    from pyro_models.data.readers.formats.parquet import read_parquet
    from pyro_models.data.readers.tables.tabular import table_dataset

    return table_dataset(read_parquet(request.path), request)


def _h5ad(request: Request) -> Dataset:
    from pyro_models.data.readers.formats.h5ad import read_h5ad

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
