"""JSON Lines, or one JSON array of records."""

import json
from collections.abc import Iterator
from itertools import islice
from typing import Any

import pyarrow as pa

from pyro_models.data.readers import limits
from pyro_models.data.readers.decoding import TextFile, clean_text
from pyro_models.data.readers.tables.table import Table, distinct_names
from pyro_models.errors import InputError


def read_records(file: TextFile) -> Table:
    """A record is an object, a list or a string. Nested keys become "a.b", and lists of numbers "a[0]"."""
    columns: dict[str, list[str]] = {}
    numbers: list[int] = []
    for number, record in _records(file):
        fields = dict(_flatten("text" if isinstance(record, str) else "", record))
        limits.check_shape(len(numbers) + 1, len(columns.keys() | fields.keys()))
        for name, value in fields.items():
            cells = columns.setdefault(name, [])
            cells += [""] * (len(numbers) - len(cells)) + [value]
        numbers.append(number)
    if not columns:
        raise InputError("it holds no records")
    arrays = [
        pa.array(cells + [""] * (len(numbers) - len(cells)), pa.large_string()) for cells in columns.values()
    ]
    return Table(distinct_names(list(columns)), arrays, numbers, notes=file.notes)


def _records(file: TextFile) -> Iterator[tuple[int, Any]]:
    def lines() -> Iterator[tuple[int, str]]:
        numbered = ((number, line.strip()) for number, line in enumerate(file.lines(), start=1))
        return ((number, line) for number, line in numbered if line and not line.startswith(("//", "```")))

    start = [line for _, line in islice(lines(), 2)]
    if start and start[0].startswith("[") and (len(start) == 1 or not _is_json(start[0])):
        yield from enumerate(_parse(file.lines().read(), 1), start=1)
    else:
        yield from ((number, _parse(line.removesuffix(","), number)) for number, line in lines())


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except ValueError:
        return False
    return True


def _parse(text: str, first_line: int) -> Any:
    try:
        return json.loads(text, strict=False)
    except json.JSONDecodeError as error:
        raise InputError(
            f"line {first_line + error.lineno - 1} is not valid JSON ({error.msg}, character {error.colno}); "
            "expected one record a line, or one array of records"
        ) from None


def _flatten(name: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _flatten(f"{name}.{key}" if name else key, inner)
    elif isinstance(value, list) and (not name or all(isinstance(x, int | float | None) for x in value)):
        for index, inner in enumerate(value):
            yield from _flatten(f"{name}[{index}]", inner)
    elif isinstance(value, list):
        yield name, clean_text(", ".join(map(str, value)))
    elif value is not None:
        yield name, clean_text(value) if isinstance(value, str) else str(value)
