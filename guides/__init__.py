"""Variational families for NPDV's latents."""

from pyro_models.guides.base import LatentGuide
from pyro_models.guides.gaussian import GaussianGuide

__all__ = ["GaussianGuide", "LatentGuide"]
