"""The scores in a fit's metrics.json."""

import math
from dataclasses import asdict
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score, normalized_mutual_info_score

from pyro_models.data.dataset import Dataset
from pyro_models.metrics import maps
from pyro_models.npdv import NPDV
from pyro_models.reports.npdv.tables import empty_rows

NEIGHBOURS = 10


def fit_scores(data: Dataset, model: NPDV) -> dict[str, Any]:
    """Empty rows are left out of every score, and unlabelled rows out of those against the labels."""
    usable = ~empty_rows(data)
    scores: dict[str, Any] = {
        "n_points": len(data),
        "n_empty": int((~usable).sum()),
        "n_clusters": model.n_clusters_,
        "latent_dim": len(model.relevance_),
        "active_dims": model.n_active_dims_,
        "elbo": None if model.pool_.edits.kept else model.history_.get("elbo", [None])[-1],
    }
    if chains := model.chain_agreement_:
        r_hat = {name: value if math.isfinite(value) else None for name, value in chains.r_hat.items()}
        scores["chains"] = asdict(chains) | {"r_hat": r_hat, "agree": chains.agree}  # JSON has no infinity.
    complete = usable if sparse.issparse(data.features) else usable & ~np.isnan(data.features).any(1)
    if len(np.unique(model.fitted_.point_of[complete])) > 2 * NEIGHBOURS:
        features, embedding = data.features[complete], model.embedding_[complete]
        scores["trustworthiness"] = maps.trustworthiness(features, embedding, NEIGHBOURS, max_queries=500)
        scores["triplet_accuracy"] = maps.triplet_accuracy(features, embedding)
    if data.known_labels is not None:  # The fit was told these.
        usable = usable & (data.known_labels == "")
    if data.labels is not None and (labelled := usable & (data.labels != "")).sum() > NEIGHBOURS:
        labels, clusters = data.labels[labelled], model.labels_[labelled]
        scores["knn_accuracy"] = maps.knn_accuracy(model.embedding_[labelled], labels, NEIGHBOURS)
        scores["ari"] = adjusted_rand_score(labels, clusters)
        scores["ami"] = adjusted_mutual_info_score(labels, clusters)
        scores["nmi"] = normalized_mutual_info_score(labels, clusters)
    return scores
