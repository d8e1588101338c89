"""CSV files that are safe from formula injection."""

import os
from typing import TextIO

import pandas as pd

FORMULA = r"\s*[=+\-@]|[\t\r]"
NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"


def write_csv(table: pd.DataFrame, path: str | os.PathLike[str] | TextIO) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe. Numbers stay as they are."""
    words = table.select_dtypes(exclude=["number", "bool"])
    safe = table.copy()
    for name in words:
        safe[name] = _escape_formulas(words[name])
    safe.columns = pd.Index(_escape_formulas(pd.Series(table.columns)))
    safe.to_csv(path, index=False, float_format="%.9g", errors="backslashreplace", lineterminator="\r\n")


def _escape_formulas(cells: pd.Series) -> pd.Series:
    # Arrow's strings, pandas' default, cannot hold the stray bytes of a file name.
    text = pd.Series([("" if pd.isna(cell) else str(cell)) for cell in cells], cells.index, dtype=object)
    return text.mask(text.str.match(FORMULA) & ~text.str.fullmatch(NUMBER), "'" + text)
