"""A fit's rows/ folder: its data as it was read, from which the results can be written again."""

from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from pyro_models.data.dataset import Dataset, Matrix
from pyro_models.data.features.featurizers import Featurizer
from pyro_models.errors import InputError
from pyro_models.reports.npdv.pictures import PicturedDataset
from pyro_models.reports.npdv.tables import empty_rows, row_ids
from pyro_models.runtime.storage import load_folder, save_folder

_KIND = "data set"
_CSR = ("data", "indices", "indptr")


def save_rows(folder: Path, data: Dataset) -> None:
    plain: dict[str, Any] = {}
    tensors: dict[str, Tensor] = {}
    shapes = {}
    for name in (field.name for field in fields(data) if field.name != "featurizer"):
        if sparse.issparse(value := getattr(data, name)):
            shapes[name] = value.shape
            tensors |= {f"{name}.{part}": _tensor(getattr(value.tocsr(), part)) for part in _CSR}
        elif isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            tensors[name] = _tensor(value)
        else:
            plain[name] = value.tolist() if isinstance(value, np.ndarray) else value
    save_folder(folder, _KIND, {"plain": plain, "sparse": shapes}, tensors)


def load_rows(folder: Path, featurizer: Featurizer | None) -> Dataset:
    if not folder.exists():
        raise InputError(
            f"{folder.parent} has no {folder.name}/, which npdv fit writes from release 0.2.0 on; "
            "fit again, or load its model in Python"
        )
    config, tensors = load_folder(folder, _KIND)
    found = config["plain"] | {name: tensor.numpy() for name, tensor in tensors.items()}
    for name, shape in config["sparse"].items():
        found[name] = sparse.csr_array(tuple(found.pop(f"{name}.{part}") for part in _CSR), tuple(shape))
    found["image_shape"] = found["image_shape"] and tuple(found["image_shape"])
    return (PicturedDataset if "pictures" in found else Dataset)(**found, featurizer=featurizer)


def joined(old: Dataset, new: Dataset) -> Dataset:
    """The rows of both. What only one of them has for its rows is blank in the other's."""

    def strings(first: Any, second: Any) -> Any:
        if first is None and second is None:
            return None
        return [
            *([""] * len(old) if first is None else first),
            *([""] * len(new) if second is None else second),
        ]

    # After --limit, the old rows have their numbers in the file, which may exceed their count.
    first = max([len(old), *(int(name) + 1 for name in row_ids(old) if name.isdecimal() and len(name) < 19)])
    numbers = [str(first + row) for row in range(len(new))]
    changes: dict[str, Any] = {
        name: strings(getattr(old, name), getattr(new, name))
        for name in ("texts", "labels", "groups", "known_labels")
    }
    if isinstance(old, PicturedDataset):
        if not isinstance(new, PicturedDataset):
            raise InputError("the fit was of pictures, and the new rows are not")
        changes["pictures"] = np.concatenate([old.pictures, new.pictures])
    if old.vocabulary is not None and new.vocabulary is not None:
        changes["vocabulary"] = vocabulary = list(dict.fromkeys([*old.vocabulary, *new.vocabulary]))
        changes["term_counts"] = _stacked(*(_counts_in(vocabulary, data) for data in (old, new)))
    return replace(
        old,
        **changes,
        features=_stacked(old.features, new.features),
        ids=[*row_ids(old), *(new.ids or numbers)],
        empty=np.concatenate([empty_rows(old), empty_rows(new)]),
        notes=[*old.notes, f"Added {len(new):,} rows from {new.name}."],
        covariates={name: cells + new.covariates[name] for name, cells in old.covariates.items()},
        other_columns={
            name: strings(old.other_columns.get(name), new.other_columns.get(name))
            for name in old.other_columns | new.other_columns
        },
    )


def _counts_in(vocabulary: list[str], data: Dataset) -> Matrix:
    places, counts = (
        {word: place for place, word in enumerate(vocabulary)},
        sparse.csr_array(data.term_counts),
    )
    columns = np.array([places[word] for word in data.vocabulary or ()], int)[counts.indices]
    return sparse.csr_array((counts.data, columns, counts.indptr), (len(data), len(vocabulary)))


def _stacked(first: Matrix, second: Matrix) -> Matrix:
    if sparse.issparse(first) and sparse.issparse(second):
        return sparse.vstack([first, second], "csr")
    return np.concatenate([rows.toarray() if sparse.issparse(rows) else rows for rows in (first, second)])


def _tensor(array: np.ndarray) -> Tensor:
    return torch.from_numpy(np.require(array, array.dtype.newbyteorder("="), ["C", "W"]))
