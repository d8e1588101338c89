"""`--pictures` and `--embedder`: whether the input is pictures, and how they become features."""

import argparse

from pyro_models.data.features.featurizers import PictureFeaturizer
from pyro_models.data.features.picture_embedder import PictureEmbedder
from pyro_models.data.features.pixels import PixelFeaturizer
from pyro_models.data.readers.formats.pictures import holds_pictures
from pyro_models.errors import InputError
from pyro_models.runtime.devices import resolve_device


def picture_featurizer(args: argparse.Namespace) -> PictureFeaturizer | None:
    """None if the data is not pictures."""
    if args.pictures and not args.input:
        raise InputError("--pictures applies only to a folder given with --input")
    if not args.input or not (args.pictures or holds_pictures(args.input.expanduser())):
        return None
    if args.embedder:
        return PictureEmbedder.load(args.embedder, str(resolve_device(args.device)))
    return PixelFeaturizer()
