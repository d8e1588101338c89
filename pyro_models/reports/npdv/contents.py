"""What the page shows of each row: its text, its picture or its features, cut to a size that opens fast."""

from typing import Any

import numpy as np
from scipy import sparse

from pyro_models.data.dataset import Dataset
from pyro_models.data.features.keywords import PHRASE_SHARE, PRIOR_WEIGHT
from pyro_models.data.features.table_features import TableFeaturizer
from pyro_models.reports.npdv.pictures import PicturedDataset
from pyro_models.reports.npdv.tables import category_columns, column_names
from pyro_models.reports.packing import Precise

MAX_CHARACTERS, SHORTEST_CUT = 20_000_000, 200
MAX_PIXELS, GREYS = 20_000_000, 17
MAX_CELLS, FEWEST_COLUMNS = 2_000_000, 10
MAX_PRECISE_CELLS = 1_000_000


def contents(data: Dataset, shifts: np.ndarray | None) -> dict[str, Any]:
    """`shifts` is `cluster_shifts`, by which the columns of a wide table are chosen."""
    texts, cut = (None, None) if data.texts is None else _texts(data.texts)
    return {
        "texts": texts,
        "texts_cut_at": cut,
        "others": [
            {"name": name, "cells": [cell[:SHORTEST_CUT] for cell in cells]}
            for name, cells in list(data.other_columns.items())[: MAX_CELLS // len(data)]
        ],
        "terms": _terms(data),
        "pixels": _pictures(data),
        "features": None if shifts is None else _features(data, shifts),
    }


def _texts(texts: list[str]) -> tuple[list[str], int | None]:
    """Only the longest are cut, at the largest length that keeps all within `MAX_CHARACTERS`."""
    lengths = np.sort([len(text) for text in texts])
    totals = lengths.cumsum() + lengths * np.arange(len(lengths))[::-1]
    whole = int(np.count_nonzero(totals <= MAX_CHARACTERS))
    if whole == len(texts):
        return texts, None
    cut = max(SHORTEST_CUT, int(MAX_CHARACTERS - lengths[:whole].sum()) // (len(texts) - whole))
    return [text if len(text) <= cut else text[:cut] + "…" for text in texts], cut


def _terms(data: Dataset) -> dict[str, Any] | None:
    """Which words each text has, from which the page finds the keywords of any selection."""
    if data.term_counts is None or data.vocabulary is None:
        return None
    present = sparse.csr_array(data.term_counts > 0)
    words = {"words": present.indices, "starts": present.indptr}
    constants = {"prior_weight": PRIOR_WEIGHT, "phrase_share": PHRASE_SHARE}
    return {"vocabulary": list(data.vocabulary), **constants, **words}


def _pictures(data: Dataset) -> np.ndarray | None:
    """Ink (N, H, W), or colours (N, H, W, 3)."""
    if isinstance(data, PicturedDataset):
        return _pixels(data.pictures)
    return None if data.image_shape is None else _pixels(data.features.reshape(-1, *data.image_shape))


def _pixels(images: np.ndarray) -> np.ndarray:
    """From 0 to 255 in a few steps, which compress well. Large sets are halved in resolution."""
    while images.size > MAX_PIXELS and min(images.shape[1:3]) >= 16:
        height, width = (side // 2 for side in images.shape[1:3])
        blocks = images[:, : 2 * height, : 2 * width].reshape(-1, height, 2, width, 2, *images.shape[3:])
        images = blocks.mean((2, 4))
    low, high = np.nanmin(images), np.nanmax(images)
    steps = np.nan_to_num((images - low) / (high - low) * (GREYS - 1)).round()
    return np.asarray((steps * (255 / (GREYS - 1))).round(), dtype=np.uint8)


def _features(data: Dataset, shifts: np.ndarray) -> dict[str, Any]:
    """In the file's own units. Of a wide table, the columns that rank highest for some cluster."""
    ranks = np.argsort(np.argsort(-abs(shifts), axis=1), axis=1).min(0)
    columns = np.sort(np.argsort(ranks, kind="stable")[: max(FEWEST_COLUMNS, MAX_CELLS // len(data))])
    values = data.features[:, columns]
    values = np.asarray(values.toarray() if sparse.issparse(values) else values, dtype=np.float64)
    if isinstance(data.featurizer, TableFeaturizer) and data.featurizer.standardises:
        scale = data.featurizer.scale[columns]
        values = values * scale + data.featurizer.offset[columns]
        values[abs(values) < 1e-6 * scale] = 0  # Zeros that the round trip left a hair off.
    names = data.feature_symbols or column_names(data)
    categories = category_columns(data)
    # A file's own numbers are shown to the last digit.
    precise = data.features.dtype == np.float64 and values.size <= MAX_PRECISE_CELLS
    return {
        "names": [names[column] for column in columns],
        "categories": [categories[column] for column in columns],
        "values": values.view(Precise) if precise else values,
        "of": len(names),
    }
