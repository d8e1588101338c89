"""Undoing a reader's standardisation for likelihoods that need the raw counts."""

import sys
from dataclasses import replace

import numpy as np

from pyro_models.data.dataset import Dataset
from pyro_models.data.features.table_features import TableFeaturizer
from pyro_models.likelihoods import SparseGP


def in_own_units(data: Dataset, likelihood: SparseGP | None) -> Dataset:
    """Undo the scaling if the likelihood observes the user's own values, also for files applied later."""
    scaling = data.featurizer
    if likelihood is None or likelihood.observes_features:
        return data
    if not isinstance(scaling, TableFeaturizer) or not scaling.standardises:
        return data
    print("The likelihood observes the values themselves, so the scaling was undone.", file=sys.stderr)
    spread = data.features * scaling.scale
    values = spread + scaling.offset
    rounding = 4 * np.finfo(data.features.dtype).eps * (np.abs(spread) + np.abs(scaling.offset))
    values = np.where(np.abs(values - values.round()) <= rounding, values.round() + 0.0, values)
    unscaled = replace(scaling, offset=np.zeros_like(scaling.offset), scale=np.ones_like(scaling.scale))
    return replace(data, features=values, featurizer=unscaled)
