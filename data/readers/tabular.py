"""From a table to a data set: which columns become features, and why the others do not."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from pyro_models.data.dataset import Dataset
from pyro_models.data.readers import limits
from pyro_models.data.readers.cells import is_missing
from pyro_models.data.readers.labels import as_name, read_labels
from pyro_models.data.readers.numeric import Numbers, read_numbers
from pyro_models.data.readers.request import Request, find_column, find_columns, listed, name_key
from pyro_models.data.readers.roles import Role, assign_roles, name_words
from pyro_models.data.readers.table import Table
from pyro_models.data.table_features import TableFeaturizer, describe_numbers
from pyro_models.data.text_features import TextFeaturizer, text_dataset
from pyro_models.errors import InputError

MAX_CATEGORIES = 100
FEW_NUMBERS = 2
"""Beside a column of text, this many columns of numbers are details of the text, such as a rating."""


def table_dataset(table: Table, request: Request) -> Dataset:
    numbers = read_numbers(table)
    roles = dict(enumerate(assign_roles(table, numbers)))
    labels = None
    label_notes: list[str] = []
    if request.label_column is not None:
        label = find_column(request.label_column, table.names)
        labels, label_notes = read_labels(table.names[label], table.strings(label))
        del roles[label]

    if (text := _text_column(table, roles, request)) is not None:
        used, data = [text], _from_text(table, text, request)
    else:
        used, data = _from_columns(table, numbers, roles, request)
    if not roles.keys() >= set(used):
        raise InputError(f"{request.label_column!r} cannot be both the labels and what is mapped")
    for index in used:
        del roles[index]
    notes = [
        f"Read {len(table.rows):,} rows of {len(table.names):,} columns.",
        *table.notes,
        f"Columns used ({len(used):,}): {listed([table.names[index] for index in used])}.",
        *(f"Set aside {group}." for group in _by_role(table, roles)),
        *label_notes,
        *data.notes,
    ]
    return replace(data, ids=_ids(table, roles), labels=labels, notes=notes)


def _having(role: Role, roles: dict[int, Role]) -> list[int]:
    return [index for index, found in roles.items() if found is role]


def _by_role(table: Table, roles: dict[int, Role]) -> list[str]:
    groups = {role: [table.names[index] for index in _having(role, roles)] for role in Role}
    return [f"{listed(names)} ({role.value})" for role, names in groups.items() if names]


def _text_column(table: Table, roles: dict[int, Role], request: Request) -> int | None:
    if request.text_column is not None:
        return find_column(request.text_column, table.names)
    fitted = request.featurizer
    if isinstance(fitted, TableFeaturizer):
        return None
    if fitted and fitted.column and name_key(fitted.column) in map(name_key, table.names):
        return find_columns([fitted.column], table.names)[0]
    if fitted is None and len(_having(Role.NUMBERS, roles)) > FEW_NUMBERS:
        return None
    if texts := _having(Role.TEXT, roles):
        return max(texts, key=lambda index: table.columns[index].nbytes)
    if list(roles.values()) == [Role.IDENTIFIER] and not all(map(str.isdigit, table.strings(*roles))):
        return next(iter(roles))  # Short phrases, and nothing else.
    if fitted is not None:
        raise InputError(f"name its text with --text-column; the columns are {listed(table.names, 12)}")
    return None


def _from_text(table: Table, column: int, request: Request) -> Dataset:
    texts = ["" if is_missing(text) else text for text in table.strings(column)]
    data = text_dataset(request.name, texts, featurizer=request.text_featurizer())
    if request.featurizer is None and isinstance(data.featurizer, TextFeaturizer):
        return replace(data, featurizer=replace(data.featurizer, column=table.names[column]))
    return data


def _from_columns(
    table: Table, numbers: list[Numbers], roles: dict[int, Role], request: Request
) -> tuple[list[int], Dataset]:
    featurizer = request.table_featurizer()
    if featurizer is not None and featurizer.columns is not None:
        used, categories = find_columns(featurizer.columns, table.names), featurizer.categories
    elif used := _having(Role.NUMBERS, roles):
        categories = {}
    else:
        # Beside numbers a category may well be the class. Without numbers, categories are all there is.
        found = {
            index: sorted(set(_categories(table, index)) - {""}) for index in _having(Role.CATEGORY, roles)
        }
        used = [index for index, values in found.items() if len(values) <= MAX_CATEGORIES]
        categories = {table.names[index]: found[index] for index in used}
        if len(used) < 2:
            raise InputError(f"no column holds measurements or text: {'; '.join(_by_role(table, roles))}")

    columns = [table.names[index] for index in used]
    if categories:
        names = [f"{column}={value}" for column, values in categories.items() for value in values]
        limits.check_shape(len(table.rows), len(names))
        pairs = zip(used, categories.values(), strict=True)
        values = np.hstack([_one_hot(_categories(table, index), known) for index, known in pairs])
        unscaled = replace(TableFeaturizer.unscaled(columns, len(names)), categories=categories)
        featurizer, notes = featurizer or unscaled, ["Each category became a column of 0 and 1."]
    else:
        names, values = columns, np.column_stack([_checked(table, index, numbers[index]) for index in used])
        featurizer = featurizer or TableFeaturizer.fit(values, columns)
        notes = describe_numbers(values, featurizer)
    features = featurizer.transform(values)
    return used, Dataset(request.name, features, feature_names=names, featurizer=featurizer, notes=notes)


def _checked(table: Table, column: int, numbers: Numbers) -> NDArray[np.float64]:
    if count := len(numbers.unreadable):
        where = table.cell(numbers.unreadable[0], column)
        others = f" (nor are {count - 1:,} more of its cells)" if count > 1 else ""
        raise InputError(
            f"{where}, which is not a number like the rest{others}; correct it or leave it empty"
        )
    if numbers.doubtful is not None:
        raise InputError(
            f"{table.cell(numbers.doubtful, column)}, whose mark may stand for decimals or for thousands; "
            "save the file without thousands separators, or with equal decimals throughout"
        )
    if len(infinite := np.flatnonzero(abs(numbers.values) > limits.MAX_MAGNITUDE)):
        raise InputError(
            f"{table.cell(infinite[0], column)}, which is infinite; correct it or leave it empty"
        )
    return numbers.values


def _categories(table: Table, column: int) -> list[str]:
    return ["" if is_missing(cell) else name_key(cell) for cell in table.strings(column)]


def _one_hot(cells: list[str], known: list[str]) -> NDArray[np.float32]:
    """A missing cell is NaN throughout, and a category unknown to the fit is 0 throughout."""
    column = np.array(cells, dtype=object)[:, None]
    return np.where(column == "", np.nan, column == np.array(known, dtype=object)).astype(np.float32)


def _ids(table: Table, roles: dict[int, Role]) -> list[str] | None:
    """An identifier column that tells all rows apart: by preference one called id, and no saved index."""
    saved_index = ("column 1", "Unnamed: 0", "__index_level_0__") if table.has_header else ()

    def preference(index: int) -> tuple[bool, bool]:
        return "id" not in name_words(table.names[index]), table.names[index] in saved_index

    for index in sorted(_having(Role.IDENTIFIER, roles), key=preference):
        ids = [as_name(cell) for cell in table.strings(index)]
        if len(set(ids) - {""}) == len(ids):
            return ids
    return None
