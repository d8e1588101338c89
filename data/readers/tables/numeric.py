"""Numbers as people write them: 1,234.5 or 1.234,5 or 1 234,5 or ($12) or 40%."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pyro_models.data.readers.request import name_key
from pyro_models.data.readers.tables.cells import FALSE, MISSING, TRUE, TYPED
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
    mark: the decimal mark, if anything shows which it is.
    if_comma: the values under a decimal comma, while it is open which mark holds.
    doubt: a row whose number, such as 1,234, the column's own cells leave open. Without `mark`, all do.
    truths: whether its only numbers are yes and no.
    """

    values: NDArray[np.float64]
    unreadable: NDArray[np.intp]
    mark: str | None = None
    if_comma: NDArray[np.float64] | None = None
    doubt: int | None = None
    truths: bool = False


def read_numbers(table: Table, decimal: str | None, fitted: dict[str, str] | None) -> list[Numbers]:
    """Every column. 1,234 is settled by its column, `decimal`, the fit, the other columns or the separator.

    fitted: the marks by which an earlier fit read its columns. None for a fit that did not record them, and
        took three digits throughout for decimals.
    """
    columns = [_read_column(column) for column in table.columns]
    marks = {column.mark for column in columns if column.mark}
    shown = decimal or (marks.pop() if len(marks) == 1 else None)
    by_name = {name_key(name): mark for name, mark in (fitted or {}).items()}
    saved = [by_name.get(name_key(name)) for name in table.names]
    # One that contradicts the fit shows that this file is written in another way.
    alike = not decimal and all(
        c.mark in (None, mark) for c, mark in zip(columns, saved, strict=True) if mark
    )
    return [
        _settle(column, mark if mark and alike else shown, table.separator, guess=fitted is None)
        for column, mark in zip(columns, saved, strict=True)
    ]


def _read_column(column: Column) -> Numbers:
    nowhere = np.array([], dtype=np.intp)
    if not pa.types.is_large_string(column.type):
        return Numbers(_floats(column), nowhere)
    typed = pc.ends_with(column, TYPED)
    cells = pc.utf8_trim_whitespace(pc.utf8_rtrim(column, TYPED))
    try:  # The quick way, for plain numbers.
        values = _floats(pc.if_else(pc.equal(cells, ""), None, cells))
        written = cells.filter(pc.and_not(pa.array(~np.isnan(values)), typed))
        if not pc.any(pc.match_substring(written, ".")).as_py():
            return Numbers(values, nowhere)
        if not pc.all(pc.match_substring_regex(written, _UP_TO_THREE_DECIMALS)).as_py():
            return Numbers(values, nowhere, ".")
    except pa.ArrowInvalid:
        pass

    # No number is this long, so the rest of a text need not be looked at.
    cells = pc.utf8_lower(pc.utf8_normalize(pc.utf8_slice_codeunits(cells, 0, 100), "NFKC"))
    present, truths = ~_among(cells, MISSING), _among(cells, TRUE | FALSE)
    for pattern, replacement in _REWRITES:
        cells = pc.replace_substring_regex(cells, pattern, replacement)
    point = _parse(cells, ".")
    comma = np.where(typed.to_numpy(zero_copy_only=False), point, _parse(cells, ","))
    only_point, only_comma = np.isnan(comma) & ~np.isnan(point), np.isnan(point) & ~np.isnan(comma)
    mark = "," if only_comma.sum() > only_point.sum() else "."
    values = comma if mark == "," else point
    unreadable = np.flatnonzero(present & np.isnan(values))
    found = Numbers(
        values, unreadable, truths=bool(truths.any() and np.array_equal(truths, ~np.isnan(values)))
    )
    if only_point.any() or only_comma.any():
        return replace(found, mark=mark if len(unreadable) < present.sum() / 2 else None)
    return found if np.array_equal(point, comma, equal_nan=True) else replace(found, if_comma=comma)


def _among(cells: Column, words: frozenset[str]) -> NDArray[np.bool_]:
    return np.asarray(pc.is_in(cells, pa.array(list(words), cells.type)).to_numpy(zero_copy_only=False))


def _parse(cells: Column, mark: str) -> NDArray[np.float64]:
    digits = rf"(?:\d+|[1-9]\d{{0,2}}{_GROUPS[mark]})(?:[{mark}]\d*)?|[{mark}]\d+"
    valid = pc.match_substring_regex(cells, rf"^[+-]?(?:(?:{digits})(?:e[+-]?\d+)?|inf|infinity)$")
    bare = pc.replace_substring_regex(pc.if_else(valid, cells, None), _THOUSANDS[mark] + r"|^\+", "")
    return _floats(pc.replace_substring(bare, mark, "."))


def _floats(column: Column) -> NDArray[np.float64]:
    return np.asarray(column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))


def _settle(column: Numbers, mark: str | None, separator: str | None, *, guess: bool) -> Numbers:
    if column.if_comma is None:
        return replace(column, mark=column.mark or mark)
    first = int((~np.isnan(column.values) & (column.values != column.if_comma)).argmax())
    written = "." if abs(column.values[first]) < abs(column.if_comma[first]) else ","
    if mark is None and (separator in (None, ",") or (written == "." and separator != ";")):
        mark = "."
    elif mark is None and (guess or (separator, written) == (";", ",")):
        three_decimals = (column.values != column.if_comma) | (column.values == 0)
        mark = written if three_decimals.all() else None
    plain = mark == written == "." and separator != ";"
    values = column.if_comma if mark == "," else column.values
    return replace(column, values=values, mark=mark, if_comma=None, doubt=None if plain else first)
