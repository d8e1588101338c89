"""Markdown tables that also line up in a terminal."""

import math
from collections.abc import Iterable, Sequence

MISSING = "-"


def number(value: float, style: str = ".3f") -> str:
    return MISSING if math.isnan(value) else format(value, style)


def table(title: str, header: Sequence[object], rows: Iterable[Sequence[object]], note: str = "") -> str:
    cells = [[str(cell).replace("|", r"\|") for cell in row] for row in (header, *rows)]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    lines = ("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in cells)
    return "\n\n".join(filter(None, [f"### {title}", note, "\n".join(lines)]))
