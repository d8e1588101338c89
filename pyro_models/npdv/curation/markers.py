"""The genes that are higher in each cluster than in the other cells.

They are sought among all genes of `X` or the layer. Raw counts are first brought to the median depth and
logged.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from pyro_models.data.dataset import Matrix

MARKERS = 20


def markers(
    values: Matrix, labels: NDArray[np.intp], genes: Sequence[str], symbols: Sequence[str] | None = None
) -> pd.DataFrame:
    """Up to 20 rows for each cluster, by Cohen's d against the other cells. A label of -1 is left out.

    There is no p-value, since the clusters were found in the same cells.
    """
    kept = np.flatnonzero(labels >= 0)
    members = sparse.csr_array(
        (np.ones(len(kept)), (labels[kept], kept)), shape=(labels.max() + 1, len(labels))
    )
    if sparse.issparse(values):
        cells, seen = sparse.csr_array(values, dtype=np.float64), members.sum(1)[:, None]
        totals = [(members @ part).toarray() for part in (cells, cells.power(2), cells > 0)]
    else:
        cells, seen = np.nan_to_num(np.asarray(values, np.float64)), members @ ~np.isnan(values)
        totals = [members @ part for part in (cells, cells**2, cells > 0)]
    inside = seen.clip(min=1), totals
    outside = (seen.sum(0) - seen).clip(min=1), [total.sum(0) - total for total in totals]
    (mean, square, share), (mean_rest, square_rest, share_rest) = (
        [total / count for total in sums] for count, sums in (inside, outside)
    )
    scatter = inside[0] * (square - mean**2) + outside[0] * (square_rest - mean_rest**2)
    spread = np.sqrt((scatter / (inside[0] + outside[0] - 2).clip(min=1)).clip(min=1e-12))
    effect = np.where((seen > 0) & (seen < seen.sum(0)), (mean - mean_rest) / spread, 0)
    best = np.argsort(-effect, axis=1, kind="stable")[:, :MARKERS]
    cluster, rank = np.nonzero(np.take_along_axis(effect, best, 1) > 1e-6)
    gene = best[cluster, rank]
    names = {"gene": genes} if symbols is None else {"gene": genes, "symbol": symbols}
    figures = {"effect_size": effect, "mean": mean, "mean_rest": mean_rest}
    figures |= {"share_expressing": share, "share_expressing_rest": share_rest}
    return pd.DataFrame(
        {"cluster": cluster}
        | {key: pd.Series(np.array(given, object)[gene], dtype=object) for key, given in names.items()}
        | {key: table[cluster, gene] for key, table in figures.items()}
    )
