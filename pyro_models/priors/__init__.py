"""Priors over latents."""

from pyro_models.priors.base import Prior, StandardNormal
from pyro_models.priors.mixture import MixturePrior
from pyro_models.priors.processes import DirichletProcess

__all__ = ["DirichletProcess", "MixturePrior", "Prior", "StandardNormal"]
