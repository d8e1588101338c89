"""Every answer about a fit's points and clusters. The page and `npdv inspect` both read these."""

from typing import Any

import numpy as np
from scipy.special import entr

from pyro_models.data.dataset import Dataset
from pyro_models.errors import InputError
from pyro_models.npdv import NPDV
from pyro_models.npdv.posterior.clusters import confusion
from pyro_models.reports.npdv import tables
from pyro_models.reports.npdv.contents import contents
from pyro_models.reports.npdv.maps import densest_point

RESOLUTIONS = (1 / 2, 2, 1 / 4, 4, 1 / 8, 8)
LIKELIEST, NEIGHBOURS, MEMBERS, RIVALS = 3, 6, 5, 3
SMALLEST_PROBABILITY, SMALLEST_CONFUSION = 1e-5, 1e-4
RANKED_FROM = 0.5
"""However sure the fit, the less certain half of the points keep their entropies, to be ranked by."""
MAX_SPREAD_POINTS = 20_000
"""`map_uncertainty` places every point many times over, so larger fits go without."""


def findings(data: Dataset, model: NPDV) -> dict[str, Any]:
    """`levels` runs from the coarsest clusters to the finest, and `fitted_level` is the fit's own."""
    points, candidates = model.model_.graph.neighbours.shape
    empty, steps = tables.empty_rows(data), resolutions(model)
    shifts = tables.cluster_shifts(data, model.labels_)
    return {
        "name": data.name,
        "ids": tables.row_ids(data),
        "labels": None if data.labels is None else _labels(data.labels),
        "empty": empty.astype(np.uint8),
        "embedding": model.embedding_,
        "outlier": np.where(empty, np.nan, model.outlier_scores()),
        "spread": model.map_uncertainty() if points <= MAX_SPREAD_POINTS else None,
        "neighbours": model.neighbours(min(NEIGHBOURS, candidates)),
        "levels": [_level(data, model, resolution) for resolution in steps],
        "fitted_level": steps.index(1),
        **contents(data, shifts),
    }


def resolutions(model: NPDV) -> list[float]:
    """Those that each give another number of clusters. Only 1 if the clustering has no resolution."""
    found = {model.n_clusters_: 1.0}
    try:
        for resolution in RESOLUTIONS if model.fitted_.has_mixture else ():
            found.setdefault(model.fitted_.membership(resolution).shape[1], resolution)
    except InputError:
        return [1.0]
    return sorted(found.values())


def _level(data: Dataset, model: NPDV, resolution: float) -> dict[str, Any]:
    probabilities = model.probabilities_at(resolution)
    labels, entropy = probabilities.argmax(1), entr(probabilities).sum(1)
    likeliest = np.argsort(-probabilities, axis=1, kind="stable")[:, :LIKELIEST]
    chances = _rounded(np.take_along_axis(probabilities, likeliest, 1), SMALLEST_PROBABILITY)
    table = model.summary(resolution).drop(columns=["confused_with", "confusion"]).reset_index()
    keywords, shifts = tables.keywords(data, labels), tables.cluster_shifts(data, labels)
    typical = tables.typical_members(data, model, MEMBERS, labels)
    usable, overlap = tables.distinct_rows(data, model), confusion(probabilities)
    clusters, empty = table.to_dict("records"), tables.empty_rows(data)
    for k, cluster in enumerate(clusters):
        members = np.flatnonzero((labels == k) & usable)
        rivals = [j for j in np.argsort(-overlap[k]) if j != k and overlap[k, j] >= SMALLEST_CONFUSION]
        cluster |= {
            "empty": int(empty[labels == k].sum()),
            "name": tables.short_name(keywords[k]),
            "keywords": keywords[k],
            "features": [] if shifts is None else tables.standing_out(shifts[k], data),
            "typical": typical[k].tolist(),
            "borderline": members[np.argsort(-entropy[members], kind="stable")[:MEMBERS]].tolist(),
            "confused_with": [{"cluster": int(j), "probability": overlap[k, j]} for j in rivals[:RIVALS]],
            "anchor": densest_point(model.embedding_[members if len(members) else labels == k]).tolist(),
        }
    return {
        "resolution": resolution,
        "clusters": clusters,
        "likeliest": np.where(chances > 0, likeliest, 0),
        "probabilities": chances,
        "entropy": _rounded(entropy, np.quantile(entropy, RANKED_FROM).clip(max=SMALLEST_PROBABILITY)),
    }


def _rounded(values: np.ndarray, smallest: float) -> np.ndarray:
    """Digits that nobody reads would take a third of the page. Five stay."""
    mantissa, exponent = np.frexp(np.where(values < smallest, 0, values))
    return np.asarray(np.ldexp((mantissa * 2**16).round() / 2**16, exponent))


def _labels(labels: np.ndarray) -> dict[str, Any]:
    """Class 2 comes before class 10."""
    names, codes = np.unique(labels, return_inverse=True)
    order = sorted(range(len(names)), key=lambda k: names[k].zfill(20) if names[k].isdecimal() else names[k])
    return {"names": names[order].tolist(), "codes": np.argsort(order)[codes]}
