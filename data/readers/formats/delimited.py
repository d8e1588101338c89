"""CSV, TSV and other delimited text."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import accumulate, islice

from pyro_models.data.readers import limits
from pyro_models.data.readers.decoding import TextFile
from pyro_models.data.readers.request import Request
from pyro_models.data.readers.tables.cells import is_missing, is_value
from pyro_models.data.readers.tables.grid import table_from_grid
from pyro_models.data.readers.tables.table import Table, numbered_rows
from pyro_models.errors import InputError

# Of separators that fit equally well the first wins: a comma may be a decimal mark.
SEPARATORS = ("\t", ";", "|", ",")
SAMPLE_LINES, SAMPLE_CHARACTERS = 200, 2**21
_DECLARATION = re.compile(r'"?sep=(.)"?\n')
_JOINED = "Quotation marks join several lines into one row (remove any that are stray)"
_PARTED = "Quotation marks were read as text, since each line between them is a whole row"


class _BadQuotesError(InputError):
    pass


def read_delimited(request: Request, file: TextFile | None = None) -> Table:
    file = file or TextFile.read(request.path, request.encoding)
    with _long_fields():
        separator, sample = _sniff(file)
        width = max(Counter(map(len, sample)).most_common(1), default=(1, 0))[0]
        _check_size(file, separator, width)
        quotes: dict[str, list[int]] = {}
        try:
            table = table_from_grid(_rows(file, separator, width, quotes), request, separator)
        except _BadQuotesError:
            if separator != "\t":
                raise
            # Many programs write tab-separated text with no quoting at all.
            table, quotes = table_from_grid(_split(_lines(file), "\t", quoted=False), request, "\t"), {}
    notes = [f"{what}: {numbered_rows(rows)}." for what, rows in quotes.items()]
    return replace(table, notes=[*file.notes, *notes, *table.notes])


def looks_like_a_table(file: TextFile) -> bool:
    """For a .txt file, which may as well hold a document a line."""
    with _long_fields():
        separator, sample = _sniff(file)
    cells = [cell for row in sample[len(sample) // 2 :] for cell in row if not is_missing(cell)]
    if separator == "\t" and sum(len(row) > 1 and bool(row[0]) for row in sample) > 0.8 * len(sample):
        return True
    return sum(map(is_value, cells)) > len(cells) / 2


def _sniff(file: TextFile) -> tuple[str, list[list[str]]]:
    """The separator that gives the most rows one width, and those rows. A space stands for any spacing."""
    lines = list(islice((line for line in file.lines() if line.strip()), SAMPLE_LINES))
    lines = lines[: 3 + sum(end < SAMPLE_CHARACTERS for end in accumulate(map(len, lines)))]
    for line in lines:
        limits.check_shape(1, max(map(line.partition('"')[0].count, SEPARATORS)))
    declared = _DECLARATION.fullmatch(lines[0]) if lines else None
    samples = {mark: list(_split(lines, mark)) for mark in (declared[1] if declared else SEPARATORS)}

    def evenness(separator: str) -> float:
        widths = Counter(len(row) for row in samples[separator])
        return max((count for width, count in widths.items() if width > 1), default=0) / (widths.total() or 1)

    best = max(map(evenness, samples))
    if best >= 0.5 or declared:
        separator = next(mark for mark in samples if evenness(mark) >= 0.9 * best)
        return separator, samples[separator]
    spaced = list(_split(lines, " "))
    cells = [cell for row in spaced[len(spaced) // 2 :] for cell in row]
    if len(cells) > len(spaced) / 2 + 1 and sum(map(is_value, cells)) > 0.7 * len(cells):
        return " ", spaced
    return "\t", samples["\t"]  # One column, whose commas belong to its cells.


def _check_size(file: TextFile, separator: str, width: int) -> None:
    """Counts the lines that end outside quotes, less one for a header, so that no cell is parsed in vain."""
    most, rows, quoted = min(limits.MAX_ROWS, limits.MAX_CELLS // width), -1, 0
    for line in file.lines():
        quoted ^= line.count('"') % 2
        rows += not quoted and bool(line.strip(f'{separator} \n"'))
        if rows > most:
            limits.check_shape(rows, width)


def _split(
    lines: Iterable[str], separator: str, *, quoted: bool = True, strict: bool = False
) -> Iterator[list[str]]:
    if separator == " ":
        lines = (line.strip() for line in lines)
    if not quoted:
        return csv.reader(lines, delimiter=separator, quoting=csv.QUOTE_NONE)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _rows(file: TextFile, separator: str, width: int, quotes: dict[str, list[int]]) -> Iterator[list[str]]:
    """Adds to `quotes` the numbers of the rows whose quotation marks span lines."""
    done, lines = 0, []

    def remembered(line: str) -> str:
        lines.append(line)
        return line

    try:
        for row in _split(map(remembered, _lines(file)), separator, strict=True):
            rows = [row]
            if len(lines) > 1:
                parted = list(_split(lines, separator, quoted=False))
                stray = _are_rows([cells for cells in parted if cells], separator, width)
                quotes.setdefault(_PARTED if stray else _JOINED, []).append(done + 1)
                rows = parted if stray else rows
            lines.clear()
            done += len(rows)
            yield from rows
    except csv.Error:
        raise _BadQuotesError(
            f'row {done + 1} has a quotation mark that is not closed, or not doubled ("") inside a value'
        ) from None


def _are_rows(lines: list[list[str]], separator: str, width: int) -> bool:
    """Prose has commas of its own, so there the lines must also have numbers in the same places."""
    if width == 1 or any(len(cells) != width for cells in lines):
        return False
    return separator == "\t" or any(all(map(is_value, column)) for column in zip(*lines, strict=True))


def _lines(file: TextFile) -> Iterator[str]:
    """Excel's "sep=;" reads as an empty line, and so does a line of spaces."""
    for number, line in enumerate(file.lines()):
        declares = number == 0 and _DECLARATION.fullmatch(line)
        yield "\n" if declares or not line.strip(" \n\0\x1a") else line


@contextmanager
def _long_fields() -> Iterator[None]:
    before = csv.field_size_limit(2**31 - 1)
    try:
        yield
    finally:
        csv.field_size_limit(before)
