"""Scores for maps and disentangled codes, on plain arrays."""

from pyro_models.metrics.agreement import udr
from pyro_models.metrics.disentanglement import FULL, QUICK, ScoringProtocol, score_encoder
from pyro_models.metrics.fixed_factor import beta_vae_score, factor_vae_score
from pyro_models.metrics.information import infomec, mig
from pyro_models.metrics.maps import knn_accuracy, triplet_accuracy, trustworthiness
from pyro_models.metrics.predictors import dci, sap

__all__ = [
    "FULL",
    "QUICK",
    "ScoringProtocol",
    "beta_vae_score",
    "dci",
    "factor_vae_score",
    "infomec",
    "knn_accuracy",
    "mig",
    "sap",
    "score_encoder",
    "triplet_accuracy",
    "trustworthiness",
    "udr",
]
