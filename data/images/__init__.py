"""Image sets: the official disentanglement benchmarks, generated look-alikes, and the user's own."""

from pyro_models.data.images.image_set import FactorGrid, ImageSet
from pyro_models.data.images.official import load_3dshapes, load_celeba, load_dsprites, load_mpi3d
from pyro_models.data.images.own_images import read_images
from pyro_models.data.images.rooms import Rooms
from pyro_models.data.images.sprites import Sprites, sprites_orientation_y, sprites_xy

__all__ = [
    "FactorGrid",
    "ImageSet",
    "Rooms",
    "Sprites",
    "load_3dshapes",
    "load_celeba",
    "load_dsprites",
    "load_mpi3d",
    "read_images",
    "sprites_orientation_y",
    "sprites_xy",
]
