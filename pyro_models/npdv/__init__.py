"""NPDV: a map, clusters and their uncertainty from one fit."""

from pyro_models.npdv.estimator import NPDV
from pyro_models.npdv.schedule import Schedule

__all__ = ["NPDV", "Schedule"]
