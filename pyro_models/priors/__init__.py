"""Priors over latents."""

from pyro_models.priors.base import Prior, StandardNormal
from pyro_models.priors.components import NormalGamma
from pyro_models.priors.family import Components
from pyro_models.priors.finite_mixtures import MixtureOfFiniteMixtures
from pyro_models.priors.groups import GroupedPrior, HierarchicalDirichletProcess
from pyro_models.priors.mixture import MixturePrior
from pyro_models.priors.processes import DirichletProcess, FiniteMixture, InferredDirichletProcess, PitmanYor
from pyro_models.priors.student import StudentT
from pyro_models.priors.wishart import NormalWishart

__all__ = [
    "Components",
    "DirichletProcess",
    "FiniteMixture",
    "GroupedPrior",
    "HierarchicalDirichletProcess",
    "InferredDirichletProcess",
    "MixtureOfFiniteMixtures",
    "MixturePrior",
    "NormalGamma",
    "NormalWishart",
    "PitmanYor",
    "Prior",
    "StandardNormal",
    "StudentT",
]
