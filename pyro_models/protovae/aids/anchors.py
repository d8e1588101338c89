"""Anchors: a penalty that pulls the first latents towards a spectral embedding of the images."""

import math

import pyro
import torch

from pyro_models.data.images import ImageSet
from pyro_models.data.images.image_set import Shape
from pyro_models.protovae.aids.spectral import sparse_embedding, spectral_embedding, unexplained_variance
from pyro_models.protovae.model import VAEPass
from pyro_models.protovae.training.minibatches import read_resized, some_indices

LANDMARKS, MOST_LANDMARKS, MOST_PIXELS = 2048, 16_384, 2**24
MAX_ERROR_GROWTH = 1.1
"""Two samples' errors differ by about this much by chance."""
MAX_UNEXPLAINED, FALLBACK_LATENTS = 0.1, 12
"""An embedding that leaves less of the pixels' variance unexplained is taken to hold every factor."""


class Landmarks:
    """Some of the images, and their spectral embedding of at most `dim` coordinates.

    It is found on 2,048 images. A larger set is embedded again with more, if that fits no worse.
    `former` does as release 0.1.0 did, which had neither that nor closed curves, so that its runs resume.
    """

    def __init__(
        self, images: ImageSet, shape: Shape, dim: int, device: torch.device, former: bool = False
    ) -> None:
        self.images = read_resized(images, some_indices(images, LANDMARKS), shape, device)
        self.embedding = spectral_embedding(self.images, dim, not former)
        dim, count = (
            self.embedding.coordinates.shape[1],
            min(MOST_LANDMARKS, len(images), MOST_PIXELS // math.prod(shape)),
        )
        if dim and not former and count >= 2 * LANDMARKS:
            more = read_resized(images, some_indices(images, count), shape, device)
            coordinates = sparse_embedding(more, dim)
            error = unexplained_variance(more[:LANDMARKS], coordinates[:LANDMARKS])
            if coordinates.shape[1] == dim and error < MAX_ERROR_GROWTH * self.embedding.unexplained:
                self.images, self.embedding = more, self.embedding._replace(coordinates=coordinates)

    def latent_dim(self) -> int:
        """What `latent_dim="auto"` stands for."""
        coordinates, unexplained = self.embedding
        return max(2, coordinates.shape[1]) if unexplained < MAX_UNEXPLAINED else FALLBACK_LATENTS


class Anchors:
    """The landmarks' first latents are pulled towards their spectral coordinates."""

    def __init__(self, landmarks: Landmarks, weight: float) -> None:
        self.weight, self.images = weight, landmarks.images
        uniform = torch.as_tensor(landmarks.embedding.coordinates, device=self.images.device)
        self.targets = 12**0.5 * (uniform.float() - 0.5)  # with the prior's mean and variance

    def __call__(self, vae: VAEPass) -> None:
        rows = torch.randint(len(self.images), (len(vae.z),), device=vae.z.device)
        posterior, count = vae.model.encode(self.images[rows]), self.targets.shape[1]
        # The expected squared error of a draw: if only means were penalised, the decoder could ignore them.
        errors = (posterior.mean[:, :count] - self.targets[rows]).square() + posterior.variance[:, :count]
        pyro.factor("anchor", -self.weight * errors.sum(1).mean())
