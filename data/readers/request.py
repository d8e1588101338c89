"""What the user asked to be read, and how the names they give are matched."""

import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pyro_models.data.features.embedder import Embedder
from pyro_models.data.features.featurizers import Featurizer
from pyro_models.data.features.stop_words import StopWords
from pyro_models.data.features.table_features import TableFeaturizer
from pyro_models.data.features.text_features import TextFeaturizer
from pyro_models.errors import InputError


@dataclass(frozen=True)
class Request:
    """The arguments of `read_input`. Readers leave the path out of their errors: it is added for them."""

    path: Path
    text_column: str | None = None
    label_column: str | None = None
    featurizer: Featurizer | None = None
    columns: Sequence[str] = ()
    ignore_columns: Sequence[str] = ()
    missing: Sequence[str] = ()
    sheet: str | None = None
    side_columns: Mapping[str, str] = field(default_factory=dict)
    """The column for each of `Dataset`'s `groups` and `known_labels` that was asked for."""
    encoding: str | None = None
    decimal: str | None = None
    header: int | None = None
    ignore_rows: Collection[int] = ()
    keep_rows: Collection[int] = ()
    stop_words: StopWords | None = None
    batch_columns: Sequence[str] = ()
    layer: str | None = None
    use_rep: str | None = None

    @property
    def name(self) -> str:
        return Path(self.path.absolute().name.removesuffix(".gz")).stem

    def known_names(self) -> set[str]:
        """Keys of the names that the header is expected to hold."""
        names = [self.text_column, self.label_column, *self.columns, *self.ignore_columns]
        names += [*self.side_columns.values(), *self.batch_columns]
        names = [name for name in names if name and not name.isdecimal()]  # A number may be a position.
        if isinstance(self.featurizer, TextFeaturizer | Embedder):
            names.append(self.featurizer.column)
        elif isinstance(self.featurizer, TableFeaturizer):
            names += self.featurizer.columns or []
        return {name_key(name) for name in names if name}

    def had_no_header(self) -> bool:
        """Whether the fitted file's columns were numbered."""
        names = getattr(self.featurizer, "columns", None) or [getattr(self.featurizer, "column", None)]
        return all(re.fullmatch(r"column \d+", name or "") for name in names)

    def missing_words(self) -> list[str]:
        return [
            *(self.featurizer.missing if isinstance(self.featurizer, TableFeaturizer) else ()),
            *self.missing,
        ]

    def text_featurizer(self) -> TextFeaturizer | Embedder | None:
        if not isinstance(self.featurizer, TextFeaturizer | Embedder | None):
            raise InputError("this is read as text, but the model was fitted to numbers")
        return self.featurizer

    def table_featurizer(self) -> TableFeaturizer | None:
        if not isinstance(self.featurizer, TableFeaturizer | None):
            raise InputError("this holds numbers, but the model was fitted to text")
        return self.featurizer

    def refuse_table_options(self, what: str) -> None:
        options = ["columns", "ignore_columns", "missing", "decimal", "header", "ignore_rows", "keep_rows"]
        self.refuse(options, f"{what}, and such options are for tables")

    def refuse(self, options: Sequence[str], what: str) -> None:
        for option in options:
            if getattr(self, option) not in (None, (), [], set()):
                raise InputError(f"--{option.replace('_', '-')} does not apply: this is {what}")

    def refuse_columns(self, what: str) -> None:
        self.refuse_table_options(what)
        for column in (self.text_column, self.label_column, *self.side_columns.values(), *self.batch_columns):
            if column is not None:
                raise InputError(f"there is no column {column!r}: {what} has no named columns")


def name_key(name: str) -> str:
    """Equal for names that differ in case, spacing or the way accents are stored."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def find_columns(wanted: Sequence[str], names: Sequence[str]) -> list[int]:
    """Positions by exact name, or else by name in any case."""
    exact = {name: index for index, name in enumerate(names)}
    loose: dict[str, list[int]] = {}
    for index, name in enumerate(names):
        loose.setdefault(name_key(name), []).append(index)

    def find(name: str) -> int:
        matches = [exact[name]] if name in exact else loose.get(name_key(name), [])
        if len(matches) > 1:
            raise InputError(f"{name!r} could be any of the columns {listed([names[i] for i in matches])}")
        if not matches:
            raise InputError(f"there is no column {name!r}; the columns are {listed(names, 12) or 'none'}")
        return matches[0]

    return [find(name) for name in wanted]


def find_column(wanted: str, names: Sequence[str]) -> int:
    """As `find_columns`, but a number that is no name counts the columns from 1."""
    if wanted not in names and wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return int(wanted) - 1
    return find_columns([wanted], names)[0]


def listed(items: Sequence[object], most: int = 8, width: int = 60) -> str:
    """For a message of one line: "a, b, c and 97 more"."""
    shown = ", ".join(" ".join(str(item).split())[:width] for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"
