"""NPDV: a map, clusters and their uncertainty from one fit."""

from pyro_models.npdv import presets
from pyro_models.npdv.estimator import NPDV
from pyro_models.npdv.inference.schedule import Schedule
from pyro_models.npdv.mcmc.reference import Reference, sample_reference
from pyro_models.npdv.posterior.agreement import ChainAgreement
from pyro_models.npdv.single_cell import fit_anndata
from pyro_models.runtime.parts import Batch, Start

__all__ = [
    "NPDV",
    "Batch",
    "ChainAgreement",
    "Reference",
    "Schedule",
    "Start",
    "fit_anndata",
    "presets",
    "sample_reference",
]
