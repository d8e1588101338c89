"""The posterior over each point's component, and over how components make clusters."""

from pyro_models.clustering.agreement import NeighbourAgreement
from pyro_models.clustering.mean_field import MeanField
from pyro_models.clustering.posterior import PartitionPosterior

__all__ = ["MeanField", "NeighbourAgreement", "PartitionPosterior"]
