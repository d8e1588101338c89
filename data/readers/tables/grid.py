"""From the rows of a CSV file or a sheet to a table. Titles, footnotes and such are skipped, with a note."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice

import numpy as np
import pyarrow as pa

from pyro_models.data.readers import limits
from pyro_models.data.readers.request import Request, listed
from pyro_models.data.readers.tables.cells import is_value
from pyro_models.data.readers.tables.header import Head, filled
from pyro_models.data.readers.tables.table import Column, Table, distinct_names, numbered_rows
from pyro_models.errors import InputError

Numbered = tuple[int, list[str]]
HEAD_ROWS = 60
FOOT_ROWS = 5
BLOCK_CELLS = 2_000_000
_ABOVE, _BELOW = "above the data (--header chooses)", "notes below the data (--keep-rows keeps)"
_FOOTNOTE = re.compile(r"\*|(?:sources?|notes?|exported|generated)\b|\(\d+ rows")


def table_from_grid(grid: Iterable[list[str]], request: Request, separator: str | None) -> Table:
    """Rows of empty cells are kept in a file for an earlier fit, which answers for every row."""
    skipped: dict[str, list[int]] = {}
    rows = _without_blanks(grid, request, skipped)
    head = list(islice(rows, HEAD_ROWS + (request.header or 0)))
    (header_number, header), above, notes = _header([row for row in head if filled(row[1])], request)
    skipped[_ABOVE] = above
    head = [(number, row) for number, row in head if number > max([header_number, *above])]

    width = _width(header, [row for _, row in head if filled(row)])
    body = _without_foot(chain(head, rows), width, request, skipped)
    numbers, columns, short = _gather(body, header, width, request, skipped)
    if not numbers:
        raise InputError("it has a header but no rows of data")
    # R leaves the column of row names out of the header.
    names = [""] * (width - len(header)) + header
    in_use = [i for i in range(width) if names[i].strip() or any(columns[i].unique().to_pylist())]
    kept = slice(min(in_use, default=0), max(in_use, default=0) + 1)  # Without empty margins.

    ignored = skipped.pop("as asked", [])
    for reason, where in skipped.items():
        if inside := [number for number in where if reason != "empty" or numbers[0] < number < numbers[-1]]:
            notes.append(f"Skipped, {reason}: {numbered_rows(inside)}.")
    if short:
        notes.append(f"Rows with too few fields, whose last cells count as missing: {listed(short)}.")
    return Table(distinct_names(names[kept]), columns[kept], numbers, bool(header), separator, notes, ignored)


def _header(rows: list[Numbered], request: Request) -> tuple[Numbered, list[int], list[str]]:
    """The header, which may be row 0 and empty; the other rows above the data; and a note on any doubt."""
    if not rows:
        raise InputError("it is empty")
    limits.check_shape(1, max(len(row) for _, row in rows))
    if (asked := request.header) is not None:
        if asked and asked not in dict(rows):
            raise InputError(f"--header is {asked}, but that row is empty, ignored or past the end")
        return (asked, dict(rows).get(asked, [])), [number for number, _ in rows if number < asked], []
    missing = {word.strip().lower() for word in request.missing_words()}
    cells = [["NA" if cell.strip().lower() in missing else cell for cell in row] for _, row in rows]
    head = Head.of(cells, request.known_names(), numbered=request.had_no_header())
    at, start = head.find_header()
    start = min([start, *(i for i, (number, _) in enumerate(rows) if number in request.keep_rows)])
    above = [number for position, (number, _) in enumerate(rows[:start]) if position != at]
    if at is None or at >= start:
        return (0, []), above, ["No header was found, so the columns are numbered; --header names its row."]
    doubt = f"Row {rows[at][0]} was taken for the header; --header names another, or 0 for none."
    return rows[at], above, [] if head.is_plainly_header(at) else [doubt]


def _without_blanks(
    grid: Iterable[list[str]], request: Request, skipped: dict[str, list[int]]
) -> Iterator[Numbered]:
    for number, row in enumerate(grid, start=1):
        if number in request.ignore_rows:
            skipped.setdefault("as asked", []).append(number)
        # A lone "" is how a table of one column holds an empty cell.
        elif row == [""] or any(map(str.strip, row)) or request.featurizer is not None:
            yield number, row
        else:
            skipped.setdefault("empty", []).append(number)
            limits.check_shape(len(skipped["empty"]), 1)


def _width(header: list[str], rows: list[list[str]]) -> int:
    lengths = [len(row) for row in rows]
    usual = max(sorted(set(lengths)), key=lengths.count, default=0)
    if not header:
        return usual or 1
    row_names = [row[0] for row in rows if len(row) == usual and row[-1].strip()]
    lacks_row_names = usual == len(header) + 1 > 2 and len(set(row_names)) == len(rows)
    return usual if lacks_row_names else len(header)


def _without_foot(
    rows: Iterator[Numbered], width: int, request: Request, skipped: dict[str, list[int]]
) -> Iterator[Numbered]:
    foot = list(islice(rows, FOOT_ROWS))
    for row in rows:
        foot.append(row)
        yield foot.pop(0)
    while len(foot) > 1 and foot[-1][0] not in request.keep_rows and _is_note(foot[-1][1], width):
        number, cells = foot.pop()
        skipped.setdefault(_BELOW if cells else "empty", []).insert(0, number)
    yield from foot


def _is_note(row: list[str], width: int) -> bool:
    """A blank line, or a lone first cell that reads as a remark."""
    if not row or filled(row) != 1:
        return not row
    cell = row[0].strip().lower()
    is_sentence = len(cell.split()) > 3 and len(row) == 1 and not is_value(cell)
    return cell == "```" or (width > 2 and (is_sentence or bool(_FOOTNOTE.match(cell))))


def _gather(
    rows: Iterator[Numbered], header: list[str], width: int, request: Request, skipped: dict[str, list[int]]
) -> tuple[list[int], list[Column], list[int]]:
    """The rows' numbers, the columns, and the numbers of short rows. Cells are packed a block at a time."""
    numbers: list[int] = []
    short, blocks = [], []
    repeats = [header] if header and not all(map(is_value, header)) else []  # Data may equal 1, 2, 3.
    while block := list(islice(rows, max(1, BLOCK_CELLS // width))):
        cells = []
        for number, row in block:
            if (row in repeats and number not in request.keep_rows) or (row in ([], [""]) and width > 1):
                skipped.setdefault("the header again" if row in repeats else "empty", []).append(number)
                continue
            if filled(row[width:]):
                raise InputError(
                    f"row {number} has {len(row)} fields, but the table has {width}; "
                    "put quotes round any value that holds the separator"
                )
            if 0 < len(row) < width and filled(header[len(row) :] if header else ["unknown"]):
                short.append(number)
            cells += row[:width] + [""] * (width - len(row))
            numbers.append(number)
        limits.check_shape(max(len(numbers), len(skipped.get("empty", ()))), 1)
        limits.check_shape(len(numbers), width)
        by_column = np.arange(len(cells)).reshape(-1, width).T.ravel()
        blocks.append((pa.array(cells, pa.large_string()).take(by_column), len(cells) // width))
    columns = [
        pa.chunked_array([cells.slice(i * height, height) for cells, height in blocks], pa.large_string())
        for i in range(width)
    ]
    return numbers, columns, short
