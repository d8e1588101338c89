"""Scoring a fit against a set's true factors. Nothing in training imports this."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from pyro_models.data.images import FactorGrid, ImageSet
from pyro_models.data.images.image_set import conform
from pyro_models.errors import InputError
from pyro_models.metrics import dci, mig, udr
from pyro_models.metrics.disentanglement import FULL, Encode, ScoringProtocol, sample_codes, score_encoder
from pyro_models.metrics.predictors import QUICK_TEST, QUICK_TRAIN, quick_dci
from pyro_models.protovae.autoencoder import Autoencoder
from pyro_models.protovae.estimator import ProtoVAE
from pyro_models.protovae.objectives.divergence import ACTIVE_KL
from pyro_models.protovae.training.minibatches import some_indices
from pyro_models.protovae.training.trainer import Monitor


def evaluate(
    model: ProtoVAE, images: ImageSet, protocol: ScoringProtocol = FULL, seed: int = 0
) -> dict[str, Any]:
    """Reconstruction errors, and the disentanglement scores if `images` has known factors."""
    scores: dict[str, Any] = {"samples": {}}
    if images.grid is not None:
        scores = score_encoder(encoder_of(model.networks_, images), images.grid.sizes, protocol, seed)
    if dials := model.networks_.dials:
        scores |= {"factors": dials.count, "rings": model.n_rings_}
        if images.grid is not None:
            scores["of_latents"] = _latent_scores(model.networks_, images, protocol, seed)
    errors = reconstruction_errors(model.networks_, images)
    samples = scores.pop("samples") | {"reconstruction": len(errors)}
    return scores | {
        "reconstruction_loss": float(errors[:, 0].mean()),
        "reconstruction_mse": float(errors[:, 1].mean()),
        "latent_kl": model.latent_kl_.tolist(),
        "active_latents": int((model.latent_kl_ > ACTIVE_KL).sum()),
        "samples": samples,
    }


def _latent_scores(
    vae: Autoencoder, images: ImageSet, protocol: ScoringProtocol, seed: int
) -> dict[str, float]:
    """DCI and MIG as they would be with no factors."""
    encode = _by_factors(vae.codes, images, vae.device)
    codes, classes = sample_codes(encode, grid_of(images).sizes, protocol.n_train + protocol.n_test, seed)
    trees = dci(
        codes,
        classes,
        n_train=protocol.dci_train,
        n_test=protocol.dci_test,
        stages=protocol.dci_stages,
        seed=seed,
    )
    return {"dci": trees.disentanglement, "mig": mig(codes[: protocol.n_train], classes[: protocol.n_train])}


def quick_monitor(images: ImageSet, steps: int) -> Monitor:
    """The quick DCI and the MIG of 3,000 points, every `steps` steps."""
    sizes = grid_of(images).sizes

    def score(codes: Callable[[Tensor], Tensor]) -> dict[str, float]:
        points = sample_codes(
            _by_factors(codes, images, torch.device("cpu")), sizes, QUICK_TRAIN + QUICK_TEST
        )
        return {"quick_dci": quick_dci(*points).disentanglement, "quick_mig": mig(*points)}

    return Monitor(steps, score)


def one_factor_pairs(grid: FactorGrid, count: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Factor classes (k, count, k) before and after: in row j only factor j differs, and it always does."""
    rng, k = np.random.default_rng(0), len(grid.sizes)
    before = rng.integers(grid.sizes, size=(k, count, k))
    steps = rng.integers(1, grid.sizes, size=before.shape)
    return before, (before + steps * np.eye(k, dtype=int)[:, None]) % grid.sizes


def supervising_pairs(grid: FactorGrid, count: int) -> NDArray[np.int64]:
    """Indices (count, 2) for `fit(pairs=...)`, in which the factors take turns to differ."""
    sides = one_factor_pairs(grid, -(-count // len(grid.sizes)))
    return np.column_stack([grid.index(np.concatenate(side.swapaxes(0, 1))[:count]) for side in sides])


def rank_without_labels(models: Sequence[ProtoVAE], images: ImageSet) -> NDArray[np.float64]:
    """Each model's UDR, from its posterior means of up to 1,000 of the images."""
    rows = some_indices(images, 1000)
    with torch.no_grad():
        codes = [
            torch.cat([vae.latents(piece) for piece in images.batches(vae.device, rows)]).cpu().numpy()
            for vae in (model.networks_ for model in models)
        ]
    return udr(codes, [model.latent_kl_ for model in models])


def grid_of(images: ImageSet) -> FactorGrid:
    if images.grid is None:
        raise InputError(f"scores need known factors, and there are none for {images.description}")
    return images.grid


def encoder_of(vae: Autoencoder, images: ImageSet) -> Encode:
    """The function from factor classes to codes that the metrics take."""
    return _by_factors(vae.scored, images, vae.device)


def _by_factors(codes: Callable[[Tensor], Tensor], images: ImageSet, device: torch.device) -> Encode:
    grid = grid_of(images)

    @torch.no_grad()
    def encode(factors: NDArray[np.int64]) -> NDArray[np.float32]:
        pieces = images.batches(device, grid.index(factors))
        return torch.cat([codes(piece) for piece in pieces]).cpu().numpy()

    return encode


@torch.no_grad()
def reconstruction_errors(vae: Autoencoder, images: ImageSet, count: int = 1024) -> NDArray[np.float32]:
    """(n, 2): cross-entropy and mean squared error of the decoded posterior mean, at the model's size."""
    errors = []
    for piece in images.batches(vae.device, some_indices(images, count)):
        seen, logits = conform(piece, vae.sizes.image), vae.model.decoder(vae.latents(piece))
        nats = functional.binary_cross_entropy_with_logits(logits, seen, reduction="none").sum((1, 2, 3))
        errors.append(torch.stack([nats, (logits.sigmoid() - seen).square().mean((1, 2, 3))], dim=1))
    return torch.cat(errors).cpu().numpy()
