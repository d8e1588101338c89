"""What each column of a table is. Its values decide, and a word of its name counts only where they agree.

Identifiers are whole numbers under names such as id, CustomerId, SKU or zip; an unnamed first column; whole
numbers that never repeat where measurements would; numbers with leading zeros; and strings that hardly
repeat. Numbers that may be either identifiers or amounts are used, and named in a warning.

Labels have the name label or target; or few values under a name such as class or species; or are codes 0, 1,
2, ... by which the file is sorted, or in the first or last column of a file without a header. Dates are told
by their spelling, or are numbers that can be dates under a name such as year_built or created_at. A name
counts by its whole words, so uric_acid and start_salary are measurements.
"""

import re
from collections import Counter
from enum import Enum
from itertools import takewhile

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
    DOUBTFUL = "numbers that may be identifiers"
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


_IDENTIFIERS = _words(
    "id ids idx uuid guid zip zipcode postcode plz fips barcode isbn sku mrn rowname rownames #"
)
_IDENTIFIERS_OR_AMOUNTS = _words("account code index key name no nr num number phone row serial")
_JOINED_IDENTIFIER = re.compile(r"\w{3,}[^aou]id|\w{4,}(?:nr|num|number|nummer|code)")
_LABELS = _words(
    "label labels class classes target category cluster group species variety cultivar diagnosis outcome "
    "genre topic type celltype digit batch fold split klasse classe clase etiqueta"
)
_DATES = _words(
    "date dates datetime timestamp dob birthdate birthday datum fecha created updated modified joined born"
)
_PREPOSITIONS = _words("at by for in of on per since to")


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
    """PassengerId gives passenger, id. A preposition ends the words, as lines_of_code are lines."""
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()) or [name]
    if words[-1] == "id":
        return words
    if "of" in words[1:] and words[words.index("of", 1) - 1] in ("no", "nr", "num", "number"):
        return ["count"]
    return [words[0], *takewhile(lambda word: word not in _PREPOSITIONS, words[1:])]


def _role(table: Table, index: int, numbers: Numbers) -> Role:
    values = numbers.values[~np.isnan(numbers.values)]
    if not len(values) and not len(numbers.unreadable):
        return Role.EMPTY
    if numbers.truths and len(numbers.unreadable):
        return Role.CATEGORY
    name, column = table.names[index], table.columns[index]
    words = name_words(name)
    sample = numbers.unreadable[:: max(1, len(numbers.unreadable) // SAMPLE_CELLS)]
    strays = [column[row].as_py() for row in sample.tolist()]
    if len(values) <= len(numbers.unreadable):
        return _role_of_strings(words, [cell.strip() for cell in strays if not is_missing(cell)])

    whole = bool(np.all(np.round(values) == values) and abs(values).max() <= MAX_MAGNITUDE)
    if _is_date(words, values, whole=whole):
        return Role.DATE
    is_index = (index == 0 and table.has_header and name == "column 1") or name.startswith("__index_level")
    if is_index or (whole and (words[0] == "unnamed" or _has_leading_zeros(column))):
        return Role.IDENTIFIER
    role = _role_of_whole_numbers(words, values) if whole else Role.NUMBERS
    few = whole and len(np.unique(values)) <= min(100, max(2, len(values) / 5))
    if name.lower() in ("label", "target") or (
        few and words == ["y"] and "x" not in map(str.lower, table.names)
    ):
        return Role.LABEL
    # A few strays are mistakes in a column of numbers, and are refused later. Many make it a code.
    many_strays = len(set(strays)) > 3 and len(numbers.unreadable) > len(values) / 10
    return Role.MIXED if many_strays and role is not Role.IDENTIFIER else role


def _role_of_strings(words: list[str], cells: list[str]) -> Role:
    if sum(map(is_date, cells)) > 0.8 * len(cells):
        return Role.DATE
    distinct = set(cells)
    if _DATES & {words[0], words[-1]} and all(re.search(r"\d", cell) and len(cell) < 40 for cell in distinct):
        return Role.DATE
    # Where a script has no spaces, two characters make about a word.
    lengths = [len(cell.split()) + len(_UNSPACED.findall(cell)) / 2 for cell in distinct]
    if np.mean(lengths) >= 4 and len(distinct) >= min(20, len(cells) / 2):
        return Role.TEXT
    if words[-1] in _LABELS:
        return Role.LABEL
    return Role.IDENTIFIER if len(distinct) > 0.9 * len(cells) or words[-1] in _IDENTIFIERS else Role.CATEGORY


def _role_of_whole_numbers(words: list[str], values: NDArray[np.float64]) -> Role:
    count, distinct, low, high = len(values), len(np.unique(values)), values.min(), values.max()
    never_repeat, steps = count == distinct >= 5, np.diff(values)
    expected_repeats = count**2 / (2 * (high - low + 1))
    if words[0] == "id" or words[-1] in _IDENTIFIERS:
        return Role.IDENTIFIER
    if never_repeat and (np.all(steps == 1) or expected_repeats > 10):
        return Role.IDENTIFIER
    are_codes = len(words) == 1 or (low <= 1 and high <= distinct)
    if words[-1] in _LABELS and are_codes and distinct <= max(3, count / 2):
        return Role.LABEL
    digits = len(f"{low:.0f}") if low > 0 and len(f"{low:.0f}") == len(f"{high:.0f}") else 0
    joined = _JOINED_IDENTIFIER.fullmatch(words[-1])
    if low >= 0 and (joined or words[-1] in _IDENTIFIERS_OR_AMOUNTS):
        counts_up = distinct > max(2, count / 5) and steps.min() >= 0 and np.median(steps) <= 1
        if counts_up or (digits >= 5 and distinct > 1) or (joined and never_repeat and high > 1e5):
            return Role.IDENTIFIER
        return Role.DOUBTFUL if joined or words[-1] in ("code", "key") or never_repeat else Role.NUMBERS
    # Amounts seldom fill their number of digits without ever leaving it.
    fills = high - low > 7 * 10 ** (digits - 1) or (digits >= 8 and never_repeat)
    return Role.DOUBTFUL if fills and digits >= 5 and distinct >= 20 else Role.NUMBERS


def _has_leading_zeros(column: Column) -> bool:
    if not pa.types.is_large_string(column.type):
        return False
    return bool(pc.any(pc.match_substring_regex(column[:SAMPLE_CELLS], r"^0\d{3,}\s*$")).as_py())


def _is_date(words: list[str], values: NDArray[np.float64], *, whole: bool) -> bool:
    """Dates as numbers: years, 20240131, a spreadsheet's serial days, or seconds since 1970."""
    low, high = values.min(), values.max()
    ends = {words[0], words[-1]}
    years = 1500 <= low <= high <= 2100
    since_1970 = any(1e8 * unit <= low <= high <= 2.2e9 * unit for unit in (1, 1e3, 1e6, 1e9))
    if ends & _DATES and (
        years or since_1970 or 10_000 < low <= high < 55_000 or 190_000 < low <= high < 210_000
    ):
        return True
    if words in (["date"], ["timestamp"]) or (since_1970 and words[-1] == "time"):
        return True
    if not whole:
        return False
    if (years and "year" in ends) or (words in (["month"], ["day"], ["weekday"]) and 0 <= low <= high <= 31):
        return True
    if 1e11 <= low < high <= 2.2e12 and not np.any(values % 3_600_000):  # pandas writes dates so to JSON.
        return True
    month, day = values // 100 % 100, values % 100
    return bool(19e6 < low <= high < 21e6 and np.all((month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)))


def _codes(values: NDArray[np.float64]) -> range | None:
    """The values, if they are 0, 1, 2, ... or 1, 2, 3, ..., each many times over."""
    found = np.unique(values)
    if found[0] not in (0, 1) or not 2 <= len(found) <= min(50, len(values) / 10):
        return None
    codes = range(int(found[0]), int(found[0]) + len(found))
    return codes if np.array_equal(found, codes) else None
