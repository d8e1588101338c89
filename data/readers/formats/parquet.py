"""Parquet files."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from pyro_models.data.readers import limits
from pyro_models.data.readers.formats.documents import TEXT_SUFFIXES, folder_files, natural_order
from pyro_models.data.readers.request import Request, listed
from pyro_models.data.readers.tables.table import Column, Table, distinct_names
from pyro_models.errors import InputError

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def parquet_parts(folder: Path) -> list[Path]:
    """Its Parquet files, unless it has more documents than those. Spark's own files begin with _."""
    files = [
        file
        for file in folder_files(folder)
        if not re.search(r"(^|/)_[^=/]*(/|$)", file.relative_to(folder).as_posix())
    ]
    parts = [file for file in files if file.suffix.lower() == ".parquet"]
    documents = sum(file.suffix.lower() in TEXT_SUFFIXES for file in files)
    return sorted(parts, key=lambda part: natural_order(str(part))) if len(parts) >= documents else []


def read_parquet(request: Request) -> Table:
    """One file, or the parts in a folder, whose subfolders such as year=2024 become columns.

    Structs become columns "a.b", and lists of numbers of one length, such as embeddings, "a[0]".
    """
    path, rows, values, size = request.path, 0, 0, 0
    parts = parquet_parts(path) if path.is_dir() else [path]
    for part in parts:
        with part.open("rb") as stream:
            about = pyarrow.parquet.read_metadata(stream)
        groups = [about.row_group(index) for index in range(about.num_row_groups)]
        values += sum(group.column(i).num_values for group in groups for i in range(group.num_columns))
        limits.check_shape(rows := rows + about.num_rows, about.num_columns, values)
        limits.check_bytes(size := size + sum(group.total_byte_size for group in groups), "the unpacked file")
    tables = [_part(part, part.relative_to(path).parts[:-1]) for part in parts]
    limits.check_shape(rows, len({name for table in tables for name in table.column_names}))
    try:
        content = pa.concat_tables(tables, promote_options="permissive") if tables[1:] else tables[0]
    except (pa.ArrowTypeError, pa.ArrowInvalid) as error:
        raise InputError(f"its Parquet files are not parts of one table ({error})") from None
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
    notes += [f"Joined {len(parts):,} Parquet files."] if parts[1:] else []
    return Table(names, columns, range(1, content.num_rows + 1), notes=notes)


def _part(path: Path, folders: tuple[str, ...]) -> Any:
    with path.open("rb") as stream:
        table = pyarrow.parquet.ParquetFile(stream).read(use_threads=False)
    for name, equals, value in (unquote(folder).partition("=") for folder in folders):
        if equals and name not in table.column_names:
            table = table.append_column(name, pa.repeat(value.removeprefix(_NO_VALUE), table.num_rows))
    return table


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
