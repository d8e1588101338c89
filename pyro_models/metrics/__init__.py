"""Scores for maps, clusterings and disentangled codes, on plain arrays."""

from pyro_models.metrics.clusters import doubt_capture, seed_agreement
from pyro_models.metrics.maps import knn_accuracy, procrustes_error, triplet_accuracy, trustworthiness

__all__ = [
    "doubt_capture",
    "knn_accuracy",
    "procrustes_error",
    "seed_agreement",
    "triplet_accuracy",
    "trustworthiness",
]
