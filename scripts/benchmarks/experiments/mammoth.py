"""Recovering a mammoth's shape after a random network has lifted it to 100 dimensions."""

import time

import numpy as np
from matplotlib.figure import Figure
from scipy.spatial import procrustes

import pyro_models
from benchmarks.experiments.findings import Findings, panels
from benchmarks.generated import lift
from benchmarks.markdown import number, table
from benchmarks.methods.base import Method
from benchmarks.methods.peers import LinearMap, OpenTSNE, PaCMAP, TriMap
from benchmarks.quality.results import ResultCache
from benchmarks.sets import LabelledSet
from pyro_models.metrics.maps import procrustes_error, triplet_accuracy, trustworthiness
from pyro_models.reports.npdv.maps import plot_map
from pyro_models.visualization import MatrixFactorization

PEERS: dict[str, Method] = {
    "t-SNE": OpenTSNE(n_components=3),
    "TriMap": TriMap(n_components=3),
    "PaCMAP": PaCMAP(n_components=3),
    "PCA": LinearMap(n_components=3),
}


def run(body: np.ndarray, cache: ResultCache, seed: int) -> Findings:
    """`body` is the (N, 3) shape. The methods see only its lifted form."""
    lifted = LabelledSet("lifted-mammoth", lift(body, seed=seed), np.zeros(len(body), dtype=int))
    model = pyro_models.NPDV(n_components=3, visualization=MatrixFactorization(), random_state=seed)
    start = time.process_time()
    model.fit(lifted.X)
    maps, seconds = {"NPDV (MF)": model.embedding_}, {"NPDV (MF)": time.process_time() - start}
    for name, peer in PEERS.items():
        result = cache.run(peer, lifted, seed)
        maps[name], seconds[name] = np.asarray(result.output.embedding), result.cpu_seconds

    measures = (procrustes_error, trustworthiness, triplet_accuracy)
    rows = [
        [name, *(number(measure(body, points)) for measure in measures), number(seconds[name], ".1f")]
        for name, points in maps.items()
    ]
    note = (
        f"{len(body):,} points, seed {seed}; the {lifted.X.shape[1]} dimensions are generated. Each 3-D map "
        f"is scored against the original shape. NPDV found {len(np.unique(model.labels_))} clusters, and ARD "
        f"kept {model.n_active_dims_} of {len(model.relevance_)} latent dimensions."
    )
    header = ["Method", "Procrustes error", "Trustworthiness", "Random-triplet accuracy", "CPU seconds"]
    figures = {
        "mammoth.png": _shapes_figure(body, maps, model.labels_),
        "relevance.png": _relevance_figure(model.relevance_, model.n_active_dims_),
    }
    return Findings([table("The lifted mammoth", header, rows, note)], figures)


def _shapes_figure(body: np.ndarray, maps: dict[str, np.ndarray], clusters: np.ndarray) -> Figure:
    """Side views, each map turned to fit the original as well as it can, and coloured by NPDV's clusters."""
    shapes = {"Original, with NPDV's clusters": body, **maps}
    figure, axes = panels(list(shapes), columns=3)
    for ax, points in zip(axes, shapes.values(), strict=True):
        plot_map(ax, procrustes(body, points)[1][:, :2], clusters)
        ax.set_aspect("equal", adjustable="datalim")
    return figure


def _relevance_figure(relevance: np.ndarray, kept: int) -> Figure:
    figure, (ax,) = panels([f"ARD kept {kept} of {len(relevance)} dimensions"], columns=1)
    ranks = np.arange(1, len(relevance) + 1)
    ax.bar(ranks, np.sort(relevance)[::-1], color=["tab:blue" if rank <= kept else "0.7" for rank in ranks])
    ax.set(xlabel="Latent dimension, by rank", ylabel="Relevance")
    return figure
