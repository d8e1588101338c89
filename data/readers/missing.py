"""The words and numbers that a user says stand for an empty cell."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pyro_models.data.readers.request import listed
from pyro_models.data.readers.tables.numeric import Numbers
from pyro_models.data.readers.tables.table import Table


def blanked(table: Table, numbers: list[Numbers], words: Sequence[str], spared: Collection[int]) -> Table:
    """Words match in any case, and numbers by value, so -999 stands for -9.99e2 too."""
    wanted, codes = pa.array([word.strip().lower() for word in words], pa.large_string()), []
    for word in words:
        with suppress(ValueError):
            codes.append(float(word))
    columns, count = list(table.columns), 0
    for index, column in enumerate(table.columns):
        if index in spared:
            continue
        cells = pc.utf8_lower(pc.utf8_trim_whitespace(column.cast(pa.large_string())))
        found = pc.is_in(cells, wanted).to_numpy(zero_copy_only=False) | np.isin(numbers[index].values, codes)
        empty = "" if pa.types.is_large_string(column.type) else None
        columns[index] = pc.if_else(pa.array(found), pa.scalar(empty, column.type), column)
        count += int(found.sum())
    note = f"Cells that count as missing because they hold {listed(words)}: {count:,}."
    return replace(table, columns=columns).noting(note)
