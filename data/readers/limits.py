"""Size limits on input, checked from a file's header or as it streams in."""

from pyro_models.errors import InputError

MAX_BYTES = 2 * 2**30
MAX_MARKUP_BYTES = 32 * 2**20
"""Of one web page or one Word document's XML, whose tree takes up to fifteen times as much memory."""
MAX_ROWS = 2_000_000
MAX_COLUMNS = 1_000_000
MAX_CELLS = 250_000_000
MAX_MAGNITUDE = 1e150
"""Beyond this, sums of squares overflow, so a value counts as infinite."""


def check_bytes(size: int, what: str = "the file") -> None:
    if size > MAX_BYTES:
        raise InputError(f"{what} is over the limit of {MAX_BYTES / 2**30:g} GiB; save a part of it")


def check_markup(size: int) -> None:
    if size > MAX_MARKUP_BYTES:
        raise InputError(f"its markup is over the limit of {MAX_MARKUP_BYTES // 2**20} MiB; save it as .txt")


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
