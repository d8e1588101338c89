"""The published models. Each takes NPDV's options, which override the preset's."""

from typing import Any

from gpytorch.kernels import RBFKernel

from pyro_models.clustering import MeanField
from pyro_models.kernels import ARD
from pyro_models.likelihoods import GaussianLikelihood
from pyro_models.npdv.estimator import NPDV
from pyro_models.npdv.inference.schedule import Schedule
from pyro_models.visualization import TSNE, NeighbourGraph, NoVisualization

__all__ = ["iwmm", "literal", "nn_iwmm"]


def literal(**options: Any) -> NPDV:
    """NPDV as the slides give it: Euclidean affinities of the latents alone, and a component per cluster."""
    preset: dict[str, Any] = {
        "max_clusters": 40,
        "visualization": TSNE(outline=0.0, adaptive=False),
        "graph": NeighbourGraph(perplexity=30.0, data_weight=0.0, denoise=False, angular=False),
        "clustering": MeanField(),
        "schedule": Schedule(antithetic=False),
    }
    return NPDV(**(preset | options))


def nn_iwmm(**options: Any) -> NPDV:
    """No map factor. The mixture is there from the start, and the noise starts low.

    A warm-up under one Gaussian would close the gaps between thin shapes, and merges cannot be undone.
    """
    preset = {
        "visualization": NoVisualization(),
        "likelihood": GaussianLikelihood(n_inducing=40, start_noise=0.002),
        "schedule": Schedule(
            warm_up=0, rounds=30, round_steps=10, round_learning_rate=0.02, antithetic=False
        ),
    }
    return literal(**(preset | options))


def iwmm(**options: Any) -> NPDV:
    """The infinite warped mixture (Iwata, Duvenaud and Ghahramani 2013): NN-iWMM with an RBF kernel."""
    return nn_iwmm(**({"kernel": ARD(RBFKernel)} | options))
