"""Where a table starts among the rows of a sheet, and which row names its columns."""

from collections.abc import Sequence
from itertools import pairwise, zip_longest
from statistics import median_high

from pyro_models.data.readers.request import name_key
from pyro_models.data.readers.tables.cells import is_missing, is_value

Row = Sequence[str]


def filled(row: Row) -> int:
    return sum(1 for cell in row if cell.strip())


def find_header(rows: Sequence[Row], known: set[str]) -> tuple[int | None, int]:
    """Among the first rows, none of them empty: the header's position, if any, and the first data row's.

    known: keys of names that the header should hold.
    """
    body = rows[len(rows) // 2 :]
    typical = median_high(filled(row) for row in body)
    value_columns = [
        index
        for index, cells in enumerate(zip_longest(*body, fillvalue=""))
        if sum(map(is_value, cells)) > sum(not is_missing(cell) for cell in cells) / 2
    ]

    def is_header(position: int) -> bool:
        row, below = rows[position], rows[position + 1 :]
        if any(name_key(cell) in known for cell in row):
            return True
        if not value_columns or (value_columns == [0] and not row[0].strip()):  # Or only a saved index.
            return _names_texts(row, below)
        return _names_values(row, below, value_columns)

    # Titles and export details are narrower than the table. An index column has no name.
    start = next(
        position
        for position, row in enumerate(rows)
        if filled(row) + (filled(row[:1]) == 0) >= typical and not (_is_remark(row) and row not in body)
    )
    if is_header(start):
        # Group names above the header and units below it repeat themselves or leave gaps.
        end = start + 1
        while end < min(start + 3, len(rows)) and _is_heading(rows[end], value_columns):
            end += 1
        return max(range(start, end), key=lambda position: len(set(rows[position]) - {""})), end
    # What is above may be data with missing cells, and above that a header that lacks some names.
    while start > 0 and not _is_remark(rows[start - 1]):
        above = rows[start - 1]
        if filled(above) > typical / 2 and is_header(start - 1):
            return start - 1, start
        if _has_only_words(above, value_columns) or (filled(above) == 1 and len(above) < len(rows[start])):
            break
        if filled(above) == 1 and 0 not in value_columns and above[0].strip() and value_columns:
            break
        start -= 1
    return None, start


def _is_remark(row: Row) -> bool:
    first = row[0].strip()
    return first.startswith("```") or (filled(row) <= 2 < len(first) and first.endswith(":"))


def _cells(row: Row, columns: Sequence[int]) -> list[str]:
    return [row[index] for index in columns if index < len(row) and not is_missing(row[index])]


def _has_only_words(row: Row, value_columns: Sequence[int]) -> bool:
    cells = _cells(row, value_columns)
    return bool(cells) and not any(is_value(cell) or cell.split()[-1][0].isdigit() for cell in cells)


def _is_heading(row: Row, value_columns: Sequence[int]) -> bool:
    """A further row of names or units. A dash is the unit of a plain number, or rules the header off."""
    return _has_only_words(row, value_columns) or set("".join(row).replace(" ", "")) == {"-"}


def _names_values(row: Row, below: Sequence[Row], value_columns: Sequence[int]) -> bool:
    """Words where the columns hold values; or numbers in a row that are years, wavelengths or 0, 1, 2."""
    cells = _cells(row, value_columns)
    words = sum(not is_value(cell) for cell in cells)
    if cells and words >= len(cells) / 2:
        return True
    if not below or any(_is_series(_cells(other, value_columns)) for other in below[:3]):
        return False
    if cells in (["0"], ["0", "1"]):
        return not all(cell.strip().isdecimal() for other in below for cell in _cells(other, value_columns))
    return _is_series(cells)


def _is_series(cells: Sequence[str]) -> bool:
    try:
        numbers = [float(cell.replace(",", ".")) for cell in cells if is_value(cell)]
    except ValueError:
        return False
    steps = [after - before for before, after in pairwise(numbers)]
    if len(steps) >= 15:
        return min(steps) > 0 or max(steps) < 0
    years = bool(steps) and all(1900 <= number <= 2100 and number % 1 == 0 for number in numbers)
    return (years and min(steps) > 0) or (len(steps) >= 2 and numbers == list(range(len(numbers))))


def _names_texts(row: Row, below: Sequence[Row]) -> bool:
    """Whether a row is the header of columns of text: its cells are short, and do not recur below."""
    for index, cell in enumerate(row):
        column = [other[index] for other in below if index < len(other) and other != row]
        if cell.strip() and cell in column:
            return False
        longest = max(map(len, column), default=0)
        if len(cell.split()) > 3 and len(cell) > longest / 4:
            return False
        if not cell.isascii() and len(cell) > max(8, longest / 4) and " " not in cell:
            return False
    return True
