"""ProtoVAE: a VAE that a prototypical network disentangles, and the baselines of its paper."""

from pyro_models.protovae import presets
from pyro_models.protovae.aids.options import Aids
from pyro_models.protovae.estimator import ProtoVAE
from pyro_models.protovae.factors.priors import CircularLatents, LatentMixtures
from pyro_models.protovae.guide import AmortisedGuide
from pyro_models.protovae.model import Batch, VAEPass
from pyro_models.protovae.networks.architecture import Architecture
from pyro_models.protovae.objectives.base import Objective
from pyro_models.protovae.objectives.baselines import AnnealedVAE, BetaTCVAE, BetaVAE, FactorVAE, PlainVAE
from pyro_models.protovae.objectives.disco import DisCo
from pyro_models.protovae.objectives.groupified import GroupifiedFactorVAE
from pyro_models.protovae.objectives.local import LocalPrototypical
from pyro_models.protovae.objectives.prototypical import Prototypical
from pyro_models.protovae.training.acceleration import Acceleration
from pyro_models.protovae.training.checkpoints import Checkpoints
from pyro_models.protovae.training.trainer import Monitor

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
    "CircularLatents",
    "DisCo",
    "FactorVAE",
    "GroupifiedFactorVAE",
    "LatentMixtures",
    "LocalPrototypical",
    "Monitor",
    "Objective",
    "PlainVAE",
    "ProtoVAE",
    "Prototypical",
    "VAEPass",
    "presets",
]
