"""Excel workbooks.

The default sheet is the first visible one that is more than a cover. A formula gives its last saved value,
and is empty if it has none.
"""

import zipfile
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from pyro_models.data.readers import limits
from pyro_models.data.readers.request import Request, listed, name_key
from pyro_models.data.readers.tables.cells import as_cell
from pyro_models.data.readers.tables.grid import HEAD_ROWS, table_from_grid
from pyro_models.data.readers.tables.header import filled
from pyro_models.data.readers.tables.table import Table
from pyro_models.errors import InputError


def read_excel(request: Request) -> Table:
    """The sheet asked for, or the first visible one that is more than a cover. Formulas give saved values."""
    with zipfile.ZipFile(request.path) as archive:
        size = sum(part.file_size for part in archive.infolist() if ".xml" in part.filename)
    limits.check_bytes(size, "the unpacked workbook", limits.MAX_WORKBOOK_BYTES, "it as .csv")
    try:
        with request.path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            sheets = [book.get_sheet_by_name(name) for name in _candidates(book, request.sheet)]
    except CalamineError as error:
        if "limit" in str(error):
            raise InputError(
                f"a sheet spans too many cells; clear any far from its table ({error})"
            ) from None
        raise ValueError(error) from error
    sizes = [sum(map(filled, islice(filter(any, _rows(sheet)), HEAD_ROWS))) for sheet in sheets]
    if not any(sizes):
        raise InputError("it is empty")
    chosen = next(sheet for sheet, size in zip(sheets, sizes, strict=True) if size > max(sizes) / 5)
    table = table_from_grid(_rows(chosen), request, separator=None)
    others = [sheet.name for sheet, size in zip(sheets, sizes, strict=True) if size and sheet is not chosen]
    notes = [f"Read the sheet {chosen.name!r}, and not {listed(others)}; --sheet chooses."] if others else []
    return replace(table, notes=[*notes, *table.notes])


def _candidates(book: CalamineWorkbook, name: str | None) -> list[str]:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if name is None:
        return [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    if named := [sheet.name for sheet in sheets if name_key(sheet.name) == name_key(name)]:
        return [name] if name in named else named
    raise InputError(f"there is no sheet {name!r}; the sheets are {listed([s.name for s in sheets], 12)}")


def _rows(sheet: CalamineSheet) -> Iterator[list[str]]:
    """From row 1 and column A, so that a column without a name is numbered as the sheet shows it."""
    margin = sheet.start[1] if sheet.start else 0
    for row in sheet.iter_rows() if sheet.start else ():
        yield [""] * margin + ([""] * len(row) if row.count("") == len(row) else list(map(as_cell, row)))
