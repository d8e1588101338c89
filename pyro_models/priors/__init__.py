"""Priors over latents."""

from pyro_models.priors.base import Prior, StandardNormal
from pyro_models.priors.components import NormalGamma
from pyro_models.priors.mixture import MixturePrior
from pyro_models.priors.processes import DirichletProcess, FiniteMixture, InferredDirichletProcess, PitmanYor

__all__ = [
    "DirichletProcess",
    "FiniteMixture",
    "InferredDirichletProcess",
    "MixturePrior",
    "NormalGamma",
    "PitmanYor",
    "Prior",
    "StandardNormal",
]
