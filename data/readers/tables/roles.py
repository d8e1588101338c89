"""What each column of a table is, judged by its name and its values."""

import re
from collections import Counter
from enum import Enum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pyro_models.data.readers.limits import MAX_MAGNITUDE
from pyro_models.data.readers.tables.cells import is_date, is_missing
from pyro_models.data.readers.tables.numeric import Numbers
from pyro_models.data.readers.tables.table import Column, Table

SAMPLE_CELLS = 500
_UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u9fff]")


class Role(Enum):
    """The values are the reasons given for setting a column aside."""

    NUMBERS = "numbers"
    TEXT = "text; --text-column maps it"
    IDENTIFIER = "identifiers"
    LABEL = "labels; --label-column scores against one"
    CATEGORY = "categories; --columns can use them, or --label-column score against one"
    DATE = "dates or times"
    MIXED = "a mix of numbers and words"
    EMPTY = "no values"
    UNWANTED = "as asked"


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_IDENTIFIER_WORDS = _words("id ids idx uuid guid key zip zipcode postcode phone barcode isbn code nr")
_IDENTIFIER_NAMES = _words("index row rowname rownames no number serial name #")
_LABEL_WORDS = _words(
    "label labels class classes target category cluster group species variety cultivar diagnosis outcome "
    "genre topic type celltype digit batch fold split klasse classe clase etiqueta"
)
_DATE_WORDS = _words("date dates datetime timestamp dob birthdate birthday datum fecha")
_EVENT_WORDS = _words("time at on created updated modified born joined start end day")


def assign_roles(table: Table, numbers: list[Numbers]) -> list[Role]:
    roles = [_role(table, index, column) for index, column in enumerate(numbers)]
    # A column of codes is a class if the file is sorted by it, or if it is an unnamed first or last
    # column. Among many with the same codes, as in a survey, it is just one more answer.
    numeric = [index for index, role in enumerate(roles) if role is Role.NUMBERS]
    coded = {index: codes for index in numeric if (codes := _codes(numbers[index].values))}
    alike = Counter(coded.values())
    for index, codes in coded.items():
        in_blocks = np.count_nonzero(np.diff(numbers[index].values)) + 1 == len(codes)
        at_edge = not table.has_header and index in (numeric[0], numeric[-1])
        if (in_blocks or at_edge) and len(numeric) > 2 and alike[codes] <= max(1, len(numeric) / 10):
            roles[index] = Role.LABEL
    return roles


def name_words(name: str) -> list[str]:
    """Both PassengerId and passenger_id give passenger, id."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()) or [name]


def _role(table: Table, index: int, numbers: Numbers) -> Role:
    values = numbers.values[~np.isnan(numbers.values)]
    if not len(values) and not len(numbers.unreadable):
        return Role.EMPTY
    words, column = name_words(table.names[index]), table.columns[index]
    sample = numbers.unreadable[:: max(1, len(numbers.unreadable) // SAMPLE_CELLS)]
    strays = [column[row].as_py() for row in sample.tolist()]
    if len(values) <= len(numbers.unreadable):
        return _role_of_strings(words, [cell.strip() for cell in strays if not is_missing(cell)])

    whole = bool(np.all(np.round(values) == values) and abs(values).max() <= MAX_MAGNITUDE)
    unnamed_first = index == 0 and table.has_header and table.names[0] == "column 1"
    if _is_date(words, values, whole=whole):
        return Role.DATE
    if unnamed_first or (whole and (_names_identifier(words) or _is_serial(words, values))):
        return Role.IDENTIFIER
    if whole and _has_leading_zeros(column):
        return Role.IDENTIFIER
    few_codes = whole and len(np.unique(values)) <= min(100, max(2, len(values) / 5))
    if words in (["label"], ["target"]) or (whole and words[-1] in _LABEL_WORDS):
        return Role.LABEL
    if few_codes and words == ["y"] and "x" not in map(str.lower, table.names):
        return Role.LABEL
    # A few strays are mistakes in a column of numbers, and are refused later. Many make it a code.
    many_strays = len(set(strays)) > 3 and len(numbers.unreadable) > len(values) / 10
    return Role.MIXED if many_strays else Role.NUMBERS


def _role_of_strings(words: list[str], cells: list[str]) -> Role:
    if sum(map(is_date, cells)) > 0.8 * len(cells) or _DATE_WORDS & {words[0], words[-1]}:
        return Role.DATE
    distinct = set(cells)
    # Where a script has no spaces, two characters make about a word.
    lengths = [len(cell.split()) + len(_UNSPACED.findall(cell)) / 2 for cell in distinct]
    if np.mean(lengths) >= 4 and len(distinct) >= min(20, len(cells) / 2):
        return Role.TEXT
    if words[-1] in _LABEL_WORDS:
        return Role.LABEL
    return Role.IDENTIFIER if len(distinct) > 0.9 * len(cells) or _names_identifier(words) else Role.CATEGORY


def _names_identifier(words: list[str]) -> bool:
    if words[0] == "id" or words[-1] in _IDENTIFIER_WORDS or words[:2] == ["index", "level"]:
        return True
    return words[0] == "unnamed" or _IDENTIFIER_NAMES.issuperset(words)


def _has_leading_zeros(column: Column) -> bool:
    if not pa.types.is_large_string(column.type):
        return False
    return bool(pc.any(pc.match_substring_regex(column[:SAMPLE_CELLS], r"^0\d{3,}\s*$")).as_py())


def _is_serial(words: list[str], values: NDArray[np.float64]) -> bool:
    """Whole numbers that never repeat, where measurements would."""
    count, span = len(values), np.ptp(values) + 1
    if count < 5 or len(np.unique(values)) < count:
        return False
    expected_repeats = count**2 / (2 * span)
    long_and_even = values.min() >= 1e8 and len(f"{values.min():.0f}") == len(f"{values.max():.0f}")
    named = words[-1].endswith("id") or words[-1] in ("no", "number", "num")
    return bool(np.all(np.diff(values) == 1) or expected_repeats > 10 or long_and_even or named)


def _is_date(words: list[str], values: NDArray[np.float64], *, whole: bool) -> bool:
    """Dates as numbers: years, 20240131, a spreadsheet's serial days, or seconds since 1970."""
    low, high = values.min(), values.max()
    if _DATE_WORDS & {words[0], words[-1]} and (low >= 1000 or len(words) == 1):
        return True
    if _EVENT_WORDS & {words[0], words[-1]} and (low >= 1e9 or 25_000 < low <= high < 55_000):
        return True
    if not whole:
        return False
    if "year" in words and 1000 <= low <= high <= 2200:
        return True
    if words in (["month"], ["day"], ["weekday"]) and 0 <= low <= high <= 31:
        return True
    if not 19e6 < low <= high < 21e6:
        return False
    month, day = values // 100 % 100, values % 100
    return bool(np.all((month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)))


def _codes(values: NDArray[np.float64]) -> range | None:
    """The values, if they are 0, 1, 2, ... or 1, 2, 3, ..., each many times over."""
    found = np.unique(values)
    if found[0] not in (0, 1) or not 2 <= len(found) <= min(50, len(values) / 10):
        return None
    codes = range(int(found[0]), int(found[0]) + len(found))
    return codes if np.array_equal(found, codes) else None
