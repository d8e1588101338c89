"""A table's chosen columns as features: numbers as they are, and categories as columns of 0 and 1."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from pyro_models.data.dataset import Dataset
from pyro_models.data.features.table_features import TableFeaturizer, describe_numbers
from pyro_models.data.readers import limits
from pyro_models.data.readers.request import listed, name_key
from pyro_models.data.readers.tables.cells import is_missing
from pyro_models.data.readers.tables.numeric import Numbers
from pyro_models.data.readers.tables.table import Table
from pyro_models.errors import InputError

MAX_CATEGORIES = 100
NUMBERED_CATEGORIES = 5
"""With more distinct numbers than this, a column is numeric and the words in it are errors."""


def columns_dataset(
    name: str, table: Table, numbers: list[Numbers], used: list[int], featurizer: TableFeaturizer | None
) -> Dataset:
    """The columns `used`, by `featurizer` or else by one that is fitted to them."""
    columns = featurizer.columns if featurizer and featurizer.columns else [table.names[i] for i in used]
    known = featurizer.categories if featurizer else _categories_by_column(table, numbers, used)
    pairs = list(zip(used, columns, strict=True))
    _check_numbers(table, {index: numbers[index] for index, column in pairs if column not in known})
    names, symbols, numeric = [], [], []
    for index, column in pairs:
        added = [f"{column}={value}" for value in known[column]] if column in known else [table.names[index]]
        names += added
        symbols += _as_spelt(table, index, column, known[column]) if column in known else added
        numeric += [column not in known] * len(added)
    limits.check_shape(len(table.rows), len(names))
    values = np.column_stack(
        [_one_hot(table, i, known[column]) if column in known else numbers[i].values for i, column in pairs]
    )
    if featurizer is None and known:
        # Two categories then lie as far apart as two draws of a standardised number typically do.
        featurizer = replace(
            TableFeaturizer.standardising(values, columns, np.array(numeric)), categories=known
        )
    featurizer = featurizer or TableFeaturizer.fit(values, columns)
    notes = ["Each category became a column of 0 and 1."] if known else []
    if doubts := [(row, index) for index in used if (row := numbers[index].doubt) is not None]:
        row, index = doubts[0]
        notes.append(
            f"Read as {numbers[index].values[row]:g}, where {table.cell(row, index)}; --decimal chooses."
        )
    fitted_marks = featurizer.decimals or {}
    if changed := [
        c for i, c in pairs if c in fitted_marks and numbers[i].mark not in (None, fitted_marks[c])
    ]:
        notes.append(f"Read with another decimal mark than in the fit: {listed(changed)}.")
    for index, column in pairs:
        if column in known and (new := sorted(set(categories(table, index)) - set(known[column]))):
            notes.append(f"New to the model in {column}, and so counted as no category: {listed(new)}.")
    notes += describe_numbers(values, featurizer) if any(numeric) else []
    return Dataset(
        name,
        featurizer.transform(values),
        feature_names=names,
        feature_symbols=symbols if known else None,
        featurizer=featurizer,
        notes=notes,
    )


def categories(table: Table, column: int) -> list[str]:
    """The column's distinct values, whatever their case and spacing."""
    return sorted(set(_keys(table, column)) - {""})


def _categories_by_column(table: Table, numbers: list[Numbers], used: list[int]) -> dict[str, list[str]]:
    """Of the columns that hold more words than numbers."""
    found = {}
    for index in used:
        values = numbers[index].values[~np.isnan(numbers[index].values)]
        words = len(numbers[index].unreadable)
        if (
            words >= (1 if numbers[index].truths else len(values))
            and len(np.unique(values)) <= NUMBERED_CATEGORIES
        ):
            name = table.names[index]
            found[name] = categories(table, index)
            if not found[name]:
                raise InputError(f"the column {name!r} has no values")
            if len(found[name]) > MAX_CATEGORIES:
                raise InputError(
                    f"the column {name!r} holds neither numbers nor up to {MAX_CATEGORIES} categories"
                )
    return found


def _check_numbers(table: Table, numbers: dict[int, Numbers]) -> None:
    strays = [(row, index) for index, column in numbers.items() for row in column.unreadable.tolist()]
    if strays:
        words = list(dict.fromkeys(repr(table.columns[i][row].as_py().strip()) for row, i in strays[:10_000]))
        others = f" ({len(strays):,} cells hold {listed(words)})" if len(strays) > 1 else ""
        raise InputError(
            f"{table.cell(*strays[0])}, which is not a number like the rest{others}; "
            "correct it, or name it with --missing"
        )
    for index, column in numbers.items():
        if column.doubt is not None and column.mark is None:
            raise InputError(
                f"{table.cell(column.doubt, index)}, whose mark may stand for decimals or for thousands; "
                "give --decimal . or --decimal ,"
            )
        if len(infinite := np.flatnonzero(abs(column.values) > limits.MAX_MAGNITUDE)):
            raise InputError(
                f"{table.cell(infinite[0], index)}, which is infinite; correct it, or name it with --missing"
            )


def _keys(table: Table, column: int) -> list[str]:
    return ["" if is_missing(cell) else name_key(cell) for cell in table.strings(column)]


def _as_spelt(table: Table, index: int, column: str, known: list[str]) -> list[str]:
    """ "site = Nord" for each category, as the file first spells it."""
    spellings = {name_key(cell): cell.strip() for cell in reversed(dict.fromkeys(table.strings(index)))}
    return [f"{column} = {spellings.get(value, value)}" for value in known]


def _one_hot(table: Table, column: int, known: list[str]) -> NDArray[np.float32]:
    """A missing cell is NaN throughout, and a category unknown to the fit is 0 throughout."""
    cells = np.array(_keys(table, column), dtype=object)[:, None]
    return np.where(cells == "", np.nan, cells == np.array(known, dtype=object)).astype(np.float32)
