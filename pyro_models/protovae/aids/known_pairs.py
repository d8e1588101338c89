"""Weak supervision by pairs of images that are known to differ in one factor."""

import zlib
from typing import Any

import numpy as np
import pyro
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from pyro_models.data.images import ImageSet
from pyro_models.data.images.image_set import Shape
from pyro_models.errors import InputError
from pyro_models.protovae.model import VAEPass
from pyro_models.protovae.training.minibatches import read_resized


class KnownPairs:
    """A reconstruction loss for pairs of images that differ in one factor, which is not named.

    The two images swap the latent in which their posteriors differ most, and each must decode to the other.
    """

    def __init__(self, images: ImageSet, shape: Shape, pairs: ArrayLike, weight: float = 1.0) -> None:
        self.images, self.shape, self.weight = images, shape, weight
        self.pairs = _checked(np.asarray(pairs), len(images))

    def __call__(self, vae: VAEPass) -> None:
        rows = torch.randint(len(self.pairs), (len(vae.z) // 2,), device="cpu").numpy()
        indices = torch.from_numpy(self.pairs[rows].T.ravel())
        images = read_resized(self.images, indices, self.shape, vae.z.device)
        posterior = vae.model.encode(images)
        # Rolling by half the length puts each image's partner in its place.
        logits = vae.model.decoder(exchange(posterior.rsample(), posterior.mean, posterior.variance))
        error = binary_cross_entropy_with_logits(logits, images.roll(len(rows), 0), reduction="sum")
        pyro.factor("known_pairs", -self.weight * error / len(images))


def describe_pairs(pairs: ArrayLike | None) -> str | None:
    """Their number and checksum, by which a run is marked as weakly supervised and is resumed."""
    if pairs is None:
        return None
    array = np.asarray(pairs, dtype=np.int64)
    return f"{len(array)} ({zlib.crc32(array.tobytes()):08x})"


def exchange(z: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
    """Rows i and i + P of (2P, d) swap the one latent in which they differ most, given its variances."""
    half = len(z) // 2
    distances = (mean - mean.roll(half, 0)).square() / (variance + variance.roll(half, 0))
    chosen = torch.arange(z.shape[1], device=z.device) == distances.argmax(1, keepdim=True)
    return torch.where(chosen, z.roll(half, 0), z)


def _checked(pairs: NDArray[Any], count: int) -> NDArray[np.int64]:
    if pairs.ndim != 2 or pairs.shape[1] != 2 or not len(pairs) or pairs.dtype.kind not in "iu":
        raise InputError(f"pairs must be whole numbers of shape (P, 2), not {pairs.dtype} {pairs.shape}")
    if (outside := (pairs < 0) | (pairs >= count)).any():
        raise InputError(f"a pair names image {pairs[outside][0]}, and the images are 0 to {count - 1}")
    return pairs.astype(np.int64)
