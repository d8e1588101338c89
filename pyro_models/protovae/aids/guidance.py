"""Terms that any objective can add, each with images of its own: spectral anchors, and known pairs."""

import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
import pyro
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from pyro_models.data.images import ImageSet
from pyro_models.data.images.image_set import Shape, conform
from pyro_models.errors import InputError
from pyro_models.protovae.aids.anchors import spectral_chart
from pyro_models.protovae.aids.options import Aids
from pyro_models.protovae.model import VAEPass
from pyro_models.protovae.training.minibatches import some_indices

LANDMARKS = 2048
WHOLE_CHART, UNCHARTED_LATENTS = 0.1, 12
"""A chart that leaves less than this share unexplained has a coordinate for every factor."""


class Landmarks:
    """Up to 2,048 of the images, and their spectral chart of at most `dim` coordinates."""

    def __init__(self, images: ImageSet, shape: Shape, dim: int, device: torch.device) -> None:
        self.images = _read(images, some_indices(images, LANDMARKS), shape, device)
        self.chart = spectral_chart(self.images, dim)

    def latent_dim(self) -> int:
        """What `latent_dim="auto"` stands for."""
        coordinates, unexplained = self.chart
        return max(2, coordinates.shape[1]) if unexplained < WHOLE_CHART else UNCHARTED_LATENTS


class Anchors:
    """The landmarks' first latents are pulled towards their spectral coordinates."""

    def __init__(self, landmarks: Landmarks, weight: float) -> None:
        self.weight, self.images = weight, landmarks.images
        uniform = torch.as_tensor(landmarks.chart.coordinates, device=self.images.device)
        self.targets = 12**0.5 * (uniform.float() - 0.5)  # with the prior's mean and variance

    def __call__(self, vae: VAEPass) -> None:
        rows = torch.randint(len(self.images), (len(vae.z),), device=vae.z.device)
        posterior, count = vae.model.encode(self.images[rows]), self.targets.shape[1]
        # The expected squared error of a draw. Were only the means held, the decoder could ignore them.
        errors = (posterior.mean[:, :count] - self.targets[rows]).square() + posterior.variance[:, :count]
        pyro.factor("anchor", -self.weight * errors.sum(1).mean())


class KnownPairs:
    """Weak supervision: the images of a pair differ in one factor, and nobody says which.

    So giving one image a single latent of the other must turn it into the other. That latent is taken to
    be the one whose posteriors lie furthest apart.
    """

    def __init__(self, images: ImageSet, shape: Shape, pairs: ArrayLike, weight: float = 1.0) -> None:
        self.images, self.shape, self.weight = images, shape, weight
        self.pairs = _checked(np.asarray(pairs), len(images))

    def __call__(self, vae: VAEPass) -> None:
        rows = torch.randint(len(self.pairs), (len(vae.z) // 2,), device="cpu").numpy()
        indices = torch.from_numpy(self.pairs[rows].T.ravel())
        images = _read(self.images, indices, self.shape, vae.z.device)
        posterior = vae.model.encode(images)
        # Rolling by half the length puts each image's partner in its place.
        logits = vae.model.decoder(exchange(posterior.rsample(), posterior.mean, posterior.variance))
        error = binary_cross_entropy_with_logits(logits, images.roll(len(rows), 0), reduction="sum")
        pyro.factor("known_pairs", -self.weight * error / len(images))


def guidance_for(
    images: ImageSet, shape: Shape, aids: Aids, pairs: ArrayLike | None, landmarks: Landmarks | None
) -> list[Callable[[VAEPass], None]]:
    terms: list[Callable[[VAEPass], None]] = []
    if pairs is not None:
        terms.append(KnownPairs(images, shape, pairs, aids.pixel_weight))
    if aids.anchor and landmarks and landmarks.chart.coordinates.size:
        terms.append(Anchors(landmarks, aids.anchor))
    return terms


def describe_pairs(pairs: ArrayLike | None) -> str | None:
    """Their number and checksum, by which a run is marked as weakly supervised and is resumed."""
    if pairs is None:
        return None
    array = np.asarray(pairs, dtype=np.int64)
    return f"{len(array)} ({zlib.crc32(array.tobytes()):08x})"


def exchange(z: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
    """Rows i and i + P of (2P, d) swap the one latent in which they differ most, given its variances."""
    half = len(z) // 2
    apart = (mean - mean.roll(half, 0)).square() / (variance + variance.roll(half, 0))
    chosen = torch.arange(z.shape[1], device=z.device) == apart.argmax(1, keepdim=True)
    return torch.where(chosen, z.roll(half, 0), z)


def _checked(pairs: NDArray[Any], count: int) -> NDArray[np.int64]:
    if pairs.ndim != 2 or pairs.shape[1] != 2 or not len(pairs) or pairs.dtype.kind not in "iu":
        raise InputError(f"pairs must be whole numbers of shape (P, 2), not {pairs.dtype} {pairs.shape}")
    if (outside := (pairs < 0) | (pairs >= count)).any():
        raise InputError(f"a pair names image {pairs[outside][0]}, and the images are 0 to {count - 1}")
    return pairs.astype(np.int64)


def _read(images: ImageSet, indices: Tensor, shape: Shape, device: torch.device) -> Tensor:
    return torch.cat([conform(piece, shape) for piece in images.batches(device, indices)])
