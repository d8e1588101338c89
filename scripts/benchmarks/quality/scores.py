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
    scores: dict[str, float] = {}
    if output.embedding is not None:
        scores |= {f"knn{k}": maps.knn_accuracy(output.embedding, data.y, k) for k in NEIGHBOURS}
        scores["trustworthiness"] = maps.trustworthiness(data.X, output.embedding)
        scores["triplets"] = maps.triplet_accuracy(data.X, output.embedding)
    if output.labels is not None:
        scores["rand"] = float(rand_score(data.y, output.labels))
        scores["ari"] = float(adjusted_rand_score(data.y, output.labels))
        scores["ami"] = float(adjusted_mutual_info_score(data.y, output.labels))
        scores["clusters"] = len(np.unique(output.labels))
        if output.confidence is not None:
            scores["error_recall"] = clusters.error_recall(output.confidence, output.labels, data.y)
    return scores
