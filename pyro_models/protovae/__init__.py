"""ProtoVAE: a VAE that a prototypical network disentangles, and the baselines of its paper."""

from pyro_models.protovae import presets
from pyro_models.protovae.acceleration import Acceleration
from pyro_models.protovae.aids import Aids
from pyro_models.protovae.baselines import AnnealedVAE, BetaTCVAE, BetaVAE, FactorVAE, PlainVAE
from pyro_models.protovae.checkpoints import Checkpoints
from pyro_models.protovae.disco import DisCo
from pyro_models.protovae.estimator import ProtoVAE
from pyro_models.protovae.groupified import GroupifiedFactorVAE
from pyro_models.protovae.guide import AmortisedGuide
from pyro_models.protovae.model import Batch, VAEPass
from pyro_models.protovae.networks import Architecture
from pyro_models.protovae.objective import Objective
from pyro_models.protovae.prototypical import Prototypical
from pyro_models.protovae.trainer import Monitor

__all__ = [
    "Acceleration",
    "Aids",
    "AmortisedGuide",
    "AnnealedVAE",
    "Architecture",
    "Batch",
    "BetaTCVAE",
    "BetaVAE",
    "Checkpoints",
    "DisCo",
    "FactorVAE",
    "GroupifiedFactorVAE",
    "Monitor",
    "Objective",
    "PlainVAE",
    "ProtoVAE",
    "Prototypical",
    "VAEPass",
    "presets",
]
