"""The terms that any objective can add, each of which draws images of its own."""

from collections.abc import Callable

from numpy.typing import ArrayLike

from pyro_models.data.images import ImageSet
from pyro_models.data.images.image_set import Shape
from pyro_models.protovae.aids.anchors import Anchors, Landmarks
from pyro_models.protovae.aids.known_pairs import KnownPairs
from pyro_models.protovae.aids.options import Aids
from pyro_models.protovae.model import VAEPass


def guidance_for(
    images: ImageSet, shape: Shape, aids: Aids, pairs: ArrayLike | None, landmarks: Landmarks | None
) -> list[Callable[[VAEPass], None]]:
    terms: list[Callable[[VAEPass], None]] = []
    if pairs is not None:
        terms.append(KnownPairs(images, shape, pairs, aids.pixel_weight))
    if aids.anchor and landmarks and landmarks.embedding.coordinates.size:
        terms.append(Anchors(landmarks, aids.anchor))
    return terms
