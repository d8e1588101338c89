"""Brown's clusters, and a few picked out by topic, from the files that `fit_npdv.py` wrote."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.optimize import linear_sum_assignment

from benchmarks.experiments import sources
from benchmarks.experiments.findings import Findings, panels
from benchmarks.markdown import table
from pyro_models.errors import InputError
from pyro_models.reports.npdv.maps import plot_map

TOPICS = {
    "religion": ["church", "god", "christ", "christian", "faith", "religious"],
    "science": ["temperature", "cells", "chemical", "measured", "reaction", "radiation"],
    "social thought": ["social", "society", "political", "culture", "moral", "civilization"],
}
TYPICAL = ["typical_1", "typical_2", "typical_3"]


def run(folder: Path, topics: Mapping[str, Sequence[str]]) -> Findings:
    clusters = _read(folder / "clusters.csv", ["cluster", "size", "keywords", *TYPICAL]).set_index("cluster")
    clusters = clusters.fillna("")
    points = _read(folder / "points.csv", ["id", "x", "y", "cluster", "empty", "text"]).dropna()
    points = points[points["cluster"].isin(clusters.index) & (points["empty"] == 0)].astype({"cluster": int})
    picked = pick_clusters(points, topics)
    rows = [
        [topic, k, *clusters.loc[k, ["size", "keywords"]], "<br>".join(clusters.loc[k, TYPICAL])]
        for topic, k in picked.items()
    ]
    queries = "; ".join(f"{topic}: {', '.join(words)}" for topic, words in topics.items())
    note = f"Picked after the fit by these words. {queries}."
    tables = [
        _all_clusters(points, clusters),
        table("Clusters by topic", ["Topic", "Cluster", "Size", "Keywords", "Typical sentences"], rows, note),
    ]
    return Findings(tables, {"brown.png": _figure(points, clusters, picked)})


def _all_clusters(points: pd.DataFrame, clusters: pd.DataFrame) -> str:
    shares = sources.document_share(points["id"].astype(str).str.partition(":")[0], points["cluster"])
    names = sources.proper_names(points["text"])
    led = [words for words in clusters["keywords"] if words and sources.is_led_by_names(words, names)]
    note = (
        f"In {(shares > 0.5).sum()} of {len(clusters)} clusters, {sources.DOCUMENTS} documents supply over "
        f"half the sentences. Proper names lead the keywords of {len(led)}."
    )
    rows = [
        [k, size, f"{shares.get(k, 0):.0%}", words]
        for k, size, words in clusters[["size", "keywords"]].itertuples()
    ]
    return table("All clusters", ["Cluster", "Size", "From 3 documents", "Keywords"], rows, note)


def pick_clusters(points: pd.DataFrame, topics: Mapping[str, Sequence[str]]) -> dict[str, int]:
    """A different cluster for each topic: the best by precision times recall of the texts with its words."""
    patterns = {topic: rf"\b(?:{'|'.join(map(re.escape, words))})\b" for topic, words in topics.items()}
    mentions = pd.DataFrame({t: points["text"].str.contains(p, case=False) for t, p in patterns.items()})
    by_cluster = mentions.groupby(points["cluster"])
    merit = (by_cluster.mean() * by_cluster.sum() / mentions.sum().clip(lower=1)).T
    pairs = zip(*linear_sum_assignment(np.log(merit + 1e-30), maximize=True), strict=True)
    picked = {merit.index[i]: int(merit.columns[j]) for i, j in pairs if merit.iloc[i, j] > 0}
    if missing := [topic for topic in topics if topic not in picked]:
        raise InputError(f"no cluster of its own has the words for: {', '.join(missing)}")
    return picked


def _read(path: Path, columns: list[str]) -> pd.DataFrame:
    try:
        return pd.read_csv(path, usecols=columns, keep_default_na=False, na_values=[""])
    except (FileNotFoundError, ValueError):
        raise InputError(
            f"{path} is missing or lacks one of the columns {', '.join(columns)}; "
            f"run: python scripts/fit_npdv.py --corpus brown --out {path.parent}"
        ) from None


def _figure(points: pd.DataFrame, clusters: pd.DataFrame, picked: Mapping[str, int]) -> Figure:
    figure, (whole, chosen) = panels([f"All {len(clusters)} clusters", "Picked by topic"], 2, inches=8)
    xy = points[["x", "y"]].to_numpy()
    first_keywords = [" ".join(words.replace(",", " ").split()[:2]) for words in clusters["keywords"]]
    plot_map(whole, xy, clusters.index.get_indexer(points["cluster"]), names=first_keywords)
    topic = np.asarray(pd.Index(picked.values()).get_indexer(points["cluster"]))
    chosen.scatter(xy[topic < 0, 0], xy[topic < 0, 1], s=2, color="0.88", linewidths=0, zorder=0)
    plot_map(chosen, xy[topic >= 0], topic[topic >= 0], names=list(picked))
    return figure
