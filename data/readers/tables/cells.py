"""The spellings of missing values, truth values and dates."""

import re

MISSING = frozenset(
    {"", "-", "--", "---", "\u2013", "\u2014", ".", "..", "?", "\\n", "<na>", "(null)", "(blank)"}
    | {"na", "n/a", "n.a.", "n.a", "nan", "-nan", "nat", "nd", "n.d.", "k.a.", "null", "none", "nil"}
    | {"missing", "#n/a", "#na", "#nv", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
)
TRUE = frozenset({"true", "yes", "wahr", "vrai", "verdadero"})
FALSE = frozenset({"false", "no", "falsch", "faux", "falso"})
TYPED = "\x1f"
"""Follows a number that a workbook or JSON held as one, so its point is no doubt. `strip` removes it."""

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_TIME = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)? ?(?:[ap]m)? ?(?:z|utc|gmt|[+-]\d\d:?\d\d)?"
_DAYS = [
    r"\d{4}[-/.]\d{1,2}[-/.]\d{1,2}",
    r"\d{1,2}[-/.]\d{1,2}[-/.](?:\d{4}|\d\d)",
    r"\d{4}[-/](?:\d\d|q[1-4])",
    r"\d{4}年\d{1,2}月\d{1,2}日",
    r"\d\d?/\d{4}|q[1-4][ -]\d{4}",
    rf"(?:\d{{1,2}}\.?[ -])?{_MONTH}[ -](?:\d{{1,2}},? )?(?:\d{{4}}|\d\d)",
]
_DATE = re.compile(rf"(?:[a-z]{{3,9}}, )?(?:{'|'.join(_DAYS)})(?:[t ,]+{_TIME})?|(?:\d+ days?,? )?{_TIME}")
_NUMBER = re.compile(r"[^\w#]{0,4}\d[\d.,'\u2019\s]*(?:e[+-]?\d+)?\W{0,3}|[+-]?inf(?:inity)?")


def as_cell(value: object) -> str:
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() and abs(value) < 1e16 else f"{value}{TYPED}"
    return "" if value is None else str(value)


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in MISSING


def is_date(cell: str) -> bool:
    return _DATE.fullmatch(cell.strip().lower()) is not None


def is_value(cell: str) -> bool:
    """Roughly, whether a cell is a number, a date or a truth value rather than a name or a text."""
    cell = cell.strip().lower()
    return cell in TRUE or cell in FALSE or _NUMBER.fullmatch(cell) is not None or is_date(cell)
