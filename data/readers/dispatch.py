"""`read_input`, which picks a reader by the file's extension."""

import codecs
import io
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from pyro_models.data.dataset import Dataset
from pyro_models.data.features.featurizers import Featurizer
from pyro_models.data.features.stop_words import StopWords
from pyro_models.data.readers import limits
from pyro_models.data.readers.decoding import TextFile
from pyro_models.data.readers.formats.arrays import read_npy, read_npz
from pyro_models.data.readers.formats.delimited import looks_like_a_table, read_delimited
from pyro_models.data.readers.formats.documents import read_folder, read_lines
from pyro_models.data.readers.formats.excel import read_excel
from pyro_models.data.readers.formats.h5ad import read_cells
from pyro_models.data.readers.formats.markup import MARKED_UP
from pyro_models.data.readers.formats.parquet import parquet_parts, read_parquet
from pyro_models.data.readers.formats.pictures import read_pictures, wants_pictures
from pyro_models.data.readers.formats.records import read_records
from pyro_models.data.readers.request import Request, name_key
from pyro_models.data.readers.tables.table import Table
from pyro_models.data.readers.tables.tabular import table_dataset
from pyro_models.errors import InputError

Reader = Callable[[Request], Dataset | Table]
# What the formats' libraries raise for a file that is cut short or is not what its name says.
_DAMAGE = (OSError, EOFError, ValueError, KeyError, RecursionError, zipfile.BadZipFile, zlib.error)


def read_input(
    path: str | os.PathLike[str],
    text_column: str | int | None = None,
    label_column: str | int | None = None,
    *,
    columns: Sequence[str | int] = (),
    ignore_columns: Sequence[str | int] = (),
    missing: Sequence[str | float] = (),
    sheet: str | None = None,
    stop_words: StopWords | None = None,
    limit: int | None = None,
    seed: int = 0,
    featurizer: Featurizer | None = None,
    group_column: str | int | None = None,
    known_column: str | int | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    header: int | None = None,
    ignore_rows: Sequence[int] = (),
    keep_rows: Sequence[int] = (),
    batch_columns: Sequence[str | int] = (),
    layer: str | None = None,
    use_rep: str | None = None,
) -> Dataset:
    """Read a table, an array, a text file, or a folder of documents or pictures, as `npdv fit --input` does.

    A column is given by its name in any case, or by its position from 1.

    Args:
        path: A file or a folder. docs/data.md lists the formats.
        text_column: The column of texts to map.
        label_column: The column of known classes, for scoring only.
        columns: A table's columns to use, whatever they seem to be.
        ignore_columns: Columns to leave out.
        missing: Further words or numbers that stand for an empty cell.
        sheet: The name of a workbook's sheet.
        stop_words: Words to leave out of texts besides the built-in ones, or the Path of a file of them.
        limit: Keep a random subset of the rows, after the features were fitted to all of them.
        seed: Seeds that subset.
        featurizer: That of an earlier data set, to read this file by the same columns, scaling or words.
        group_column: The column of each row's group, which becomes `groups`.
        known_column: The column of the classes that the fit is to be told, which becomes `known_labels`.
        encoding: That of a text file, such as "cp1250". None has it detected.
        decimal: "." or ",": the decimal mark, where a column's numbers allow either, as 1,234 does.
        header: The row that names the columns, or 0 for none. Rows count from 1, as in the notes.
        ignore_rows: Rows to leave out.
        keep_rows: Rows to keep, though they seem to be totals, headings or footnotes.
        batch_columns: The columns of nuisance variables, which become `covariates`.
        layer: The layer of an .h5ad file to read in place of X.
        use_rep: Or its entry of `obsm`.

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
    if decimal not in (None, ".", ","):
        raise InputError(f"--decimal must be . or , and not {decimal!r}")
    header = min(_row_numbers(header), default=None)
    what = text, label, featurizer, chosen, ignored, codes, sheet, side
    how = _codec(encoding), decimal, header, _row_numbers(ignore_rows), _row_numbers(keep_rows), stop_words
    request = Request(Path(path).expanduser(), *what, *how, _as_strings(batch_columns), layer, use_rep)
    try:
        if request.path.suffix.lower() != ".h5ad":
            request.refuse(["layer", "use_rep"], "not an .h5ad file")
        if wants_pictures(request):
            return read_pictures(request, limit, seed)
        reader = _reader(request.path)
        if sheet is not None and reader is not read_excel:
            raise InputError("it is not a workbook, so it has no --sheet")
        if reader in _BINARY_READERS.values():
            request.refuse(["encoding"], "not a text file")
        if reader not in (read_delimited, _lines_or_table, read_excel):
            request.refuse(["header"], "neither delimited text nor a workbook")
        found = reader(request)
        data = table_dataset(found, request) if isinstance(found, Table) else found
    except MemoryError:
        raise InputError(f"{path}: there is not enough memory to read it; save a part of it") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except _DAMAGE as error:
        if isinstance(error, OSError) and error.filename:
            raise InputError(f"{error.filename}: {error.strerror}") from None
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"{path}: it is damaged, or is not what its extension says ({cause})") from error
    if stop_words is not None and data.texts is None:
        raise InputError(f"{path}: --stop-words needs texts, and it is read as numbers; see --text-column")
    return data.sample(limit, seed)


def read_table(path: Path) -> Table:
    """A file's columns as text, for a small table of settings."""
    try:
        if not isinstance(found := _reader(path)(Request(path)), Table):
            raise InputError("it is not a table")
    except (InputError, *_DAMAGE) as error:
        raise InputError(f"{path}: {error}") from None
    return found


def _as_strings(given: object) -> list[str]:
    """One item may come without a list."""
    if isinstance(given, Iterable) and not isinstance(given, str):
        return list(map(str, given))
    return [] if given is None else [str(given)]


def _row_numbers(given: object) -> set[int]:
    if not all(map(str.isdecimal, numbers := _as_strings(given))):
        raise InputError(f"rows are given by their numbers, not as {given!r}")
    return set(map(int, numbers))


def _codec(name: str | None) -> str | None:
    try:
        return name if name is None else codecs.lookup(io.TextIOWrapper(io.BytesIO(), name).encoding).name
    except LookupError:
        raise InputError(
            f"--encoding {name!r} is not known; examples are utf-8, cp1252 and shift-jis"
        ) from None


def _reader(path: Path) -> Reader:
    if path.is_dir():
        return read_parquet if parquet_parts(path) else read_folder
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


def _lines_or_table(request: Request) -> Dataset | Table:
    file = TextFile.read(request.path, request.encoding)
    named = request.text_column or request.label_column or request.columns or request.ignore_columns
    first_cells = re.split(r"[\t;|,]", next(file.lines(), ""))
    fitted = request.known_names() & set(map(name_key, first_cells))
    described = request.side_columns or request.batch_columns
    if named or described or fitted or request.header is not None or looks_like_a_table(file):
        return read_delimited(request, file)
    return read_lines(file, request)


_TEXT_READERS: dict[str, Reader] = {
    **dict.fromkeys([".csv", ".tsv", ".tab", ".dat", ".data"], read_delimited),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], read_records),
    **dict.fromkeys([".txt", ".text", ".md", ""], _lines_or_table),
}
_BINARY_READERS: dict[str, Reader] = {
    **dict.fromkeys([".xlsx", ".xlsm"], read_excel),
    ".parquet": read_parquet,
    ".npy": read_npy,
    ".npz": read_npz,
    ".h5ad": read_cells,
}
