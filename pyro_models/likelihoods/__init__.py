"""The sparse GP and its observation models."""

from pyro_models.likelihoods.discrete import (
    BernoulliLikelihood,
    NegativeBinomialLikelihood,
    PoissonLikelihood,
)
from pyro_models.likelihoods.gaussian import GaussianLikelihood
from pyro_models.likelihoods.non_gaussian import NonGaussianLikelihood
from pyro_models.likelihoods.sparse_gp import SparseGP

__all__ = [
    "BernoulliLikelihood",
    "GaussianLikelihood",
    "NegativeBinomialLikelihood",
    "NonGaussianLikelihood",
    "PoissonLikelihood",
    "SparseGP",
]
