"""Size limits on input, checked from a file's header or as it streams in.

Arrays, Parquet and .h5ad are checked before any data is loaded, and delimited text has its lines counted
before it is parsed. A web page or .docx that is too large is named and skipped.
"""

import math

from pyro_models.errors import InputError

MAX_BYTES = 2 * 2**30
MAX_MARKUP_BYTES = 32 * 2**20
"""Of one web page, whose tree takes up to thirty times as much memory. Word's XML may have a quarter."""
MAX_WORKBOOK_BYTES = 2**30
"""Of a workbook's XML, whose sheets are held in memory whole."""
MAX_ROWS = 2_000_000
MAX_COLUMNS = 1_000_000
MAX_CELLS = 250_000_000
MAX_MAGNITUDE = 1e150
"""Beyond this, sums of squares overflow, so a value counts as infinite."""


def check_bytes(
    size: int, what: str = "the file", limit: float = math.inf, advice: str = "a part of it"
) -> None:
    if size > (limit := min(limit, MAX_BYTES)):
        shown = f"{limit / 2**30:g} GiB" if limit >= 2**30 else f"{limit / 2**20:g} MiB"
        raise InputError(f"{what} is over the limit of {shown}; save {advice}")


def check_shape(rows: int, columns: int, stored: int | None = None) -> None:
    """`stored` is the number of values that a sparse matrix holds."""
    cells = rows * columns if stored is None else stored
    for what, count, limit in [
        ("rows", rows, MAX_ROWS),
        ("columns", columns, MAX_COLUMNS),
        ("cells", cells, MAX_CELLS),
    ]:
        if count > limit:
            raise InputError(f"{count:,} or more {what} are over the limit of {limit:,}; save a part of it")
