"""Excel workbooks."""

import warnings
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import openpyxl

from pyro_models.data.readers import limits
from pyro_models.data.readers.request import listed, name_key
from pyro_models.data.readers.tables.grid import HEAD_ROWS, table_from_grid
from pyro_models.data.readers.tables.header import filled
from pyro_models.data.readers.tables.table import Table
from pyro_models.errors import InputError


def read_excel(path: Path, known: set[str], name: str | None) -> Table:
    """The sheet `name`, or the first visible one that is more than a cover. Formulas give saved values."""
    with zipfile.ZipFile(path) as archive:
        limits.check_bytes(sum(member.file_size for member in archive.infolist()), "the unpacked workbook")
    with warnings.catch_warnings(), path.open("rb") as file:
        warnings.filterwarnings("ignore", module="openpyxl")  # About styles and such that it cannot keep.
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        sheets = _candidates(book.worksheets, name)
        sizes = [sum(map(filled, islice(_rows(sheet), HEAD_ROWS))) for sheet in sheets]
        if not any(sizes):
            raise InputError("it is empty")
        chosen = next(sheet for sheet, size in zip(sheets, sizes, strict=True) if size > max(sizes) / 5)
        width = max(map(len, islice(_rows(chosen), 10 * HEAD_ROWS)))
        # Sheets leave out the empty cells at the end of a row.
        padded = (row + [""] * (width - len(row)) if row else row for row in _rows(chosen))
        table = table_from_grid(padded, known, separator=None)
    others = [sheet.title for sheet, size in zip(sheets, sizes, strict=True) if size and sheet is not chosen]
    notes = [f"Read the sheet {chosen.title!r}, and not {listed(others)}; --sheet chooses."] if others else []
    return replace(table, notes=[*notes, *table.notes])


def _candidates(sheets: list[Any], name: str | None) -> list[Any]:
    if name is None:
        return [sheet for sheet in sheets if sheet.sheet_state == "visible"]
    if named := [sheet for sheet in sheets if name_key(sheet.title) == name_key(name)]:
        return [sheet for sheet in named if sheet.title == name] or named
    raise InputError(f"there is no sheet {name!r}; the sheets are {listed([s.title for s in sheets], 12)}")


def _rows(sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # Many programs record a wrong size.
    for values in sheet.iter_rows(values_only=True):
        row = ["" if value is None else str(value) for value in values]
        while row and not row[-1]:
            row.pop()
        yield row
