"""Training and tuning VSB-DVM without labels, and mapping its latents with t-SNE."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
import torch
from pyro.infer import TraceEnum_ELBO
from sklearn.cluster import KMeans
from torch import Tensor
from torch.nn import functional

from benchmarks.methods import vsb_dvm
from benchmarks.methods.base import Method, Output, versions
from benchmarks.methods.vsb_dvm import VSBDVM
from benchmarks.source_checksum import source_checksum
from pyro_models.metrics import trustworthiness
from pyro_models.runtime.seeding import seeded

# (learning rate, noise), in the order tried. 0.002 is the published rate. The noise, in units of the
# data's spread, sets the balance between reconstruction and prior.
CANDIDATES = list(product((0.002, 0.0005), (0.5, 1.0, 0.25)))
BATCH = 100
MOMENT_RATE = 0.02
CHECKS = 4
_SOURCE = source_checksum([__file__, vsb_dvm.__file__])


def train(network: VSBDVM, y: Tensor, epochs: int, learning_rate: float, seed: int) -> Iterator[int]:
    """Yield the number of each finished epoch.

    Components that start alike would stay alike, so the first fifth of training is a plain VAE, and
    k-means on its latents then places them.
    """
    elbo = TraceEnum_ELBO(max_plate_nesting=1)
    optimiser = torch.optim.Adam(network.parameters(), learning_rate, fused=True)
    plain_epochs = max(1, epochs // 5)
    for epoch in range(1, epochs + 1):
        for rows in torch.randperm(len(y)).split(BATCH):
            optimiser.zero_grad()
            (elbo.differentiable_loss(network.model, network.guide, y[rows]) / len(rows)).backward()
            optimiser.step()
            if epoch > plain_epochs:
                with torch.no_grad():
                    network.mixture.update(*network.guide(y[rows]), rate=MOMENT_RATE)
        if epoch == plain_epochs:
            _place_components(network, y, seed)
        yield epoch


@torch.no_grad()
def _place_components(network: VSBDVM, y: Tensor, seed: int) -> None:
    z, k = network.guide(y)[1], len(network.mixture.count)
    nearest = torch.from_numpy(KMeans(k, random_state=seed).fit_predict(z.numpy()))
    network.mixture.update(functional.one_hot(nearest.long(), k).float(), z, rate=1.0)


@dataclass(frozen=True)
class TunedVSBDVM:
    """Trains the first `trials` candidates for `epochs` each, and looks at each up to four times on the way.

    It keeps the state whose latents best preserve the data's neighbours (trustworthiness). Neither the
    labels nor their number play a part. `mapper` then maps those latents.
    """

    mapper: Method
    trials: int = len(CANDIDATES)
    epochs: int = 20
    hidden: tuple[int, ...] = (500, 500, 2000)

    def recipe(self, X: np.ndarray) -> str:
        budget = f"{self.trials} x {self.epochs} epochs, {self.hidden}"
        return f"VSB-DVM {_SOURCE}, {budget}; {versions('torch', 'pyro-ppl')}; then {self.mapper.recipe(X)}"

    def warm_up(self, X: np.ndarray) -> None:
        self.mapper.warm_up(X)

    def fit(self, X: np.ndarray, seed: int) -> Output:
        with seeded(seed, torch.device("cpu")):
            latents, responsibilities = max(
                self._states(X, seed), key=lambda state: trustworthiness(X, state[0], max_queries=1000)
            )
        embedding = self.mapper.fit(latents, seed).embedding
        return Output(embedding, responsibilities.argmax(axis=1), responsibilities.max(axis=1))

    def _states(self, X: np.ndarray, seed: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        centred = torch.tensor(X - X.mean(axis=0), dtype=torch.float32)
        y = centred / centred.std()
        checked = {round(self.epochs * (i + 1) / CHECKS) for i in range(CHECKS)}
        for learning_rate, noise in CANDIDATES[: self.trials]:
            network = VSBDVM(y.shape[1], noise=noise, hidden=self.hidden)
            for epoch in train(network, y, self.epochs, learning_rate, seed):
                if epoch in checked:
                    yield _posterior(network, y)


@torch.no_grad()
def _posterior(network: VSBDVM, y: Tensor) -> tuple[np.ndarray, np.ndarray]:
    latents = network.encode(y)[0].contiguous()
    return latents.numpy(), network.mixture.log_responsibilities(latents).exp().numpy()
