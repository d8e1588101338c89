"""Parquet files."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from pyro_models.data.readers import limits
from pyro_models.data.readers.request import listed
from pyro_models.data.readers.tables.table import Column, Table, distinct_names
from pyro_models.errors import InputError


def read_parquet(path: Path) -> Table:
    """Structs become columns "a.b", and lists of numbers of one length, such as embeddings, "a[0]"."""
    with path.open("rb") as stream:
        file = pyarrow.parquet.ParquetFile(stream)
        groups = [file.metadata.row_group(index) for index in range(file.metadata.num_row_groups)]
        values = sum(group.column(i).num_values for group in groups for i in range(group.num_columns))
        limits.check_shape(file.metadata.num_rows, file.metadata.num_columns, values)
        limits.check_bytes(sum(group.total_byte_size for group in groups), "the unpacked file")
        content = file.read(use_threads=False)
    if not content.num_rows:
        raise InputError("it has no rows of data")
    found = [
        pair
        for name, column in zip(content.column_names, content.columns, strict=True)
        for pair in _plain_columns(name, column.combine_chunks())
    ]
    names = distinct_names([name for name, column in found if column is not None])
    columns = [column for _, column in found if column is not None]
    others = [name for name, column in found if column is None]
    notes = [f"Set aside (neither numbers nor text): {listed(others)}."] if others else []
    return Table(names, columns, range(1, content.num_rows + 1), notes=notes)


def _plain_columns(name: str, column: Column) -> Iterator[tuple[str, Column | None]]:
    kind, types = column.type, pa.types
    if types.is_struct(kind):
        for field, inner in zip(kind, column.flatten(), strict=True):
            yield from _plain_columns(f"{name}.{field.name}", inner)
    elif types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        lengths = pc.list_value_length(column).drop_null().unique().to_pylist()
        if len(lengths) != 1 or not (types.is_floating(kind.value_type) or types.is_integer(kind.value_type)):
            yield name, None
            return
        limits.check_shape(len(column), lengths[0])
        values = np.full((lengths[0], len(column)), np.nan)
        flat = column.flatten().to_numpy(zero_copy_only=False)
        values[:, column.is_valid().to_numpy(zero_copy_only=False)] = flat.reshape(-1, lengths[0] or 1).T
        yield from ((f"{name}[{index}]", pa.array(row)) for index, row in enumerate(values))
    elif types.is_integer(kind) or types.is_floating(kind):
        yield name, column
    elif types.is_decimal(kind):
        yield name, column.cast(pa.float64())
    else:
        try:
            yield name, column.cast(pa.large_string()).fill_null("")
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            yield name, None
