"""A fit's results for each point and cluster, as plain data for the page and for `npdv inspect`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import entr

from pyro_models.data.dataset import Dataset
from pyro_models.errors import InputError
from pyro_models.npdv import NPDV
from pyro_models.npdv.posterior.clusters import confusion
from pyro_models.npdv.posterior.pool import Leaves
from pyro_models.reports.npdv import partitions, tables
from pyro_models.reports.npdv.contents import contents
from pyro_models.reports.npdv.diagnostics import fit_warnings
from pyro_models.reports.npdv.maps import densest_point
from pyro_models.reports.packing import pack

RESOLUTIONS = (1 / 2, 2, 1 / 4, 4, 1 / 8, 8)
LIKELIEST, NEIGHBOURS, MEMBERS, CONFUSED_WITH = 3, 6, 5, 3
SMALLEST_PROBABILITY, SMALLEST_CONFUSION = 1e-5, 1e-4
RANKED_FROM = 0.5
"""Entropies above this quantile are never rounded to zero, so that the points can be ranked."""
MAX_LEVEL_CELLS = 2**26
"""Rows times clusters, beyond which another resolution is left out."""
MAX_UNCERTAINTY_POINTS = 20_000
"""`map_uncertainty` places every point many times over, so larger fits go without."""


def findings(data: Dataset, model: NPDV) -> dict[str, Any]:
    """`levels` runs from the coarsest clusters to the finest, and `fitted_level` is the fit's own."""
    points, candidates = model.model_.graph.neighbours.shape
    empty, steps = tables.empty_rows(data), resolutions(model)
    shifts, chains = tables.cluster_shifts(data, model.labels_), model.chain_agreement_
    leaves = partitions.leaves_of(model)
    return {
        "name": data.name,
        "ids": tables.row_ids(data),
        "labels": None if data.labels is None else coded_labels(data.labels),
        "empty": empty.astype(np.uint8),
        "embedding": model.embedding_,
        "outlier": np.where(empty, np.nan, model.outlier_scores()),
        "spread": model.map_uncertainty() if points <= MAX_UNCERTAINTY_POINTS else None,
        "neighbours": model.neighbours(min(NEIGHBOURS, candidates)),
        "levels": [_level(data, model, resolution, leaves) for resolution in steps],
        "fitted_level": steps.index(1),
        "warnings": fit_warnings(model) + ([chains.warning] if chains and not chains.agree else []),
        "tree": leaves and partitions.tree_and_draws(model, leaves),
        **contents(data, shifts),
    }


def write_findings(path: Path, found: Mapping[str, Any]) -> None:
    """Save `findings` for `npdv inspect`, less the pictures, word counts and draws, which are the page's.

    The file is one gzipped JSON object, cut to the same limits as the page. An array is {"dtype", "shape",
    "base64"}, of little-endian bytes in C order. What the data lacks is null. For N rows, the keys are

        kind, format           "NPDV" and 1. A later format is refused, with a request to upgrade.
        name, warnings         The data's name, and the fit's warnings.
        ids, texts, empty      The rows. `texts_cut_at` is the length at which the texts were cut.
        labels                 `names`, and (N,) `codes`.
        others                 The `name` and `cells` of each of the input's other columns.
        features               `names`; (N, columns) `values` in the file's units; `categories`, the column
                               that each is a value of, or ""; and `of`, the number of columns in all.
        embedding, neighbours  (N, 2 or 3) positions, and (N, up to 6) row numbers.
        outlier, spread        (N,) outlier scores and map uncertainties.
        levels                 For each `resolution`, coarsest first: `clusters`, their `similarity`, each
                               row's three `likeliest` clusters, their `probabilities`, and its `entropy`.
        fitted_level           The index in `levels` of the fit's own clusters.
    """
    path.write_bytes(
        pack("NPDV", {key: found[key] for key in found if key not in ("pixels", "terms", "tree")})
    )


def resolutions(model: NPDV) -> list[float]:
    """Resolutions with distinct numbers of clusters. Only 1 if the clustering has no resolution."""
    found = {model.n_clusters_: 1.0}
    try:
        for resolution in RESOLUTIONS if model.fitted_.has_mixture else ():
            count = model.pool_.named_partitions(resolution).n_clusters
            if count * len(model.labels_) <= MAX_LEVEL_CELLS:
                found.setdefault(count, resolution)
    except InputError:
        return [1.0]
    return sorted(found.values())


def _level(data: Dataset, model: NPDV, resolution: float, leaves: Leaves | None) -> dict[str, Any]:
    probabilities = model.probabilities_at(resolution)
    labels, entropy = probabilities.argmax(1), entr(probabilities).sum(1)
    likeliest = np.argsort(-probabilities, axis=1, kind="stable")[:, :LIKELIEST]
    highest = _rounded(np.take_along_axis(probabilities, likeliest, 1), SMALLEST_PROBABILITY)
    table = model.summary(resolution).drop(columns=["confused_with", "confusion"]).reset_index()
    keywords, shifts = tables.keywords(data, labels), tables.cluster_shifts(data, labels)
    typical = tables.typical_members(data, model, MEMBERS, labels)
    usable, overlap = tables.distinct_rows(data, model), confusion(probabilities[model.fitted_.counted])
    clusters, counted_empty = table.to_dict("records"), tables.empty_rows(data) & model.fitted_.counted
    similarity, stands = partitions.fates(model, leaves, labels) if leaves else (None, None)
    for k, cluster in enumerate(clusters):
        members = np.flatnonzero((labels == k) & usable)
        confused = [j for j in np.argsort(-overlap[k]) if j != k and overlap[k, j] >= SMALLEST_CONFUSION]
        cluster |= {
            "empty": int(counted_empty[labels == k].sum()),
            "given_name": (given := tables.name_texts([cluster.get("name")])[0]),
            "name": given or tables.short_name(keywords[k]),
            "short_name": tables.short_name(keywords[k]),
            "stands": None if stands is None else stands[k],
            "keywords": keywords[k],
            "features": [] if shifts is None else tables.distinctive_features(shifts[k], data),
            "typical": typical[k].tolist(),
            "borderline": members[np.argsort(-entropy[members], kind="stable")[:MEMBERS]].tolist(),
            "confused_with": [
                {"cluster": int(j), "probability": overlap[k, j]} for j in confused[:CONFUSED_WITH]
            ],
            "anchor": densest_point(model.embedding_[members if len(members) else labels == k]).tolist(),
        }
    return {
        "resolution": resolution,
        "clusters": clusters,
        "similarity": similarity,
        "likeliest": np.where(highest > 0, likeliest, 0),
        "probabilities": highest,
        "entropy": _rounded(entropy, np.quantile(entropy, RANKED_FROM).clip(max=SMALLEST_PROBABILITY)),
    }


def _rounded(values: np.ndarray, smallest: float) -> np.ndarray:
    """Keep five significant digits, which makes the compressed page a third smaller."""
    mantissa, exponent = np.frexp(np.where(values < smallest, 0, values))
    return np.asarray(np.ldexp((mantissa * 2**16).round() / 2**16, exponent))


def coded_labels(labels: np.ndarray) -> dict[str, Any]:
    """Class names in natural order (2 before 10), and each row's index among them."""
    names, codes = np.unique(labels, return_inverse=True)
    order = sorted(range(len(names)), key=lambda k: names[k].zfill(20) if names[k].isdecimal() else names[k])
    return {"names": names[order].tolist(), "codes": np.argsort(order)[codes]}
