"""What a fit says of the groups and the known classes that it was given."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pyro_models.errors import InputError
from pyro_models.npdv.posterior.pool import Pool, PooledPartitions

MAX_DRAWS = 100_000
MAX_CELLS = 2**25
"""Draws times groups times clusters, at one time."""


def cluster_names(pool: Pool, labels: NDArray[np.intp]) -> NDArray[np.object_]:
    """The name of each cluster of the rows, or None: its known label, unless it has been renamed.

    A coarser resolution can join classes, and such a cluster is called "a + b".
    """
    fitted = pool.chains[pool.lead]
    names: NDArray[np.object_] = np.full(labels.max() + 1, None)
    if known := fitted.side.known_labels:
        pairs = np.unique(np.stack([labels, known.codes])[:, known.codes >= 0], axis=1)
        for cluster in np.unique(pairs[0]):
            held = [known.names[code] for code in pairs[1, pairs[0] == cluster]]
            names[cluster] = held[0] if len(held) == 1 else " + ".join(map(str, held))
    return pool.edits.names(labels[fitted.first_rows], names)


def group_table(
    pool: Pool,
    named: PooledPartitions,
    n_draws: int,
    level: float,
    rng: np.random.Generator,
    *,
    vary_clusters: bool,
) -> pd.DataFrame:
    """The table of `NPDV.group_weights`."""
    fitted = pool.chains[pool.lead]
    if (groups := fitted.side.groups) is None:
        raise InputError("the model has no groups; fit it with groups=..., or --group-column")
    labels = named.probabilities().argmax(1)[fitted.point_of]
    count, clusters = len(groups.names), labels.max() + 1
    step, blocks = max(1, MAX_CELLS // (n_draws * clusters)), []
    for first in range(0, count, step):
        some = slice(first, min(first + step, count))
        weights = named.sample_group_weights(some, n_draws, rng, vary_clusters=vary_clusters)
        blocks.append([weights.mean(0), *np.quantile(weights, [(1 - level) / 2, (1 + level) / 2], axis=0)])
    mean, low, high = np.concatenate(blocks, 1).reshape(3, -1)
    cells = (groups.codes * clusters + labels)[groups.codes >= 0]
    table = pd.DataFrame(
        {
            "group": pd.Series(groups.names).repeat(clusters).to_numpy(),
            "cluster": np.tile(np.arange(clusters), count),
            "size": np.bincount(cells, minlength=count * clusters),
            "weight": mean,
            "weight_low": low,
            "weight_high": high,
        }
    )
    if pd.notna(names := cluster_names(pool, labels)).any():
        table.insert(2, "name", pd.Series(np.tile(names, count), dtype=object))
    return table
