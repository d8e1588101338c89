"""A table as every tabular format gives it, before its columns are understood."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from pyro_models.data.readers.decoding import clean_text
from pyro_models.data.readers.request import listed
from pyro_models.errors import InputError

Column: TypeAlias = Any
"""An Arrow array of strings or of numbers."""


@dataclass(frozen=True)
class Table:
    """names: distinct, with "column 3" for a column that has none.
    rows: each row's number in the file, as a spreadsheet would show it.
    separator: what separated the fields, which hints at the decimal mark. None where numbers have a type.
    ignored: the numbers of the rows that were left out on request.
    """

    names: list[str]
    columns: list[Column]
    rows: Sequence[int]
    has_header: bool = True
    separator: str | None = None
    notes: list[str] = field(default_factory=list)
    ignored: Sequence[int] = ()

    def strings(self, column: int) -> list[str]:
        cells = self.columns[column].cast(pa.large_string()).to_pylist()
        return [clean_text(cell or "") for cell in cells]

    def without(self, rows: Sequence[int]) -> "Table":
        kept = np.flatnonzero(~np.isin(self.rows, rows))
        if not len(kept):
            raise InputError("no row of data is left")
        return replace(
            self, columns=[c.take(kept) for c in self.columns], rows=[self.rows[i] for i in kept.tolist()]
        )

    def noting(self, *notes: str) -> "Table":
        return replace(self, notes=[*self.notes, *notes])

    def cell(self, row: int, column: int) -> str:
        """For a message: where a cell is and what it holds."""
        value = str(self.columns[column][int(row)].as_py()).strip()
        return f"row {self.rows[row]}, column {self.names[column]!r} holds {value[:40]!r}"


def numbered_rows(numbers: Sequence[int]) -> str:
    return f"row{'s' * (len(numbers) > 1)} {listed(numbers)}"


def distinct_names(header: Sequence[str]) -> list[str]:
    seen: Counter[str] = Counter()
    names = []
    for position, cell in enumerate(header, start=1):
        name = " ".join(clean_text(cell).split()) or f"column {position}"
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return names
