"""Finding subtotal rows. The word "total" alone is not enough, since data may contain it."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from pyro_models.data.readers.tables.cells import is_missing, is_value
from pyro_models.data.readers.tables.numeric import read_numbers
from pyro_models.data.readers.tables.table import Table

Numbered = tuple[int, list[str]]

GROUP_ROWS, GROUP_CELLS = 2000, 200_000
"""The sums of a larger group are not checked."""
SUMMED_COLUMNS = 8
_SUBTOTAL = re.compile(r"(?:sub-? ?total|sous-total|zwischensumme):?")
_GROUP_TOTAL = re.compile(rf"(?:\S+ ){{0,3}}(?:total|{_SUBTOTAL.pattern}):?(?: \S+){{0,3}}")


def without_subtotals(rows: Iterator[Numbered], skipped: dict[str, list[int]]) -> Iterator[Numbered]:
    above: list[str] = []
    group: list[list[str]] | None = []
    for number, row in rows:
        if _is_subtotal(row, above, group or []):
            skipped.setdefault("subtotals", []).append(number)
            group = []
            continue
        if group is not None and len(group) < min(GROUP_ROWS, GROUP_CELLS // len(row)):
            group.append(row)
        else:
            group = None
        above = row
        yield number, row


def _is_subtotal(row: list[str], above: list[str], group: list[list[str]]) -> bool:
    """It is called Subtotal; or North total, below North; or it has no other words and adds up its group."""
    title = next(filter(None, row), "")[:80].strip().lower()
    if not ("total" in title or "summe" in title) or not _GROUP_TOTAL.fullmatch(title):
        return False
    sums = [place for place, cell in enumerate(row) if cell.strip()][1:]
    if not sums or not all(is_value(row[place]) for place in sums):
        return False
    names = {cell.strip().lower() for cell in above if cell.strip()}
    if _SUBTOTAL.fullmatch(title) or any(title in (f"{name} total", f"total {name}") for name in names):
        return True
    pairs = zip(row, above, strict=False)
    lacks_words = any(
        not cell.strip() and not is_missing(over) and not is_value(over) for cell, over in pairs
    )
    return lacks_words and len(group) > 1 and _adds_up([*group, row], sums[:SUMMED_COLUMNS])


def _adds_up(rows: list[list[str]], places: list[int]) -> bool:
    """Whether the last row is the sum of the others in half of these columns. The rest may be means."""
    cells = ([row[place] if place < len(row) else "" for row in rows] for place in places)
    table = Table(
        [""] * len(places), [pa.array(column, pa.large_string()) for column in cells], range(len(rows))
    )
    values = np.column_stack([column.values for column in read_numbers(table)])
    equal = np.isclose(np.nansum(values[:-1], 0), values[-1], rtol=1e-3) & (values[-1] != 0)
    return bool(equal.mean() >= 0.5)
