"""Numbers as people write them: 1,234.5 or 1.234,5 or 1 234,5 or ($12) or 40%."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pyro_models.data.readers.tables.cells import FALSE, MISSING, TRUE
from pyro_models.data.readers.tables.table import Column, Table

_REWRITES = [
    ("[\u2212\u2013]", "-"),
    (r"\s?\p{Sc}\s?|\s?%$", ""),
    (r"^\((.*)\)$", r"-\1"),
    (r"^(.*\d)-$", r"-\1"),
    (f"^(?:{'|'.join(TRUE)})$", "1"),
    (f"^(?:{'|'.join(FALSE)})$", "0"),
    ("\u221e", "inf"),
]
# By decimal mark: what may separate thousands, and their groups. India's are 12,34,567.
_THOUSANDS = {".": "[, '\u2019]", ",": "[. '\u2019]"}
_GROUPS = {".": r"(?:,\d\d)*(?:[, '\x{2019}]\d{3})+", ",": r"(?:[. '\x{2019}]\d{3})+"}
_UP_TO_THREE_DECIMALS = r"^[+-]?(?:0|[1-9]\d{0,2}(?:\.\d{3})?)$"


@dataclass(frozen=True)
class Numbers:
    """One column read as numbers.

    values: NaN where a cell is missing or unreadable.
    unreadable: the rows whose cell is neither missing nor a number.
    mark: the decimal mark, if the column's own cells prove it.
    if_comma: the values under a decimal comma, while it is open which mark holds.
    ambiguous: a row whose number the whole file leaves ambiguous.
    """

    values: NDArray[np.float64]
    unreadable: NDArray[np.intp]
    mark: str | None = None
    if_comma: NDArray[np.float64] | None = None
    ambiguous: int | None = None


def read_numbers(table: Table) -> list[Numbers]:
    """Every column. Where 1,234 or 1.234 could be either, the other columns decide."""
    columns = [_read_column(column) for column in table.columns]
    marks = {column.mark for column in columns if column.mark}
    file_mark = marks.pop() if len(marks) == 1 else None
    return [_settle(column, file_mark, table.separator) for column in columns]


def _read_column(column: Column) -> Numbers:
    nowhere = np.array([], dtype=np.intp)
    if not pa.types.is_large_string(column.type):
        return Numbers(_floats(column), nowhere)
    cells = pc.utf8_trim_whitespace(column)
    try:  # The quick way, for plain numbers.
        values = _floats(pc.if_else(pc.equal(cells, ""), None, cells))
        if not pc.any(pc.match_substring(cells, ".")).as_py():
            return Numbers(values, nowhere)
        plain = cells.filter(pa.array(~np.isnan(values)))
        if not pc.all(pc.match_substring_regex(plain, _UP_TO_THREE_DECIMALS)).as_py():
            return Numbers(values, nowhere, ".")
    except pa.ArrowInvalid:
        pass

    # No number is this long, so the rest of a text need not be looked at.
    cells = pc.utf8_lower(pc.utf8_normalize(pc.utf8_slice_codeunits(cells, 0, 100), "NFKC"))
    present = ~pc.is_in(cells, pa.array(list(MISSING), cells.type)).to_numpy(zero_copy_only=False)
    for pattern, replacement in _REWRITES:
        cells = pc.replace_substring_regex(cells, pattern, replacement)
    point, comma = _parse(cells, "."), _parse(cells, ",")
    only_point, only_comma = np.isnan(comma) & ~np.isnan(point), np.isnan(point) & ~np.isnan(comma)
    values = comma if only_comma.sum() > only_point.sum() else point
    unreadable = np.flatnonzero(present & np.isnan(values))
    if only_point.any() or only_comma.any():
        proven = "," if values is comma else "."
        return Numbers(values, unreadable, proven if len(unreadable) < present.sum() / 2 else None)
    return Numbers(values, unreadable, None, None if np.array_equal(point, comma, equal_nan=True) else comma)


def _parse(cells: Column, mark: str) -> NDArray[np.float64]:
    digits = rf"(?:\d+|[1-9]\d{{0,2}}{_GROUPS[mark]})(?:[{mark}]\d*)?|[{mark}]\d+"
    valid = pc.match_substring_regex(cells, rf"^[+-]?(?:(?:{digits})(?:e[+-]?\d+)?|inf|infinity)$")
    bare = pc.replace_substring_regex(pc.if_else(valid, cells, None), _THOUSANDS[mark] + r"|^\+", "")
    return _floats(pc.replace_substring(bare, mark, "."))


def _floats(column: Column) -> NDArray[np.float64]:
    return np.asarray(column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))


def _settle(column: Numbers, file_mark: str | None, separator: str | None) -> Numbers:
    if column.if_comma is None:
        return column
    differs = ~np.isnan(column.values) & (column.values != column.if_comma)
    first = int(differs.argmax())
    written_with_point = abs(column.values[first]) < abs(column.if_comma[first])
    if separator is None and written_with_point:  # A spreadsheet's or JSON's own number.
        mark = "."
    elif file_mark:
        mark = file_mark
    elif separator in (None, ",") or (written_with_point and separator != ";"):
        mark = "."
    elif np.all(differs | np.isnan(column.values) | (column.values == 0)):  # Three decimals throughout.
        mark = "." if written_with_point else ","
    else:
        return replace(column, if_comma=None, ambiguous=first)
    return replace(column, values=column.values if mark == "." else column.if_comma, if_comma=None)
