"""Scores for maps, clusterings and disentangled codes, on plain arrays."""

from pyro_models.metrics.agreement import udr
from pyro_models.metrics.clusters import doubt_capture, seed_agreement
from pyro_models.metrics.disentanglement import FULL, QUICK, ScoringProtocol, sample_codes, score_encoder
from pyro_models.metrics.fixed_factor import beta_vae_score, factor_vae_score
from pyro_models.metrics.information import infomec, information_matrix, mig
from pyro_models.metrics.maps import knn_accuracy, procrustes_error, triplet_accuracy, trustworthiness
from pyro_models.metrics.predictors import dci, quick_dci, sap

__all__ = [
    "FULL",
    "QUICK",
    "ScoringProtocol",
    "beta_vae_score",
    "dci",
    "doubt_capture",
    "factor_vae_score",
    "infomec",
    "information_matrix",
    "knn_accuracy",
    "mig",
    "procrustes_error",
    "quick_dci",
    "sample_codes",
    "sap",
    "score_encoder",
    "seed_agreement",
    "triplet_accuracy",
    "trustworthiness",
    "udr",
]
