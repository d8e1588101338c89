"""Where a table starts among the rows of a sheet, and which row names its columns."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from statistics import median_high

import numpy as np

from pyro_models.data.readers.request import name_key
from pyro_models.data.readers.tables.cells import is_date, is_missing, is_value

Row = Sequence[str]
_TRAITS: list[Callable[[str], bool]] = [
    lambda cell: any(map(str.isdigit, cell)),
    lambda cell: cell.endswith("?"),
]


def filled(row: Row) -> int:
    return sum(1 for cell in row if cell.strip())


@dataclass(frozen=True)
class Head:
    """A table's first rows, none of them empty.

    known: keys of names that the header should hold.
    numbered: whether only words can be a header, since an earlier file like this one had none.
    value_columns: the columns of numbers, dates or truth values.
    """

    rows: Sequence[Row]
    known: set[str]
    numbered: bool
    value_columns: list[int]

    @classmethod
    def of(cls, rows: Sequence[Row], known: set[str], *, numbered: bool) -> "Head":
        columns = enumerate(zip_longest(*rows[len(rows) // 2 :], fillvalue=""))
        values = [
            i for i, cells in columns if sum(map(is_value, cells)) > sum(not is_missing(c) for c in cells) / 2
        ]
        return cls(rows, known, numbered, values)

    def find_header(self) -> tuple[int | None, int]:
        """The header's position, if there is one, and that of the first row of data."""
        rows, body = self.rows, self.rows[len(self.rows) // 2 :]
        typical = median_high(filled(row) for row in body)
        # Titles and export details are narrower than the table. An index column has no name.
        start = next(
            position
            for position, row in enumerate(rows)
            if filled(row) + (filled(row[:1]) == 0) >= typical and not (_is_remark(row) and row not in body)
        )
        if self._is_header(start):
            # Group names above the header and units below it repeat themselves or leave gaps.
            end = start + 1
            while end < min(start + 3, len(rows)) and self._is_heading(end):
                end += 1
            return max(range(start, end), key=lambda position: len(set(rows[position]) - {""})), end
        # What is above may be data with missing cells, and above that a header that lacks some names.
        while start > 0 and not _is_remark(above := rows[start - 1]):
            if filled(above) > typical / 2 and self._is_header(start - 1):
                return start - 1, start
            is_title = above[0].strip() and self.value_columns and 0 not in self.value_columns
            if self._has_only_words(above) or (
                filled(above) == 1 and (is_title or len(above) < len(rows[start]))
            ):
                break
            start -= 1
        return None, start

    def is_plainly_header(self, position: int) -> bool:
        """It has a name that was asked for, or words where the columns hold values."""
        cells, keys = self._cells(self.rows[position]), set(map(name_key, self.rows[position]))
        if any(not is_value(name) for name in keys & self.known) or (self.known and keys >= self.known):
            return True
        return bool(cells) and sum(not is_value(cell) for cell in cells) >= len(cells) / 2

    def _is_header(self, position: int) -> bool:
        row, below = self.rows[position], self.rows[position + 1 :]
        if self.is_plainly_header(position):
            return True
        likeness = self._likeness(position)
        if not self.value_columns or (self.value_columns == [0] and not row[0].strip()):  # Or a saved index.
            return likeness < 0 or (likeness == 0 and _are_short(row, below))
        if self.numbered or likeness > 0 or not below:
            return False
        return _unlike_values(self._cells(row), [self._cells(other) for other in below], odd=likeness < 0)

    def _likeness(self, position: int) -> int:
        """1 if the row's words are like those below them, -1 if they are unlike, and 0 if that is open."""
        row, verdict = self.rows[position], 0
        for index in set(range(len(row))) - set(self.value_columns):
            below = (other for other in self.rows[position + 1 :] if other != row and index < len(other))
            cell, column = row[index].strip(), [x[index].strip() for x in below if not is_missing(x[index])]
            if cell and re.sub(r"\d+", "0", cell) in (re.sub(r"\d+", "0", other) for other in column):
                return 1
            if len(column) >= 5 and any(all(trait(cell) != trait(x) for x in column) for trait in _TRAITS):
                verdict = -1 if cell else verdict
        return verdict

    def _is_heading(self, position: int) -> bool:
        """A further row of names or units. A dash is the unit of a plain number, or rules the header off."""
        row = self.rows[position]
        if set("".join(row).replace(" ", "")) == {"-"}:
            return True
        return self._has_only_words(row) and self._likeness(position) <= 0

    def _cells(self, row: Row) -> list[str]:
        return [row[i].strip() for i in self.value_columns if i < len(row) and not is_missing(row[i])]

    def _has_only_words(self, row: Row) -> bool:
        cells = self._cells(row)
        return bool(cells) and not any(is_value(cell) or cell.split()[-1][0].isdigit() for cell in cells)


def _is_remark(row: Row) -> bool:
    first = row[0].strip()
    return first.startswith("```") or (filled(row) <= 2 < len(first) and first.endswith(":"))


def _unlike_values(cells: list[str], below: list[list[str]], *, odd: bool) -> bool:
    """Whether distinct dates or numbers name columns, as months, years, wavelengths and 1, 2, 3 do.

    odd: the row's other cells are unlike those below them.
    """
    if not cells or len(set(cells)) < len(cells):
        return False
    others = [cell for row in below for cell in row]
    if np.mean(list(map(is_date, cells))) > 0.5:
        return bool(np.mean(list(map(is_date, others))) < 0.2)
    own, rest = _numbers(cells), _numbers(others)
    if not len(own) or not len(rest):
        return False
    whole, steps = bool(np.all(own % 1 == 0)), np.diff(own)
    if cells in (["0"], ["0", "1"]):
        return not all(map(str.isdecimal, others))
    in_order = _in_order(own) and np.mean([_in_order(_numbers(row)) for row in below]) < 0.7
    even = len(own) > 2 and bool(np.allclose(steps, steps[0]))
    if in_order and (len(own) > 15 or (even and (len(own) > 4 or own[0] == 0))):
        return True
    years = whole and own.min() >= 1800 and own.max() <= 2100 and _in_order(own)
    outside = (years or len(below) > 2) and bool(np.all((own < rest.min()) | (own > rest.max())))
    rounder = whole and np.mean(rest % 1 != 0) > 0.5
    signs = [odd, outside, rounder, years, in_order and (years or len(own) > 2), even and len(own) > 3]
    return bool(len(own) > 1 and sum(signs) >= (2 if whole else 3))


def _numbers(cells: list[str]) -> np.ndarray:
    found = (re.fullmatch(r"-?\d+(?:[.,]\d+)?", cell) for cell in cells)
    return np.array([float(number[0].replace(",", ".")) for number in found if number])


def _in_order(numbers: np.ndarray) -> bool:
    return len(numbers) > 1 and bool(np.all(np.diff(numbers) > 0) or np.all(np.diff(numbers) < 0))


def _are_short(row: Row, below: Sequence[Row]) -> bool:
    """Whether the cells are names rather than texts like those below."""
    for index, cell in enumerate(row):
        longest = max((len(other[index]) for other in below if index < len(other)), default=0)
        if len(cell.split()) > 3 and len(cell) > longest / 4:
            return False
        if not cell.isascii() and len(cell) > max(8, longest / 4) and " " not in cell:
            return False
    return True
