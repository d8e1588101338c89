"""Whether the GP, the map's pull and the mixture's pull help on hard data, and with more joint training.

A "joint" variant has five times the joint rounds, and searches for the neighbours again in each.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gpytorch.kernels import RBFKernel
from sklearn.metrics import adjusted_rand_score
from torch import Tensor

from benchmarks.markdown import table
from benchmarks.sets import LabelledSet
from pyro_models import NPDV
from pyro_models.clustering import NeighbourAgreement
from pyro_models.kernels import ARD, NNGPReLUKernel
from pyro_models.metrics import knn_accuracy
from pyro_models.npdv import Schedule
from pyro_models.visualization import TSNE, NeighbourGraph

ROWS, FEW_ROWS, MISSING = 700, 150, 0.6
CONDITIONS = ("clean", "noisy", "gappy", "small")
LONG = Schedule(rounds=20, round_map_steps=10)


class RefreshedGraph(NeighbourGraph):
    """Searches for neighbours again in every joint round, with that round's latents."""

    rows: tuple[Tensor, Tensor] | None = None

    def connect(
        self, latents: Tensor, inverse_lengthscales: Tensor, features: Tensor, reconstruction: Tensor
    ) -> None:
        self.rows = None
        super().connect(latents, inverse_lengthscales, features, reconstruction)
        self.rows = features, reconstruction

    def update_latents(self, latents: Tensor, inverse_lengthscales: Tensor) -> None:
        if self.rows is None:
            super().update_latents(latents, inverse_lengthscales)
        else:
            self.connect(latents, inverse_lengthscales, *self.rows)


def _joint(**options: Any) -> dict[str, Any]:
    return {"schedule": LONG, "graph": RefreshedGraph(), **options}


VARIANTS: dict[str, Callable[[], dict[str, Any]]] = {
    "The default": dict,
    "PCA in place of the GP": lambda: {
        "kernel": ARD(NNGPReLUKernel, depth=0),
        "schedule": Schedule(warm_up=0, round_steps=0),
    },
    "RBF in place of NNGP": lambda: {"kernel": ARD(RBFKernel)},
    "Joint, and the map does not pull": lambda: _joint(visualization=TSNE(weight=0)),
    "Joint": _joint,
    "Joint, and the map pulls 30 times as hard": lambda: _joint(visualization=TSNE(weight=0.3)),
    "`NeighbourAgreement`, no joint rounds": lambda: {
        "clustering": NeighbourAgreement(),
        "schedule": Schedule(rounds=0),
    },
    "`NeighbourAgreement`, joint, so the mixture pulls": lambda: _joint(clustering=NeighbourAgreement()),
}


def parts(sets: Sequence[LabelledSet], seeds: Sequence[int]) -> str:
    rows = []
    for name, options in VARIANTS.items():
        means = [
            np.mean(
                [_scores(options(), *spoilt(data, kind, seed), seed) for data in sets for seed in seeds], 0
            )
            for kind in CONDITIONS
        ]
        rows.append([name, *(f"{accuracy:.3f}, {ari:.2f}" for accuracy, ari in means)])
    return table("The parts on hard data", ["Change", *CONDITIONS], rows, "10-NN accuracy, and ARI.")


def spoilt(data: LabelledSet, kind: str, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """A sample of the rows. The noise has the spread of an average column."""
    rng = np.random.default_rng(seed)
    rows = rng.permutation(len(data.y))[: FEW_ROWS if kind == "small" else ROWS]
    X = data.X[rows].astype(float)
    if kind == "noisy":
        X += rng.normal(0, X.var(0).mean() ** 0.5, X.shape)
    if kind == "gappy":
        X[rng.random(X.shape) < MISSING] = np.nan
    return X, data.y[rows]


def _scores(options: dict[str, Any], X: np.ndarray, y: np.ndarray, seed: int) -> tuple[float, float]:
    model = NPDV(random_state=seed, **options).fit(X)
    return knn_accuracy(model.embedding_, y), adjusted_rand_score(y, model.labels_)
