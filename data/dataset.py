"""What every loader and reader returns."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, field, replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, TypeAlias, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from pyro_models.errors import InputError

if TYPE_CHECKING:
    from pyro_models.data.features.featurizers import Featurizer

Matrix: TypeAlias = Any
"""A NumPy array or a SciPy CSR matrix. SciPy has no type annotations."""
_CATEGORIES = ("labels", "groups", "known_labels")


@dataclass(frozen=True, eq=False)
class Dataset:
    """Rows to be mapped, in the order of their source, with the names, labels and texts that describe them.

    Args:
        name: Shown in titles and messages.
        features: (N, D), dense or sparse, with NaN for a missing cell. A DataFrame also gives `ids` and
            `feature_names`.
        ids: (N,) names of the rows. None stands for their numbers, from 0.
        labels: (N,) class names, for scoring only. An empty string is a row without a label.
        texts: (N,) the text of each row.
        feature_names: (D,) names of the columns.
        empty: (N,) True for a text with no usable word, whose features are all zero.
        term_counts: (N, V) CSR word counts, for keywords.
        vocabulary: (V,) the words counted, and then the phrases.
        featurizer: Turns new texts, or the columns of a new file, into the same features.
        notes: What was read, a line each.
        image_shape: (height, width), if each row is a grey image.
        groups: (N,) each row's group, for `NPDV.fit`. An empty string is a row with none.
        known_labels: (N,) the classes that `NPDV.fit` is to be told. An empty string is unknown.
        other_columns: The columns that are not mapped, such as author and date, by name: (N,) strings each.
        covariates: The nuisance variables for `NPDV.fit`, by name: (N,) names or numbers each.
        feature_symbols: (D,) what reports call the columns, where their names are ids, as of genes.
    """

    name: str
    features: Matrix
    _: KW_ONLY
    ids: list[str] | None = None
    labels: NDArray[np.str_] | None = None
    texts: list[str] | None = None
    feature_names: list[str] | None = None
    empty: NDArray[np.bool_] | None = None
    term_counts: Matrix | None = None
    vocabulary: list[str] | None = None
    featurizer: "Featurizer | None" = None
    notes: list[str] = field(default_factory=list)
    image_shape: tuple[int, int] | None = None
    groups: NDArray[np.str_] | None = None
    known_labels: NDArray[np.str_] | None = None
    other_columns: dict[str, list[str]] = field(default_factory=dict)
    covariates: dict[str, list[Any]] = field(default_factory=dict)
    feature_symbols: list[str] | None = None

    def __post_init__(self) -> None:
        """Whatever containers a user passes are turned into the annotated ones."""
        settled = {name: getattr(self, name) for name in ("ids", "texts", "feature_names", *_CATEGORIES)}
        if isinstance(features := self.features, pd.DataFrame):
            own = {"ids": features.index, "feature_names": features.columns}
            settled |= {name: values for name, values in own.items() if settled[name] is None}
            features = features.to_numpy(float, na_value=np.nan)
        if not sparse.issparse(features):
            features = np.asarray(features)
        elif features.format != "csr":
            features = features.tocsr()
        if features.ndim != 2:
            raise InputError(f"features must have rows and columns, not the shape {features.shape}")
        object.__setattr__(self, "features", features)
        for name, values in settled.items():
            if values is not None:
                strings, count = as_strings(values), features.shape[name == "feature_names"]
                if len(strings) != count:
                    raise InputError(f"there are {len(strings):,} {name} for features of {features.shape}")
                object.__setattr__(self, name, np.array(strings, str) if name in _CATEGORIES else strings)
        others = {str(name): as_strings(cells) for name, cells in dict(self.other_columns).items()}
        object.__setattr__(self, "covariates", {n: list(cells) for n, cells in dict(self.covariates).items()})
        if wrong := [name for name, cells in (others | self.covariates).items() if len(cells) != len(self)]:
            raise InputError(f"the column {wrong[0]!r} must have a value for each of the {len(self):,} rows")
        object.__setattr__(self, "other_columns", others)

    def __len__(self) -> int:
        return int(self.features.shape[0])

    def sample(self, limit: int | None, seed: int = 0) -> "Dataset":
        """At most `limit` rows, drawn at random and kept in order. Their ids say which they are."""
        check_limit(limit)
        if limit is None or limit >= len(self):
            return self
        rows = drawn_rows(len(self), limit, seed)
        return replace(
            self,
            features=self.features[rows],
            ids=[str(row) if self.ids is None else self.ids[row] for row in rows],
            labels=None if self.labels is None else self.labels[rows],
            groups=None if self.groups is None else self.groups[rows],
            known_labels=None if self.known_labels is None else self.known_labels[rows],
            other_columns={name: [cells[row] for row in rows] for name, cells in self.other_columns.items()},
            covariates={name: [cells[row] for row in rows] for name, cells in self.covariates.items()},
            texts=None if self.texts is None else [self.texts[row] for row in rows],
            empty=None if self.empty is None else self.empty[rows],
            term_counts=None if self.term_counts is None else self.term_counts[rows],
            notes=[*self.notes, f"Kept a random {limit:,} of the {len(self):,} rows."],
        )


@dataclass(frozen=True, eq=False)
class PicturedDataset(Dataset):
    """pictures: (N, H, W, 3), a thumbnail of the picture that each row describes."""

    pictures: NDArray[np.uint8] = field(kw_only=True)

    def sample(self, limit: int | None, seed: int = 0) -> "PicturedDataset":
        kept = cast("PicturedDataset", super().sample(limit, seed))
        return replace(kept, pictures=self.pictures[drawn_rows(len(self), len(kept), seed)])


def check_limit(limit: int | None) -> None:
    if limit is not None and (not isinstance(limit, Integral) or limit < 1):
        raise InputError(f"limit must be a whole number of at least 1, not {limit!r}")


def drawn_rows(count: int, limit: int, seed: int) -> NDArray[np.intp]:
    return np.sort(np.random.default_rng(seed).choice(count, limit, replace=False))


def as_strings(values: Iterable[object]) -> list[str]:
    """None and NaN become empty strings."""
    if isinstance(values, str):
        raise InputError("expected a list of texts, not one string")
    if getattr(values, "ndim", 1) != 1:
        raise InputError("expected a list or one column, not a table")
    return [str(value) if isinstance(value, str) or pd.isna(value) is not True else "" for value in values]
