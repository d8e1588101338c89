"""From a table to a data set: which columns become features, and why the others do not."""

from dataclasses import replace
from typing import Any

import numpy as np

from pyro_models.data.dataset import Dataset
from pyro_models.data.features.table_features import TableFeaturizer
from pyro_models.data.features.text_features import TextFeaturizer, text_dataset
from pyro_models.data.readers.labels import as_name, read_labels
from pyro_models.data.readers.missing import blanked
from pyro_models.data.readers.request import Request, find_column, find_columns, listed, name_key
from pyro_models.data.readers.side_columns import with_covariates, with_other_columns, with_side_columns
from pyro_models.data.readers.tables.cells import is_missing
from pyro_models.data.readers.tables.columns import MAX_CATEGORIES, categories, columns_dataset
from pyro_models.data.readers.tables.numeric import Numbers, read_numbers
from pyro_models.data.readers.tables.roles import Role, assign_roles, name_words
from pyro_models.data.readers.tables.table import Table, numbered_rows
from pyro_models.data.readers.tables.totals import find_totals
from pyro_models.errors import InputError

FEW_NUMBERS = 2
"""Beside a column of text, this many columns of numbers are details of the text, such as a rating."""


def table_dataset(table: Table, request: Request) -> Dataset:
    chosen, ignored = (
        list(dict.fromkeys(find_column(name, table.names) for name in names))
        for names in (request.columns, request.ignore_columns)
    )
    label = None if request.label_column is None else find_column(request.label_column, table.names)
    side = {field: find_column(name, table.names) for field, name in request.side_columns.items()}
    batches = {name: find_column(name, table.names) for name in request.batch_columns}
    described = [*side.values(), *batches.values()]
    table, numbers = _cleaned(table, request, chosen, [*described, *([] if label is None else [label])])
    roles = dict(enumerate(assign_roles(table, numbers)))
    doubtful = _having(Role.DOUBTFUL, roles)
    roles |= dict.fromkeys(doubtful, Role.NUMBERS)
    if both := set(chosen) & set(ignored):
        raise InputError(f"{table.names[min(both)]!r} is in both --columns and --ignore-columns")
    roles |= dict.fromkeys(ignored + (_having(Role.NUMBERS, roles) if chosen else []), Role.UNWANTED)
    labels = None
    label_notes: list[str] = []
    if label is not None:
        labels, label_notes = read_labels(table.names[label], table.strings(label))
        del roles[label]
    roles = {index: role for index, role in roles.items() if index not in described}

    if not chosen and (text := _text_column(table, roles, request)) is not None:
        used, data = [text], _from_text(table, text, request)
    elif (featurizer := request.table_featurizer()) and featurizer.columns is not None:
        used = find_columns(featurizer.columns, table.names)
        data = columns_dataset(request.name, table, numbers, used, featurizer)
    else:
        used = chosen or _measurements(table, roles)
        data = columns_dataset(request.name, table, numbers, used, featurizer)
    if both := set(used) & set(described):
        raise InputError(f"{table.names[min(both)]!r} cannot both describe the rows and be mapped")
    if not roles.keys() >= set(used):
        raise InputError(f"{request.label_column!r} cannot be both the labels and what is mapped")
    for index in used:
        del roles[index]
    id_column, ids = _ids(table, roles, request)
    if request.featurizer is None and isinstance(data.featurizer, TableFeaturizer):
        marks = {table.names[index]: mark for index in used if (mark := numbers[index].mark)}
        reading = replace(data.featurizer, missing=list(request.missing), decimals=marks, id_column=id_column)
        data = replace(data, featurizer=reading)
    suspects = [table.names[i] for i in doubtful if i in used and not (chosen or request.featurizer)]
    doubt = f"Warning: used, but perhaps identifiers (--ignore-columns skips): {listed(suspects, 20)}."
    notes = [
        f"Read {len(table.rows):,} rows of {len(table.names):,} columns.",
        *table.notes,
        f"Columns used ({len(used):,}): {listed([table.names[index] for index in used])}.",
        *(f"Set aside {group}." for group in _by_role(table, roles)),
        *([doubt] if suspects else []),
        *label_notes,
        *data.notes,
    ]
    data = replace(data, ids=ids, labels=labels, notes=notes)
    others = {table.names[index]: index for index in sorted({*roles, *batches.values()})}
    if id_column and name_key(id_column) == "id":
        others.pop(id_column, None)
    covariates = {
        table.names[i] if name.isdecimal() else name: _covariate(table, numbers[i], i)
        for name, i in batches.items()
    }
    data = with_covariates(data, covariates)
    data = with_other_columns(data, list(others), lambda name: table.strings(others[name]))
    return with_side_columns(data, {field: (table.names[i], table.strings(i)) for field, i in side.items()})


def _cleaned(
    table: Table, request: Request, chosen: list[int], named: list[int]
) -> tuple[Table, list[Numbers]]:
    """Without ignored rows, totals and what --missing names; and its columns as numbers."""
    fitted = request.featurizer if isinstance(request.featurizer, TableFeaturizer) else None

    def read(table: Table) -> list[Numbers]:
        return read_numbers(table, request.decimal, fitted.decimals if fitted else {})

    if request.ignore_rows or request.keep_rows:
        if absent := {*request.ignore_rows, *request.keep_rows}.difference(table.rows, table.ignored):
            raise InputError(f"there is no row {min(absent)} of data to ignore or keep")
        if both := set(request.ignore_rows).intersection(request.keep_rows):
            raise InputError(f"row {min(both)} is in both --ignore-rows and --keep-rows")
    if unwanted := sorted(request.ignore_rows):
        table = table.without(unwanted).noting(f"Skipped, as asked: {numbered_rows(unwanted)}.")
    numbers = read(table)
    if missing := request.missing_words():  # It spares labels and ids, where 0 or 99 may be a real value.
        mapped = find_columns(fitted.columns or [], table.names) if fitted else chosen
        ids = [i for i, role in enumerate(assign_roles(table, numbers)) if role is Role.IDENTIFIER]
        table = blanked(table, numbers, missing, {*named, *set(ids).difference(mapped)})
        numbers = read(table)
    totals, namesakes = (
        [row for position in found if (row := table.rows[position]) not in request.keep_rows]
        for found in find_totals(table, numbers)
    )
    if namesakes:
        where = numbered_rows(namesakes)
        table = table.noting(f"Kept, called a total but no sum of others (--ignore-rows skips): {where}.")
    if not totals:
        return table, numbers
    if request.featurizer is not None:  # An earlier fit answers for every row.
        return table.noting(f"Kept, though totals or statistics of others: {numbered_rows(totals)}."), numbers
    note = f"Skipped, totals or statistics of others (--keep-rows keeps): {numbered_rows(totals)}."
    return (table := table.without(totals).noting(note)), read(table)


def _covariate(table: Table, numbers: Numbers, index: int) -> list[Any]:
    """Numbers if every cell is one, and otherwise names."""
    if len(numbers.unreadable):
        return [None if is_missing(cell) else as_name(cell) for cell in table.strings(index)]
    whole = np.all(numbers.values % 1 == 0)
    return [int(value) if whole else value for value in numbers.values.tolist()]


def _having(role: Role, roles: dict[int, Role]) -> list[int]:
    return [index for index, found in roles.items() if found is role]


def _by_role(table: Table, roles: dict[int, Role]) -> list[str]:
    groups = {role: [table.names[index] for index in _having(role, roles)] for role in Role}
    return [f"{listed(names)} ({role.value})" for role, names in groups.items() if names]


def _text_column(table: Table, roles: dict[int, Role], request: Request) -> int | None:
    if request.text_column is not None:
        return find_column(request.text_column, table.names)
    if isinstance(request.featurizer, TableFeaturizer):
        return None
    fitted = request.text_featurizer()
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
    data = text_dataset(
        request.name, texts, featurizer=request.text_featurizer(), stop_words=request.stop_words
    )
    if request.featurizer is None and isinstance(data.featurizer, TextFeaturizer):
        return replace(data, featurizer=replace(data.featurizer, column=table.names[column]))
    return data


def _measurements(table: Table, roles: dict[int, Role]) -> list[int]:
    """The numeric columns, or if there are none the categories. Beside numbers, those may be labels."""
    if used := _having(Role.NUMBERS, roles):
        return used
    used = [i for i in _having(Role.CATEGORY, roles) if len(categories(table, i)) <= MAX_CATEGORIES]
    if len(used) < 2:
        raise InputError(f"no column holds measurements or text: {'; '.join(_by_role(table, roles))}")
    return used


def _ids(table: Table, roles: dict[int, Role], request: Request) -> tuple[str | None, list[str] | None]:
    """The fit's column of ids; or one that tells all rows apart: one called id first, a saved index last."""
    fitted = request.featurizer.id_column if isinstance(request.featurizer, TableFeaturizer) else None
    for index, name in enumerate(table.names):
        if fitted and name_key(name) == name_key(fitted):
            return name, [as_name(cell) for cell in table.strings(index)]
    saved_index = ("column 1", "Unnamed: 0", "__index_level_0__") if table.has_header else ()

    def preference(index: int) -> tuple[bool, bool]:
        return "id" not in name_words(table.names[index]), table.names[index] in saved_index

    for index in sorted(_having(Role.IDENTIFIER, roles), key=preference):
        ids = [as_name(cell) for cell in table.strings(index)]
        if len(set(ids) - {""}) == len(ids) - (ids.count("") if request.featurizer else 0):
            return table.names[index], ids
    return None, None
