"""Rows that sum up others: totals, subtotals, means and deviations. Their values tell, in any language.

A row counts as one if half of its cells agree with the statistic, and an ordinary row would hardly do so.

A row called Total that sums nothing is kept, with a note.
"""

import math
import warnings
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.special import comb

from pyro_models.data.readers.tables.numeric import Numbers
from pyro_models.data.readers.tables.table import Column, Table

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
EDGE_ROWS, COLUMNS, SUBTOTAL_ROWS = 10, 12, 200_000
"""What is checked: the rows at either end, so many columns, and all rows of a table up to this length."""
CHANCE, NAMED_CHANCE = 1e-3, 0.5
"""How likely a row's agreement may be by accident: without a name such as Total, and with one."""
_TOTAL = "(?:grand |sub-? ?|sous-)?tota(?:ls?|le|al)|(?:zwischen|gesamt)?summe|gesamt|итого|合計|合计"
_STATISTIC = "sum|mean|average|avg|median|min(?:imum)?|max(?:imum)?|count|sd|std|stdev"


class _Ordinary:
    """How the values of each column are spread and rounded, from a sample of the rows."""

    def __init__(self, values: Floats) -> None:
        sample = values[:: 1 + len(values) // 1000]
        low, self.centre, high = np.nanquantile(sample, [0.1, 0.5, 0.9], axis=0)
        self.spread, self.unit = high - low, np.nanmedian(_unit(sample), 0)
        self.distances, self.size = np.sort(abs(sample - self.centre), 0), np.sum(~np.isnan(sample), 0)

    def chance(self, rows: Floats, expected: Floats, terms: Any = 0) -> Floats:
        """For each row, roughly the chance that an ordinary one comes as near to `expected`.

        terms: how many rounded values each sum is of. A row of sums may hold their means in some columns.
        """
        unit, error, distance = _unit(rows), abs(rows - expected), abs(rows - self.centre)
        agrees = error <= (unit + self.unit * np.sqrt(terms)) / 2 + 1e-6 * abs(rows)
        nearer, as_near = (
            np.transpose([a.searchsorted(b, side) for a, b in zip(self.distances.T, distance.T, strict=True)])
            for side in ("left", "right")
        )
        density = np.minimum(1, 2 * (self.size - nearer + 0.5) / self.size) / np.fmax(self.spread, distance)
        chances = np.clip((unit + 2 * error) * density, (as_near - nearer - 1) / self.size, 1)
        passed_over = np.isnan(rows) | (abs(rows - expected / terms) <= unit / 2)
        hits, cells = agrees.sum(-1), np.sum(agrees | ~passed_over, -1)
        return np.where(2 * hits >= cells, comb(cells, hits) * np.prod(chances, -1, where=agrees), 1)


def find_totals(table: Table, numbers: list[Numbers]) -> tuple[list[int], list[int]]:
    """The positions of the rows that sum up others, and of those that are only called Total."""
    numeric = [c.values for c in numbers if np.count_nonzero(~np.isnan(c.values)) > len(c.unreadable)]
    worded = [index for index, column in enumerate(numbers) if len(column.unreadable)][:COLUMNS]
    if not numeric:
        return [], []
    values = np.column_stack(numeric[:: math.ceil(len(numeric) / COLUMNS)])
    values[np.isinf(values)] = np.nan
    has_words, named, bare = np.zeros((3, len(values)), bool)
    for index in worded:
        has_words[numbers[index].unreadable] = True
        named |= _matches(table.columns[index], rf"(?:\S+ ){{0,3}}(?:{_TOTAL}|{_STATISTIC})(?:\PL.{{0,30}})?")
        bare |= _matches(table.columns[index], rf"(?:{_TOTAL})\PL*")

    rows = np.arange(len(values))
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # Of columns without values.
        ordinary = _Ordinary(values)
        for turn in range(6):  # Totals stand below or above their rows, and may sum up subtotals.
            if len(rows) <= SUBTOTAL_ROWS and worded:
                rows = np.delete(rows, _subtotals(values[rows], named[rows], ordinary))
            rows = rows[: len(rows) - _foot(values[rows], named[rows], has_words[rows], ordinary)][::-1]
            if turn == 1 and len(rows) == len(values):
                break
    return np.setdiff1d(np.arange(len(values)), rows).tolist(), rows[bare[rows]].tolist()


def _matches(column: Column, pattern: str) -> Flags:
    found = pc.match_substring_regex(column.cast(pa.large_string()), rf"(?i)^\PL*{pattern}$")
    return np.asarray(found.fill_null(False).to_numpy(zero_copy_only=False), bool)


def _foot(values: Floats, named: Flags, has_words: Flags, ordinary: _Ordinary) -> int:
    """How many of the last rows are statistics of all the others."""
    for first in range(max(len(values) - EDGE_ROWS, 2), len(values)):
        data, foot = values[:first], values[first:]
        if len(foot) > 1 and not has_words[first]:
            continue
        size, mean, deviation = np.sum(~np.isnan(data), 0), np.nanmean(data, 0), np.nanstd(data, 0)
        sampled = deviation * np.sqrt(size / (size - 1))
        moments = np.array([mean, deviation, sampled, sampled**2, sampled / np.sqrt(size)])
        limit = np.where(named[first:], NAMED_CHANCE, CHANCE * (first > 3))
        sure = ordinary.chance(foot, np.nansum(data, 0), size) < limit
        sure |= (ordinary.chance(foot, moments[:, None]).min(0) < limit) & has_words[first:]
        if sure[0] or named[first]:
            # An ordinary row can equal these, so they count only by name or beside a sure one.
            others = np.vstack([moments, size, np.nanquantile(data, [0, 0.25, 0.5, 0.75, 1], axis=0)])
            agrees = sure | (ordinary.chance(foot, others[:, None]).min(0) < NAMED_CHANCE)
            if agrees.all() and (sure.any() or named[first:].all()):
                return len(foot)
    return 0


def _subtotals(values: Floats, named: Flags, ordinary: _Ordinary) -> list[int]:
    """Rows that are the sum of a run of rows directly above them."""
    padded, ends = np.nan_to_num(np.vstack([values[:1] * 0, values])), np.arange(len(values))
    sums, terms = np.cumsum(padded, 0), np.cumsum(padded != 0, 0)
    # A run may start below a named total, or wherever a column's running sum makes it add up.
    guesses = [np.maximum.accumulate(np.r_[0, ends[1:] * named[:-1]])]
    for running, column in zip(sums.T[:4], padded[1:].T[:4], strict=True):
        order = np.argsort(running, kind="stable")
        between = (running[order][1:] + running[order][:-1]) / 2
        guesses.append(np.minimum(order[np.searchsorted(between, running[:-1] - column)], ends))
    runs: list[tuple[int, float, int]] = []
    limit = 0.03 if values.shape[1] < 3 else CHANCE  # Few columns tell little in any one row.
    for starts in guesses:
        total, size = sums[:-1] - sums[starts], terms[:-1] - terms[starts]
        near = np.sum(abs(values - total) <= ordinary.unit * (1 + size**0.5), 1) >= values.shape[1] / 4
        rows = np.flatnonzero((named | near) & (size.max(1) > 1 - named))
        chances = ordinary.chance(values[rows], total[rows], size[rows])
        likely = chances < np.where(named[rows], NAMED_CHANCE, limit)
        runs += zip(rows[likely].tolist(), chances[likely], starts[rows[likely]], strict=True)
    found, accident = [-1], 1.0
    for row, chance, start in sorted(runs):
        # Unless it follows on from the last, a run is one of very many that might have agreed.
        follows = named[row] or np.array_equal(terms[start], terms[found[-1] + 1])
        if start > found[-1] and (follows or chance * len(values) * (row - start) < CHANCE):
            found.append(row)
            # In any multiple of 1, 2, 3 the third row is the sum of two.
            accident *= 0 if named[row] else max(chance, CHANCE * (row - start == 2))
    return found[1:] if accident < CHANCE / 100 else []


def _unit(values: Floats) -> Floats:
    """The last decimal place that each value shows."""
    unit: Floats = 1e-7 * abs(values)
    for digits in range(6, -1, -1):
        unit[values.round(digits) == values] = 10.0**-digits
    return unit
