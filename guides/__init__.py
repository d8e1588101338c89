"""Variational families for NPDV's latents."""

from pyro_models.guides.autoguide import PyroAutoguide
from pyro_models.guides.base import LatentGuide
from pyro_models.guides.correlated import FullCovarianceGuide, LowRankGuide
from pyro_models.guides.encoder import EncoderGuide
from pyro_models.guides.flow import FlowGuide
from pyro_models.guides.gaussian import GaussianGuide
from pyro_models.guides.point import PointGuide
from pyro_models.guides.smooth import SmoothGuide

__all__ = [
    "EncoderGuide",
    "FlowGuide",
    "FullCovarianceGuide",
    "GaussianGuide",
    "LatentGuide",
    "LowRankGuide",
    "PointGuide",
    "PyroAutoguide",
    "SmoothGuide",
]
