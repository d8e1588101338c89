"""CSV files that a spreadsheet opens with their accents intact, and without running a formula.

Text that starts with =, +, -, @, a tab or a carriage return gets a leading apostrophe. Numbers such as -1.5
stay numbers.
"""

import os
import re
import sys
from pathlib import Path
from typing import TextIO

import pandas as pd

from pyro_models.runtime.names import for_terminal

FORMULA = r"\s*[=+\-@]|[\t\r]"
NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"


def write_csv(table: pd.DataFrame, path: str | os.PathLike[str] | TextIO) -> None:
    """Excel takes a file for UTF-8 only if it has a byte-order mark, so any but plain ASCII gets one."""
    text = _as_text(table)
    if isinstance(path, str | os.PathLike):
        Path(path).write_bytes(text.encode("ascii" if text.isascii() else "utf-8-sig", "backslashreplace"))
    else:
        path.write(text)


def print_csv(table: pd.DataFrame) -> None:
    """To standard output. A file or pipe gets UTF-8 and the same line ends on every system."""
    text = _as_text(table)
    if sys.stdout.isatty():
        print(for_terminal(text.replace("\r\n", "\n")), end="")
    elif hasattr(sys.stdout, "buffer"):
        sys.stdout.flush()
        sys.stdout.buffer.write(text.encode(errors="backslashreplace"))
    else:
        sys.stdout.write(text)


def unescaped(cell: str) -> str:
    """A cell's text without the apostrophe that `write_csv` puts before a formula."""
    return re.sub(f"^'(?={FORMULA})", "", cell)


def _as_text(table: pd.DataFrame) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe. Numbers stay as they are."""
    words = table.select_dtypes(exclude=["number", "bool"])
    safe = table.copy()
    for name in words:
        safe[name] = _escape_formulas(words[name])
    safe.columns = pd.Index(_escape_formulas(pd.Series(table.columns)))
    return str(safe.to_csv(index=False, float_format="%.9g", lineterminator="\r\n"))


def _escape_formulas(cells: pd.Series) -> pd.Series:
    # Arrow's strings, pandas' default, cannot hold the stray bytes of a file name.
    text = pd.Series([("" if pd.isna(cell) else str(cell)) for cell in cells], cells.index, dtype=object)
    return text.mask(text.str.match(FORMULA) & ~text.str.fullmatch(NUMBER), "'" + text)
