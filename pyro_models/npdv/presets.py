"""The published models. Each takes NPDV's options, which override the preset's."""

from typing import Any

from gpytorch.kernels import RBFKernel

from pyro_models.clustering import MeanField
from pyro_models.guides import SmoothGuide
from pyro_models.kernels import ARD
from pyro_models.likelihoods import GaussianLikelihood
from pyro_models.npdv.estimator import NPDV
from pyro_models.npdv.inference.schedule import Schedule
from pyro_models.priors import DirichletProcess, NormalWishart
from pyro_models.visualization import TSNE, NeighbourGraph, NoVisualization

__all__ = ["iwmm", "literal", "nn_iwmm"]


def literal(**options: Any) -> NPDV:
    """NPDV as the slides give it: affinities of the latents alone, and a full Gaussian per cluster."""
    return _build(_literal(), {"prior": DirichletProcess(components=NormalWishart())}, options)


def nn_iwmm(**options: Any) -> NPDV:
    """No map factor. The mixture has full covariances and is there from the start, and the noise starts low.

    A warm-up under one Gaussian would close the gaps between thin shapes.
    """
    return _build(_warped(), _unbending(rounds=40), options)


def iwmm(**options: Any) -> NPDV:
    """The infinite warped mixture (Iwata, Duvenaud and Ghahramani 2013): NN-iWMM with an RBF kernel."""
    return _build(_warped() | {"kernel": ARD(RBFKernel)}, _unbending(rounds=80), options)


def _literal() -> dict[str, Any]:
    return {
        "max_clusters": 40,
        "visualization": TSNE(outline=0.0, adaptive=False),
        "graph": NeighbourGraph(perplexity=30.0, data_weight=0.0, denoise=False, angular=False),
        "clustering": MeanField(),
        "schedule": Schedule(antithetic=False, until_converged=False),
    }


def _warped() -> dict[str, Any]:
    return _literal() | {
        "visualization": NoVisualization(),
        "likelihood": GaussianLikelihood(n_inducing=40, start_noise=0.002),
        "schedule": Schedule(
            warm_up=0, rounds=30, round_steps=10, round_learning_rate=0.02, antithetic=False
        ),
    }


def _unbending(rounds: int) -> dict[str, Any]:
    """The base measure is the authors', with the latents in other units."""
    return {
        "prior": DirichletProcess(components=NormalWishart(strength=1.0, dof=0.0, scatter=0.1)),
        "guide": SmoothGuide(),
        "schedule": Schedule(
            warm_up=0, rounds=rounds, round_steps=20, round_map_steps=0, round_learning_rate=0.03
        ),
    }


def _build(first: dict[str, Any], revised: dict[str, Any], options: dict[str, Any]) -> NPDV:
    """`first` is the preset of the first release, with which a checkpoint of that release resumes."""
    model = NPDV(**(first | revised | options))
    model._revisions = {name: (first.get(name), now) for name, now in revised.items() if name not in options}
    return model
