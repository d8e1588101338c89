"""The tables of points.csv and clusters.csv, and the clusters' keywords and typical members."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pyro_models.data.dataset import Dataset
from pyro_models.data.features.featurizers import PictureFeaturizer
from pyro_models.data.features.keywords import cluster_keywords
from pyro_models.data.features.table_features import TableFeaturizer
from pyro_models.npdv import NPDV
from pyro_models.npdv.inputs.emptiness import Emptiness
from pyro_models.reports.npdv.answers import described

TYPICAL = 3
APPLY_COLUMNS = ("new_cluster_probability", "uncertainty", "log_density")
KEYWORDS, LONGEST_WORD = 10, 24
SHORT_TEXT = 300
"""Where the median text has more characters, whole texts would bury a table."""


def points_table(
    data: Dataset, embedding: np.ndarray, probabilities: np.ndarray, names: np.ndarray | None = None
) -> pd.DataFrame:
    """One row for each row of the data, in order. It has the clusters' `names` if any has one."""
    table = pd.DataFrame({"id": pd.Series(row_ids(data), dtype=object)})
    table[list("xyz")[: embedding.shape[1]]] = embedding
    table["cluster"], table["probability"] = probabilities.argmax(1), probabilities.max(1)
    table["empty"] = empty_rows(data).astype(int)
    if names is not None and any(texts := name_texts(names)):
        table["name"] = pd.Series(np.array(texts, object)[probabilities.argmax(1)], dtype=object)
    given = {"group": data.groups, "known": data.known_labels, "label": data.labels, "text": data.texts}
    for name, values in given.items():
        if values is not None:
            table[name] = pd.Series(list(values), dtype=object)
    for name, cells in data.other_columns.items():
        while name in table or name in APPLY_COLUMNS:
            name += "_input"
        table[name] = pd.Series(cells, dtype=object)
    return table


def clusters_table(data: Dataset, model: NPDV) -> pd.DataFrame:
    """One row for each cluster of a fitted NPDV. Typical members are texts if those are short, else ids."""
    sizes = np.bincount(model.labels_[model.fitted_.counted])
    table = pd.DataFrame({"cluster": range(model.n_clusters_), "size": sizes})
    table["keywords"] = [", ".join(words) for words in keywords(data, model.labels_)]
    texts = data.texts
    shown = texts if texts and np.median(list(map(len, texts))) <= SHORT_TEXT else row_ids(data)
    members = typical_members(data, model, TYPICAL)
    for rank in range(TYPICAL):
        cells = [shown[rows[rank]] if rank < len(rows) else "" for rows in members]
        table[f"typical_{rank + 1}"] = pd.Series(cells, dtype=object)
    table["name"] = pd.Series(name_texts(model.cluster_names_), dtype=object)
    return table


def name_texts(names: Iterable[object]) -> list[str]:
    """`cluster_names_` as text, which is empty for a cluster with no name."""
    return ["" if name is None else str(name) for name in names]


def keywords(data: Dataset, labels: np.ndarray) -> list[list[str]]:
    """For each cluster: distinctive words of texts, distinctive named columns, or else nothing."""
    if data.term_counts is not None and data.vocabulary is not None:
        found = cluster_keywords(data.term_counts, data.vocabulary, member_labels(data, labels), KEYWORDS)
        return found + [[] for _ in range(len(found), labels.max() + 1)]
    if data.feature_names is None:
        return [[] for _ in range(labels.max() + 1)]
    return [list(map(described, distinctive_features(shifts, data))) for shifts in _shifts(data, labels)]


def cluster_shifts(data: Dataset, labels: np.ndarray) -> np.ndarray | None:
    """None for texts and pictures, whose single features mean nothing to a reader."""
    opaque = data.image_shape is not None or (data.texts is not None and data.feature_names is None)
    opaque |= isinstance(data.featurizer, PictureFeaturizer)
    return None if opaque else _shifts(data, labels)


def distinctive_features(shifts: np.ndarray, data: Dataset) -> list[dict[str, Any]]:
    """The columns in which a cluster lies furthest from the whole, from its row of `cluster_shifts`."""
    names, furthest = data.feature_symbols or column_names(data), np.argsort(-abs(shifts))[:KEYWORDS]
    categories = category_columns(data)
    # Once a column's value is named, the values that it lacks go without saying.
    named = {categories[k] for k in furthest if shifts[k] > 0.5} - {""}
    return [
        {
            "name": names[k],
            "shift": float(shifts[k]),
            **({"category": categories[k]} if categories[k] else {}),
        }
        for k in furthest
        if shifts[k] > 0.5 or (shifts[k] < -0.5 and categories[k] not in named)
    ]


def category_columns(data: Dataset) -> list[str]:
    """For each feature that is one value of a column of categories, that column's name; for others ""."""
    known = data.featurizer.categories if isinstance(data.featurizer, TableFeaturizer) else {}
    columns = {f"{column}={value}": column for column, values in known.items() for value in values}
    return [columns.get(name, "") for name in column_names(data)]


def column_names(data: Dataset) -> list[str]:
    return data.feature_names or [f"column {number}" for number in range(data.features.shape[1])]


def typical_members(
    data: Dataset, model: NPDV, count: int, labels: np.ndarray | None = None
) -> list[np.ndarray]:
    """For each cluster, the distinct rows whose latents have the highest cosine with its mean."""
    latents = model.latent_mean_ - model.latent_mean_.mean(0)
    latents = latents / latents.std(0).clip(min=1e-12) * model.relevance_
    latents = np.column_stack([latents, np.full(len(latents), 0.5 * np.linalg.norm(model.relevance_))])
    latents /= np.linalg.norm(latents, axis=1, keepdims=True)
    labels, usable = model.labels_ if labels is None else labels, distinct_rows(data, model)
    members = [np.flatnonzero((labels == k) & usable) for k in range(labels.max() + 1)]
    return [rows[np.argsort(-latents[rows] @ latents[rows].sum(0))[:count]] for rows in members]


def cluster_names(clusters: pd.DataFrame) -> list[str]:
    """The number of each row of `clusters_table`, and its name or else its first keywords."""
    pairs = zip(clusters["name"], clusters["keywords"], strict=True)
    short = [short_name([name] if name else listed.split(", ")) for name, listed in pairs]
    return [f"{number} {name}".strip() for number, name in zip(clusters["cluster"], short, strict=True)]


def short_name(words: list[str]) -> str:
    first = words[: 2 if words and " " in words[0] else 3]
    return ", ".join(word if len(word) <= LONGEST_WORD else word[: LONGEST_WORD - 1] + "…" for word in first)


def distinct_rows(data: Dataset, model: NPDV) -> np.ndarray:
    """True for the first of each set of identical rows, unless they are empty."""
    first = np.zeros(len(data), dtype=bool)
    first[model.fitted_.first_rows] = True
    return np.asarray(first & ~empty_rows(data))


def member_labels(data: Dataset, labels: np.ndarray) -> np.ndarray:
    """`labels`, with -1 for the empty rows, which are members of no cluster."""
    return np.where(empty_rows(data), -1, labels)


def row_ids(data: Dataset) -> list[str]:
    return data.ids or [str(number) for number in range(len(data))]


def empty_rows(data: Dataset) -> np.ndarray:
    """Texts with no usable word, and rows with only missing cells."""
    if data.empty is None:
        return Emptiness.of(data.features).rows(data.features)
    return data.empty | Emptiness.MISSING.rows(data.features)


def _shifts(data: Dataset, labels: np.ndarray) -> np.ndarray:
    """(clusters, columns): how many standard deviations each cluster's mean lies from the whole's."""
    features, counted = data.features, (~empty_rows(data)).astype(float)
    members = sparse.csr_array((counted, (labels, np.arange(len(labels)))))
    if sparse.issparse(features):
        values = sparse.csr_array(features, dtype=np.float64)
        counts = np.bincount(labels, counted)[:, None] + np.zeros(values.shape[1])
        sums, squares = (members @ values).toarray(), (members @ values.power(2)).toarray()
    else:
        values = np.nan_to_num(features - np.fmin.reduce(features, 0))
        counts, sums, squares = (members @ cells for cells in (~np.isnan(features), values, values**2))
    mean, mean_square = (total.sum(0) / counts.sum(0).clip(min=1) for total in (sums, squares))
    spread = np.sqrt(np.maximum(mean_square - mean**2, 1e-300))
    return np.asarray((sums - counts * mean) / counts.clip(min=1) / spread)
