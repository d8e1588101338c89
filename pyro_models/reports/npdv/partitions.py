"""What the page shows of the posterior over partitions: its tree, some draws, and how the clusters fare."""

from typing import Any

import numpy as np

from pyro_models.clustering import summaries
from pyro_models.errors import InputError
from pyro_models.npdv import NPDV
from pyro_models.npdv.posterior.pool import Leaves

DRAWS, DRAW_CELLS = 30, 2_000_000


def leaves_of(model: NPDV) -> Leaves | None:
    """None if the clustering fixes how the components are grouped."""
    try:
        return model.pool_.leaves()
    except InputError:
        return None


def tree_and_draws(model: NPDV, leaves: Leaves) -> dict[str, Any]:
    """`leaf` is each row's node of `NPDV.cluster_tree`, and `draws` are (S, N)."""
    tree, rows = model.cluster_tree(), len(model.labels_)
    return {
        "parents": tree["parent"].fillna(0).to_numpy(int),
        "splits": tree["split_probability"].to_numpy(),
        "leaf": len(tree) - 1 - leaves.leaf_of[model.fitted_.point_of],
        "draws": model.sample_partitions(int(np.clip(DRAW_CELLS // rows, 2, DRAWS))),
    }


def fates(model: NPDV, leaves: Leaves, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For the clusters `labels`: their `summaries.pair_probabilities`, and the chance that each stands.

    Each point counts in its likeliest component.
    """
    held, counted = np.zeros((labels.max() + 1, leaves.draws.shape[1])), model.fitted_.counted
    np.add.at(held, (labels[counted], leaves.leaf_of[model.fitted_.point_of[counted]]), 1)
    return summaries.pair_probabilities(leaves.draws, held), summaries.standing_probabilities(
        leaves.draws, held
    )
