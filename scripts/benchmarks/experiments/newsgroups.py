"""20 Newsgroups in six parent classes: maps, their kNN accuracy and cost, and clusters against labels."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import sparse

from benchmarks.experiments.findings import Findings, panels
from benchmarks.markdown import number, table
from benchmarks.methods.npdv_method import NPDVMethod
from benchmarks.methods.peers import OpenTSNE, PaCMAP
from benchmarks.methods.vsb_dvm_tuning import TunedVSBDVM
from benchmarks.quality.results import Result, ResultCache
from benchmarks.sets import LabelledSet
from pyro_models.data.corpora.loaders import load_20newsgroups
from pyro_models.reports.npdv.maps import plot_map

OURS = "NPDV (t-SNE)"
COLUMNS = {"knn10": "10-NN", "knn20": "20-NN", "knn30": "30-NN", "ari": "ARI", "ami": "AMI"}


def posts(limit: int | None, seed: int) -> LabelledSet:
    corpus = load_20newsgroups(limit, seed)
    return LabelledSet(corpus.name, sparse.csr_array(corpus.features).toarray(), np.asarray(corpus.labels))


def run(data: LabelledSet, cache: ResultCache, seed: int, trials: int, epochs: int) -> Findings:
    results = {
        OURS: cache.run(NPDVMethod(), data, seed),
        "VSB-DVM + t-SNE": cache.run(TunedVSBDVM(OpenTSNE(), trials, epochs), data, seed),
        "t-SNE": cache.run(OpenTSNE(), data, seed),
        "t-SNE (50 PCs, cosine)": cache.run(OpenTSNE(pcs=50, metric="cosine"), data, seed),
        "PaCMAP": cache.run(PaCMAP(), data, seed),
    }
    rows = [
        [
            name,
            *(number(result.scores.get(key, np.nan)) for key in COLUMNS),
            number(result.scores.get("clusters", np.nan), ".0f"),
            number(result.cpu_seconds, ".1f"),
        ]
        for name, result in results.items()
    ]
    note = (
        f"{len(data.X):,} posts, {data.X.shape[1]:,} features, seed {seed}. VSB-DVM's time includes its "
        f"tuning: {trials} trial(s) of {epochs} epochs, chosen by the latents' trustworthiness, without "
        "labels. The others run once, untuned."
    )
    counts = cross_table(np.asarray(results[OURS].output.labels), data.y)
    tables = [
        table("20 Newsgroups", ["Method", *COLUMNS.values(), "Clusters", "CPU seconds"], rows, note),
        table("NPDV's clusters against the labels", ["Cluster", *counts.columns], counts.itertuples()),
    ]
    return Findings(tables, {"maps.png": _maps_figure(results, data.y), "cross-table.png": _heat_map(counts)})


def cross_table(clusters: np.ndarray, labels: np.ndarray) -> pd.DataFrame:
    """Counts, with the clusters in the order of their majority label and then of size."""
    counts = pd.crosstab(clusters, labels)
    return counts.iloc[np.lexsort((-counts.to_numpy().sum(axis=1), counts.to_numpy().argmax(axis=1)))]


def _maps_figure(results: Mapping[str, Result], labels: np.ndarray) -> Figure:
    names, codes = np.unique(labels, return_inverse=True)
    titles = [f"{name}: 10-NN accuracy {result.scores['knn10']:.3f}" for name, result in results.items()]
    figure, axes = panels(titles, columns=3)
    for ax, result in zip(axes, results.values(), strict=True):
        plot_map(ax, np.asarray(result.output.embedding), codes, names=[str(name) for name in names])
    return figure


def _heat_map(counts: pd.DataFrame) -> Figure:
    figure, (ax,) = panels(["Share of each cluster's posts"], columns=1, inches=max(5, len(counts) / 5))
    image = ax.imshow(counts.div(counts.sum(axis=1), axis=0), cmap="Blues", vmin=0, vmax=1, aspect="auto")
    ax.set_xticks(range(counts.shape[1]), map(str, counts.columns))
    ax.set_yticks(range(len(counts)), [f"{name} ({size:,})" for name, size in counts.sum(axis=1).items()])
    ax.set(xlabel="Label", ylabel="Cluster (posts)")
    figure.colorbar(image)
    return figure
