import numpy as np
import pytest
import torch

from pyro_models import protovae
from pyro_models.protovae.autoencoder import Autoencoder, Parts
from pyro_models.protovae.objectives.base import Sizes

TINY = protovae.Architecture((4, 4), (4, 4), (4, 4), 16, (8, 8))
OBJECTIVES = [
    protovae.Prototypical(),
    protovae.Prototypical(log_ratio=True, permute_all=True, detach_kl=True, squared_distance=True),
    protovae.LocalPrototypical(relax=0.6),
    protovae.PlainVAE(),
    protovae.BetaVAE(),
    protovae.AnnealedVAE(),
    protovae.BetaTCVAE(),
    protovae.FactorVAE(),
    protovae.GroupifiedFactorVAE(warm_up=0, active_kl=0),
]


@pytest.fixture(params=OBJECTIVES, ids=lambda objective: type(objective).__name__)
def objective(request):
    return request.param


@pytest.fixture
def images():
    """A 3 x 3 square at 36 places in 8 x 8 pixels."""
    squares = np.zeros((6, 6, 8, 8), np.uint8)
    for row, column in np.ndindex(6, 6):
        squares[row, column, row : row + 3, column : column + 3] = 255
    return squares.reshape(36, 8, 8)


@pytest.fixture
def tiny():
    """tiny(**changes) is an estimator that trains in a moment."""
    options = {"latent_dim": 3, "max_steps": 4, "batch_size": 8, "learning_rate": 1e-2, "device": "cpu"}
    return lambda **changes: protovae.ProtoVAE(**options | {"architecture": TINY} | changes)


@pytest.fixture
def networks():
    """networks(objective) is an untrained float64 model and guide, sensitive enough to tell pairs apart."""

    def build(objective, **parts):
        vae = Autoencoder(Sizes((1, 8, 8), 3, TINY), objective, Parts(**parts), torch.device("cpu")).double()
        for name, weight in vae.named_parameters():
            if name.endswith("weight") and ".head." not in name:
                weight.data *= 3
        return vae

    return build


@pytest.fixture
def batch():
    return protovae.Batch(torch.rand(5, 1, 8, 8, dtype=torch.float64), torch.arange(5), 40, progress=0.2)
