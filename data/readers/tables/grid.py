"""From the rows of a CSV file or a sheet to a table. Titles, footers and such are skipped, with a note."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice

import numpy as np
import pyarrow as pa

from pyro_models.data.readers import limits
from pyro_models.data.readers.request import listed
from pyro_models.data.readers.tables.cells import is_value
from pyro_models.data.readers.tables.header import filled, find_header
from pyro_models.data.readers.tables.subtotals import Numbered, without_subtotals
from pyro_models.data.readers.tables.table import Column, Table, distinct_names
from pyro_models.errors import InputError

HEAD_ROWS = 60
FOOT_ROWS = 5
BLOCK_CELLS = 2_000_000
_TOTAL = re.compile(r"(?:grand )?(?:totals?|totale|sum|summe|gesamt|mean|average|итого|合計|合计):?")
_FOOTNOTE = re.compile(r"```|\*|(?:sources?|notes?|exported|generated)\b|\(\d+ rows")


def table_from_grid(grid: Iterable[list[str]], known: set[str], separator: str | None) -> Table:
    """known: keys of names that the header should hold."""
    skipped: dict[str, list[int]] = {}
    rows = _without_blanks(grid, skipped)
    head = list(islice(rows, HEAD_ROWS))
    worded = [(number, row) for number, row in head if filled(row)]
    if not worded:
        raise InputError("it is empty")
    limits.check_shape(1, max(len(row) for _, row in worded))
    header_at, start = find_header([row for _, row in worded], known)
    header_number, header = (0, []) if header_at is None else worded[header_at]
    above = [number for number, _ in worded[:start] if number != header_number]
    skipped["above the data"] = above
    last_above = max([header_number, *above])
    head = [(number, row) for number, row in head if number > last_above]

    width = _width(header, [row for _, row in head])
    body = without_subtotals(_without_foot(chain(head, rows), width, skipped), skipped)
    numbers, columns, short = _gather(body, header, width, skipped)
    if not numbers:
        raise InputError("it has a header but no rows of data")
    # R leaves the column of row names out of the header.
    names = [""] * (width - len(header)) + header
    in_use = [i for i in range(width) if names[i].strip() or any(columns[i].unique().to_pylist())]
    kept = slice(min(in_use, default=0), max(in_use, default=0) + 1)  # Without empty margins.

    notes = [] if header else ["No header was found, so the columns are numbered."]
    for reason, where in skipped.items():
        if inside := [number for number in where if reason != "empty" or numbers[0] < number < numbers[-1]]:
            notes.append(f"Skipped, {reason}: row{'s' * (len(inside) > 1)} {listed(inside)}.")
    if short:
        notes.append(f"Rows with too few fields, whose last cells count as missing: {listed(short)}.")
    return Table(distinct_names(names[kept]), columns[kept], numbers, bool(header), separator, notes)


def _without_blanks(grid: Iterable[list[str]], skipped: dict[str, list[int]]) -> Iterator[Numbered]:
    for number, row in enumerate(grid, start=1):
        # A lone "" is how a table of one column holds an empty cell.
        if row == [""] or any(map(str.strip, row)):
            yield number, row
        else:
            skipped.setdefault("empty", []).append(number)


def _width(header: list[str], rows: list[list[str]]) -> int:
    lengths = [len(row) for row in rows]
    usual = max(sorted(set(lengths)), key=lengths.count, default=0)
    if not header:
        return usual
    row_names = [row[0] for row in rows if len(row) == usual and row[-1].strip()]
    lacks_row_names = usual == len(header) + 1 > 2 and len(set(row_names)) == len(rows)
    return usual if lacks_row_names else len(header)


def _without_foot(rows: Iterator[Numbered], width: int, skipped: dict[str, list[int]]) -> Iterator[Numbered]:
    foot = list(islice(rows, FOOT_ROWS))
    for row in rows:
        foot.append(row)
        yield foot.pop(0)
    while len(foot) > 1 and _is_foot(foot[-1][1], foot[-2][1], width):
        skipped.setdefault("totals or notes below the data", []).insert(0, foot.pop()[0])
    yield from foot


def _is_foot(row: list[str], above: list[str], width: int) -> bool:
    cells = [cell.strip().lower() for cell in row if cell.strip()]
    if not cells:
        return False
    if len(cells) == 1:
        return cells[0] == "```" or (width > 2 and bool(row[0]) and bool(_FOOTNOTE.match(cells[0])))
    # The same word in the row above makes it a category.
    is_category = cells[0] in (cell.strip().lower() for cell in above)
    return bool(_TOTAL.fullmatch(cells[0])) and not is_category and all(map(is_value, cells[1:]))


def _gather(
    rows: Iterator[Numbered], header: list[str], width: int, skipped: dict[str, list[int]]
) -> tuple[list[int], list[Column], list[int]]:
    """The rows' numbers, the columns, and the numbers of short rows. Cells are packed a block at a time."""
    numbers: list[int] = []
    short, blocks = [], []
    while block := list(islice(rows, max(1, BLOCK_CELLS // width))):
        cells = []
        for number, row in block:
            if row == header or (row == [""] and width > 1):
                skipped.setdefault("the header again" if row == header else "empty", []).append(number)
                continue
            if filled(row[width:]):
                raise InputError(
                    f"row {number} has {len(row)} fields, but the table has {width}; "
                    "put quotes round any value that holds the separator"
                )
            if len(row) < width and filled(header[len(row) :] if header else ["unknown"]):
                short.append(number)
            cells += row[:width] + [""] * (width - len(row))
            numbers.append(number)
        limits.check_shape(len(numbers), width)
        by_column = np.arange(len(cells)).reshape(-1, width).T.ravel()
        blocks.append((pa.array(cells, pa.large_string()).take(by_column), len(cells) // width))
    columns = [
        pa.chunked_array([cells.slice(i * height, height) for cells, height in blocks], pa.large_string())
        for i in range(width)
    ]
    return numbers, columns, short
