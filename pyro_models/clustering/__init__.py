"""The posterior over each point's component, and how components make clusters."""

from pyro_models.clustering.agreement import NeighbourAgreement
from pyro_models.clustering.mean_field import MeanField

__all__ = ["MeanField", "NeighbourAgreement"]
