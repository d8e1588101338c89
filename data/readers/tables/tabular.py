"""From a table to a data set: which columns become features, and why the others do not."""

from dataclasses import replace

from pyro_models.data.dataset import Dataset
from pyro_models.data.features.table_features import TableFeaturizer
from pyro_models.data.features.text_features import TextFeaturizer, text_dataset
from pyro_models.data.readers.labels import as_name, read_labels
from pyro_models.data.readers.missing import blanked
from pyro_models.data.readers.request import Request, find_column, find_columns, listed, name_key
from pyro_models.data.readers.side_columns import with_side_columns
from pyro_models.data.readers.tables.cells import is_missing
from pyro_models.data.readers.tables.columns import MAX_CATEGORIES, categories, columns_dataset
from pyro_models.data.readers.tables.numeric import read_numbers
from pyro_models.data.readers.tables.roles import Role, assign_roles, name_words
from pyro_models.data.readers.tables.table import Table
from pyro_models.errors import InputError

FEW_NUMBERS = 2
"""Beside a column of text, this many columns of numbers are details of the text, such as a rating."""


def table_dataset(table: Table, request: Request) -> Dataset:
    fitted = request.featurizer
    missing = [*(fitted.missing if isinstance(fitted, TableFeaturizer) else ()), *request.missing]
    chosen, ignored = (
        list(dict.fromkeys(find_column(name, table.names) for name in names))
        for names in (request.columns, request.ignore_columns)
    )
    label = None if request.label_column is None else find_column(request.label_column, table.names)
    side = {field: find_column(name, table.names) for field, name in request.side_columns.items()}
    numbers = read_numbers(table)
    roles = dict(enumerate(assign_roles(table, numbers)))
    if missing:  # --missing spares labels and ids, where 0 or 99 may be a real value.
        mapped = (
            find_columns(fitted.columns or [], table.names) if isinstance(fitted, TableFeaturizer) else chosen
        )
        spared = [
            i for i, role in roles.items() if i == label or (role is Role.IDENTIFIER and i not in mapped)
        ]
        table = blanked(table, numbers, missing, [*spared, *side.values()])
        numbers = read_numbers(table)
        roles = dict(enumerate(assign_roles(table, numbers)))
    if both := set(chosen) & set(ignored):
        raise InputError(f"{table.names[min(both)]!r} is in both --columns and --ignore-columns")
    roles |= dict.fromkeys(ignored + (_having(Role.NUMBERS, roles) if chosen else []), Role.UNWANTED)
    labels = None
    label_notes: list[str] = []
    if label is not None:
        labels, label_notes = read_labels(table.names[label], table.strings(label))
        del roles[label]
    roles = {index: role for index, role in roles.items() if index not in side.values()}

    if not chosen and (text := _text_column(table, roles, request)) is not None:
        used, data = [text], _from_text(table, text, request)
    elif (featurizer := request.table_featurizer()) and featurizer.columns is not None:
        used = find_columns(featurizer.columns, table.names)
        data = columns_dataset(request.name, table, numbers, used, featurizer)
    else:
        used = chosen or _measurements(table, roles)
        data = columns_dataset(request.name, table, numbers, used, featurizer)
        assert isinstance(data.featurizer, TableFeaturizer)
        data = replace(data, featurizer=replace(data.featurizer, missing=missing))
    if both := set(used) & set(side.values()):
        raise InputError(f"{table.names[min(both)]!r} cannot both describe the rows and be mapped")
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
    data = replace(data, ids=_ids(table, roles), labels=labels, notes=notes)
    return with_side_columns(data, {field: (table.names[i], table.strings(i)) for field, i in side.items()})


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


def _measurements(table: Table, roles: dict[int, Role]) -> list[int]:
    """The numeric columns, or if there are none the categories. Beside numbers, those may be labels."""
    if used := _having(Role.NUMBERS, roles):
        return used
    used = [i for i in _having(Role.CATEGORY, roles) if len(categories(table, i)) <= MAX_CATEGORIES]
    if len(used) < 2:
        raise InputError(f"no column holds measurements or text: {'; '.join(_by_role(table, roles))}")
    return used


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
