"""The tools that NPDV is measured against. A setting not named here is the library's default."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any, ClassVar

import numpy as np
from sklearn.cluster import HDBSCAN
from sklearn.decomposition import PCA
from sklearn.mixture import BayesianGaussianMixture
from sklearn.neighbors import NearestNeighbors, kneighbors_graph

from benchmarks.methods.base import Method, OnMap, Output, versions


@dataclass(frozen=True)
class Peer:
    """A library's method, on the data or on its first `pcs` principal components."""

    pcs: int | None = None
    metric: str = "euclidean"
    packages: ClassVar[tuple[str, ...]] = ()

    def recipe(self, X: np.ndarray) -> str:
        settings = {**vars(self), "pcs": self._kept_pcs(X)}
        return f"{type(self).__name__} {settings}; {versions('scikit-learn', *self.packages)}"

    def warm_up(self, X: np.ndarray) -> None:
        _warm_up(self.run)

    def fit(self, X: np.ndarray, seed: int) -> Output:
        pcs = self._kept_pcs(X)
        return self.run(PCA(pcs, random_state=seed).fit_transform(X) if pcs else X.copy(), seed)

    def run(self, X: np.ndarray, seed: int) -> Output:
        raise NotImplementedError

    def _kept_pcs(self, X: np.ndarray) -> int | None:
        # With nothing to drop, PCA only shifts and rotates, which leaves Euclidean distances as they are.
        if self.pcs is None or (X.shape[1] <= self.pcs and self.metric == "euclidean"):
            return None
        return min(self.pcs, *X.shape)


@cache
def _warm_up(run: Callable[..., Output], **options: bool) -> None:
    with warnings.catch_warnings(action="ignore"):
        run(np.random.default_rng(0).standard_normal((120, 8), dtype=np.float32), 0, **options)


@dataclass(frozen=True)
class MapPeer(Peer):
    n_components: int = 2


class OpenTSNE(MapPeer):
    packages = ("openTSNE",)

    def run(self, X: np.ndarray, seed: int) -> Output:
        from openTSNE import TSNE

        # The FFT approximation, which is the default from 10,000 points, stops at two dimensions.
        method = "auto" if self.n_components <= 2 else "bh"
        tsne = TSNE(self.n_components, metric=self.metric, negative_gradient_method=method, random_state=seed)
        return Output(embedding=np.array(tsne.fit(X)))


class Umap(MapPeer):
    packages = ("umap-learn", "pynndescent")

    def run(self, X: np.ndarray, seed: int, **options: Any) -> Output:
        from umap import UMAP

        umap = UMAP(
            n_components=self.n_components, metric=self.metric, random_state=seed, n_jobs=1, **options
        )
        return Output(embedding=umap.fit_transform(X))

    def warm_up(self, X: np.ndarray) -> None:
        # From 4,096 points UMAP finds neighbours with other code, which takes minutes to compile.
        _warm_up(self.run, force_approximation_algorithm=len(X) >= 4096)


class PaCMAP(MapPeer):
    packages = ("pacmap",)

    def run(self, X: np.ndarray, seed: int) -> Output:
        import pacmap

        model = pacmap.PaCMAP(self.n_components, distance=self.metric, random_state=seed)
        return Output(embedding=model.fit_transform(X))


class TriMap(MapPeer):
    packages = ("trimap",)

    def run(self, X: np.ndarray, seed: int) -> Output:
        from trimap import TRIMAP

        _numba_seeder()(seed)
        return Output(embedding=TRIMAP(self.n_components, distance=self.metric).fit_transform(X))


@cache
def _numba_seeder() -> Any:
    """TriMap takes no seed: it draws from numba's generator, which only compiled code can seed."""
    import numba

    return numba.njit(lambda seed: np.random.seed(seed))  # noqa: NPY002


class LinearMap(MapPeer):
    def run(self, X: np.ndarray, seed: int) -> Output:
        return Output(embedding=PCA(self.n_components, random_state=seed).fit_transform(X))


@dataclass(frozen=True)
class Leiden(Peer):
    """Modularity on the unweighted neighbour graph, iterated until nothing moves."""

    neighbours: int = 15
    packages = ("leidenalg", "igraph")

    def run(self, X: np.ndarray, seed: int) -> Output:
        import igraph
        import leidenalg

        edges = np.column_stack(kneighbors_graph(X, self.neighbours, metric=self.metric).nonzero())
        graph = igraph.Graph(len(X), edges.tolist()).simplify()
        found = leidenalg.find_partition(
            graph, leidenalg.ModularityVertexPartition, n_iterations=-1, seed=seed
        )
        return Output(labels=np.array(found.membership))


@dataclass(frozen=True)
class Hdbscan(Peer):
    """Clusters hold at least `min_share` of the points, and at least `min_size`.

    Noise counts as one cluster, unless `assign_noise` gives each noise point its nearest cluster.
    """

    min_share: float = 0.01
    min_size: int = 5
    assign_noise: bool = False

    def run(self, X: np.ndarray, seed: int) -> Output:
        size = max(self.min_size, round(self.min_share * len(X)))
        model = HDBSCAN(min_cluster_size=size, metric=self.metric, copy=True).fit(X)
        labels = without_noise(model.labels_, X, self.metric) if self.assign_noise else model.labels_
        return Output(labels=labels, confidence=model.probabilities_)


@dataclass(frozen=True)
class Evoc(Peer):
    """EVoC at its defaults. It always uses cosine distances; `metric` finds a noise point's cluster."""

    metric: str = "cosine"
    packages = ("evoc",)

    def run(self, X: np.ndarray, seed: int) -> Output:
        from evoc import EVoC

        # EVoC starts from four principal components. Columns of zeros change no distance.
        model = EVoC(random_state=seed).fit(np.pad(X, ((0, 0), (0, max(0, 4 - X.shape[1])))))
        labels = without_noise(model.labels_, X, self.metric)
        return Output(labels=labels, confidence=model.membership_strengths_)


@dataclass(frozen=True)
class BERTopicRecipe(Umap):
    """BERTopic's clustering step: UMAP to five dimensions, then HDBSCAN. It gives no map."""

    metric: str = "cosine"
    n_components: int = 5
    neighbours: int = 15
    min_dist: float = 0.0
    clusterer: Hdbscan = field(default_factory=lambda: Hdbscan(min_share=0, min_size=10, assign_noise=True))

    def run(self, X: np.ndarray, seed: int, **options: Any) -> Output:
        reduced = super().run(X, seed, n_neighbors=self.neighbours, min_dist=self.min_dist, **options)
        return self.clusterer.run(np.asarray(reduced.embedding), seed)


def without_noise(labels: np.ndarray, X: np.ndarray, metric: str) -> np.ndarray:
    """Give each point labelled -1 the cluster of its nearest clustered point. All noise is one cluster."""
    noise, assigned = labels < 0, labels.clip(min=0)
    if noise.any() and not noise.all():
        nearest = NearestNeighbors(n_neighbors=1, metric=metric).fit(X[~noise]).kneighbors(X[noise])[1]
        assigned[noise] = labels[~noise][nearest[:, 0]]
    return assigned


@dataclass(frozen=True)
class DPMixture(Peer):
    """scikit-learn's variational Dirichlet-process mixture, with full covariances."""

    truncation: int = 40
    max_iter: int = 500

    def run(self, X: np.ndarray, seed: int) -> Output:
        model = BayesianGaussianMixture(
            n_components=self.truncation, max_iter=self.max_iter, random_state=seed
        )
        points = X.astype(np.float64)  # Small components' covariances are singular in float32.
        probabilities = model.fit(points).predict_proba(points)
        return Output(labels=probabilities.argmax(axis=1), confidence=probabilities.max(axis=1))


PEERS: dict[str, Method | OnMap] = {
    "opentsne": OpenTSNE(),
    "opentsne-pca-cosine": OpenTSNE(pcs=50, metric="cosine"),
    "umap": Umap(),
    "umap-pca": Umap(pcs=50),
    "umap-pca-cosine": Umap(pcs=50, metric="cosine"),
    "pacmap": PaCMAP(),
    "trimap": TriMap(),
    "leiden": Leiden(pcs=50, metric="cosine"),
    "umap-pca-hdbscan": OnMap(Umap(pcs=50), Hdbscan()),
    "umap-pca-cosine-hdbscan": OnMap(Umap(pcs=50, metric="cosine"), Hdbscan()),
    "dp-mixture": DPMixture(pcs=20),
    "hdbscan": Hdbscan(min_size=10, assign_noise=True),
    "evoc": Evoc(),
    "bertopic": BERTopicRecipe(),
}
