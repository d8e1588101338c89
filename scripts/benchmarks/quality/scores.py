"""Every score of one method's output on one set."""

import numpy as np
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score, rand_score

from benchmarks.methods.base import Output
from benchmarks.sets import LabelledSet
from benchmarks.source_checksum import source_checksum
from pyro_models.metrics import clusters, maps

CHECKSUM = source_checksum([__file__, maps.__file__, clusters.__file__])
NEIGHBOURS = (10, 20, 30)


def score(output: Output, data: LabelledSet) -> dict[str, float]:
    """Rows labelled as noise are left out, except that `clusters` counts every cluster found."""
    scores: dict[str, float] = {}
    rows = data.scored
    y = data.y[rows]
    if output.embedding is not None:
        X, embedding = data.X[rows], output.embedding[rows]
        scores |= {f"knn{k}": maps.knn_accuracy(embedding, y, k) for k in NEIGHBOURS}
        scores["trustworthiness"] = maps.trustworthiness(X, embedding)
        scores["triplets"] = maps.triplet_accuracy(X, embedding)
    if output.labels is not None:
        labels = output.labels[rows]
        scores["rand"] = float(rand_score(y, labels))
        scores["ari"] = float(adjusted_rand_score(y, labels))
        scores["ami"] = float(adjusted_mutual_info_score(y, labels))
        scores["clusters"] = len(np.unique(output.labels))
        if output.confidence is not None:
            scores["error_recall"] = clusters.error_recall(output.confidence[rows], labels, y)
    return scores
