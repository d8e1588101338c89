"""The sparse GP and its observation models."""

from pyro_models.likelihoods.gaussian import GaussianLikelihood
from pyro_models.likelihoods.sparse_gp import SparseGP

__all__ = ["GaussianLikelihood", "SparseGP"]
