"""JSON Lines, and JSON that holds a table in any of the usual shapes.

The records may be wrapped in an object, or in any orientation of pandas' `to_json`.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from pyro_models.data.readers import limits
from pyro_models.data.readers.decoding import TextFile, clean_text
from pyro_models.data.readers.request import Request, listed, name_key
from pyro_models.data.readers.tables.cells import as_cell
from pyro_models.data.readers.tables.table import Table, distinct_names
from pyro_models.errors import InputError

_NEXT_VALUE = re.compile(r"[^\s,]")
RARE, SPARE_CELLS = 0.05, 1_000_000
"""Fields in under this share of the records are set aside, if they would fill more than so many cells."""


def read_records(request: Request) -> Table:
    """A record is an object, a list or a string. Nested keys become "a.b", and lists of numbers "a[0]"."""
    file, known = TextFile.read(request.path, request.encoding), request.known_names()
    notes = file.notes
    fields: dict[str, tuple[list[int], list[str]]] = defaultdict(lambda: ([], []))  # Rows, and their cells.
    numbers: list[int] = []
    stored = 0
    for number, record in _records(file, known, notes):
        for name, cell in _flatten("" if isinstance(record, dict | list) else "text", record):
            fields[name][0].append(len(numbers))
            fields[name][1].append(cell)
            stored += 1
        numbers.append(number)
        limits.check_shape(len(numbers), len(fields), stored)
    rare = [
        n for n, (rows, _) in fields.items() if len(rows) < RARE * len(numbers) and name_key(n) not in known
    ]
    if len(rare) * len(numbers) > SPARE_CELLS:
        notes.append(f"Set aside {listed(rare)} (in under {RARE:.0%} of the records).")
        for name in rare:
            del fields[name]
    if not fields:
        raise InputError(f"its records share no field: {listed(rare, 3)}" if rare else "it holds no records")
    limits.check_shape(len(numbers), len(fields))
    columns = []
    for rows, cells in fields.values():
        column = [""] * len(numbers)
        for row, cell in zip(rows, cells, strict=True):
            column[row] = cell
        columns.append(pa.array(column, pa.large_string()))
    return Table(distinct_names(list(fields)), columns, numbers, notes=notes)


def _records(file: TextFile, known: set[str], notes: list[str]) -> Iterable[tuple[int, Any]]:
    def lines() -> Iterator[tuple[int, str]]:
        numbered = ((number, line.strip()) for number, line in enumerate(file.lines(), start=1))
        return ((number, line) for number, line in numbered if line and not line.startswith(("//", "```")))

    start = list(islice(lines(), 2))
    if len(start) == 2 and _is_json(start[0][1].removesuffix(",")):
        return ((number, _parse(line.removesuffix(","), number)) for number, line in lines())
    values = _values("".join("\n" if s.lstrip().startswith(("//", "```")) else s for s in file.lines()))
    return enumerate(_unwrapped(values[0], known, notes) if len(values) == 1 else values, start=1)


def _is_json(text: str) -> bool:
    try:
        json.loads(text, strict=False)
    except ValueError:
        return False
    return True


def _parse(text: str, line: int) -> Any:
    try:
        return json.loads(text, strict=False)
    except json.JSONDecodeError as error:
        raise _invalid(error, line) from None


def _values(text: str) -> list[Any]:
    """One value, or several that each span lines, as jq writes them."""
    values, end, decoder = [], 0, json.JSONDecoder(strict=False)
    try:
        while found := _NEXT_VALUE.search(text, end):
            value, end = decoder.raw_decode(text, found.start())
            values.append(value)
    except json.JSONDecodeError as error:
        raise _invalid(error, error.lineno) from None
    return values


def _invalid(error: json.JSONDecodeError, line: int) -> InputError:
    return InputError(f"line {line} is not valid JSON ({error.msg}, character {error.colno})")


def _unwrapped(value: Any, known: set[str], notes: list[str]) -> list[Any]:
    """The records in a file's one value. The orientations are those of pandas' `to_json`."""
    if not isinstance(value, dict) or not value:
        return value if isinstance(value, list) else [value]
    if all(isinstance(value.get(key), list) for key in ("columns", "data")):  # "split"
        names = distinct_names([str(n.get("name") if isinstance(n, dict) else n) for n in value["columns"]])
        rows = [dict(zip(names, row, strict=True)) if isinstance(row, list) else row for row in value["data"]]
        return _indexed(value.get("index", range(len(rows))), rows)
    parts = list(value.values())
    lists = [part for part in parts if isinstance(part, list)]
    if not any(
        isinstance(cell, dict) or (len(parts) == 1 and isinstance(cell, list)) for cell in chain(*lists)
    ):
        if any(name_key(name) in known for name, _ in _flatten("", value, join=False)):
            return [value]
        if lists == parts and len(set(map(len, lists))) == 1:
            return [dict(zip(value, row, strict=True)) for row in zip(*lists, strict=True)]
    if all(isinstance(part, dict) for part in parts):
        inner = list(dict.fromkeys(chain(*parts)))
        shared = len(inner) * len(parts) < 2 * sum(map(len, parts))
        if shared and (len(parts) > 1 or all(map(str.isdecimal, inner))):
            return _oriented(value, inner, known, notes)
        if len(parts) > max(2, *map(_size, parts)):
            return _indexed(value, parts)
    if inside := [key for key, part in value.items() if isinstance(part, dict | list)]:
        key = max(inside, key=lambda key: (key == "data", _size(value[key])))
        others = [other for other in inside if other != key]
        notes.append(f"Read the records under {key!r}{f', and not {listed(others)}' if others else ''}.")
        return _unwrapped(value[key], known, notes)
    return _indexed(value, parts)  # A series.


def _oriented(table: dict[str, Any], inner: list[str], known: set[str], notes: list[str]) -> list[Any]:
    """An object of objects, of which either level may be the rows."""

    def as_columns(keys: Iterable[str], groups: Iterable[Iterable[Any]]) -> tuple[bool, bool, bool]:
        """Columns have the names asked for, cells of one type, and names that are no numbers."""
        kinds = ({isinstance(cell, str) for cell in group if cell is not None} for group in groups)
        named = any(name_key(key) in known for key in keys)
        return named, all(len(kind) < 2 for kind in kinds), not all(map(str.isdecimal, keys))

    parts = table.values()
    outer_first = as_columns(table, (part.values() for part in parts))
    inner_first = as_columns(inner, ((part.get(key) for part in parts) for key in inner))
    if outer_first == inner_first:
        notes.append("The more numerous keys were taken for rows; if wrong, name the --columns.")
    if (outer_first, len(inner)) < (inner_first, len(table)):
        return _indexed(table, list(parts))
    return _indexed(inner, [{name: part.get(key) for name, part in table.items()} for key in inner])


def _indexed(index: Iterable[Any], rows: list[Any]) -> list[Any]:
    """An index other than 0, 1, 2, ... becomes a first column without a name, as it does in a CSV file."""
    if (keys := list(map(str, index))) == list(map(str, range(len(rows)))):
        return rows
    return [
        {"": key} | (r if isinstance(r, dict) else {"text": r}) for key, r in zip(keys, rows, strict=True)
    ]


def _size(value: Any) -> int:
    """The length of the longest list or object within."""
    if isinstance(value, dict):
        return max([len(value) - 1, *map(_size, value.values())])
    return len(value) if isinstance(value, list) else 0


def _flatten(name: str, value: Any, *, join: bool = True) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _flatten(f"{name}.{key}" if name else key, inner, join=join)
    elif isinstance(value, list) and (not name or all(isinstance(x, int | float | None) for x in value)):
        for index, inner in enumerate(value):
            yield from _flatten(f"{name}[{index}]", inner)
    elif not isinstance(value, list):
        yield name, clean_text(value) if isinstance(value, str) else as_cell(value)
    elif join:
        yield name, clean_text(", ".join(map(str, value)))
