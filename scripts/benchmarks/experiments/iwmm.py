"""NN-iWMM and iWMM on warped shapes and small tables, beside the published Rand indices."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score, rand_score

from benchmarks import generated, heldout
from benchmarks.experiments.findings import Findings, panels
from benchmarks.markdown import MISSING, number, table
from benchmarks.methods.peers import DPMixture
from benchmarks.sets import LabelledSet
from pyro_models.npdv import NPDV, presets
from pyro_models.reports.npdv.maps import plot_map

METHODS: dict[str, Callable[[np.ndarray, int], Any]] = {
    "NN-iWMM": lambda X, seed: presets.nn_iwmm(latent_dim=X.shape[1], random_state=seed).fit(X),
    "iWMM": lambda X, seed: presets.iwmm(latent_dim=X.shape[1], random_state=seed).fit(X),
    "NPDV": lambda X, seed: NPDV(random_state=seed).fit(X),
    "Infinite GMM": lambda X, seed: DPMixture(truncation=10).fit(X, seed),
}
LATENTS = "iWMM's latents"
# Quoted from Iwata, Duvenaud and Ghahramani (2013): unadjusted Rand indices, with as many latents as columns.
QUOTED = {
    "two-curves": {"iWMM": 0.86, "Infinite GMM": 0.52},
    "three-semicircles": {"iWMM": 0.99, "Infinite GMM": 0.79},
    "two-circles": {"iWMM": 0.89, "Infinite GMM": 0.83},
    "pinwheel": {"iWMM": 0.94, "Infinite GMM": 0.81},
    "iris": {"iWMM": 0.77, "Infinite GMM": 0.78},
    "wine": {"iWMM": 0.77, "Infinite GMM": 0.72},
}
AUTHORS_SETS = {
    "iwmm-spiral2": "two-curves",
    "iwmm-halfcircles2": "three-semicircles",
    "iwmm-circles": "two-circles",
    "iwmm-pinwheel": "pinwheel",
}
"""The paper's own points, by the names of their files."""
SHAPES = (generated.two_curves, generated.three_semicircles, generated.two_circles, generated.pinwheel)


def all_sets() -> list[LabelledSet]:
    return [*(shape() for shape in SHAPES), heldout.iris(), heldout.wine()]


def run(sets: Sequence[LabelledSet], seeds: Sequence[int]) -> Findings:
    rows, first_seed, latents = [], {}, {}
    for data in sets:
        for method, fit in METHODS.items():
            fits = [fit(data.X, seed) for seed in seeds]
            runs = [np.asarray(f.labels_ if isinstance(f, NPDV) else f.labels) for f in fits]
            scores = [(rand_score(data.y, z), adjusted_rand_score(data.y, z), len(set(z))) for z in runs]
            rand, ari, clusters = np.mean(scores, axis=0)
            quoted = QUOTED[AUTHORS_SETS.get(data.name, data.name)].get(method, MISSING)
            rows.append([data.name, method, number(rand), quoted, number(ari), number(clusters, ".1f")])
            first_seed[data.name, method] = runs[0]
            if method == "iWMM":
                first_seed[data.name, LATENTS], latents[data.name] = runs[0], fits[0].latent_mean_
    note = (
        f"Means over seeds {', '.join(map(str, seeds))}. The quoted figures are from Iwata, Duvenaud and "
        "Ghahramani (2013). The sets iwmm-* are that paper's points; other shapes are generated. Wine is "
        "standardised, and the infinite GMM is scikit-learn's DP mixture, truncated at 10 components."
    )
    header = ["Set", "Method", "Rand index", "Rand index, quoted", "Adjusted Rand index", "Clusters"]
    figures = {
        "iwmm.png": _figure(sets, ["labels", *METHODS], first_seed, latents),
        "iwmm-latents.png": _figure(sets, ["iWMM", LATENTS], first_seed, latents),
    }
    return Findings([table("Warped mixtures", header, rows, note)], figures)


def _figure(
    sets: Sequence[LabelledSet],
    rows: Sequence[str],
    clusters: dict[tuple[str, str], np.ndarray],
    latents: dict[str, np.ndarray],
) -> Figure:
    """A column per set, from the first seed. More than two dimensions are shown by PCA."""
    cells = [(data, row) for row in rows for data in sets]
    figure, axes = panels([f"{data.name}: {row}" for data, row in cells], columns=len(sets), inches=3.2)
    for ax, (data, row) in zip(axes, cells, strict=True):
        points = latents[data.name] if row == LATENTS else data.X
        plane = points if points.shape[1] == 2 else PCA(2).fit_transform(points)
        plot_map(ax, plane, np.unique(clusters.get((data.name, row), data.y), return_inverse=True)[1])
    return figure
