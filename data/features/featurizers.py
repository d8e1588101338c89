"""Rebuilding a saved featurizer. No pickle is involved."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from numpy.typing import NDArray

from pyro_models.data.features.embedder import Embedder
from pyro_models.data.features.picture_embedder import PictureEmbedder
from pyro_models.data.features.pixels import PixelFeaturizer
from pyro_models.data.features.table_features import TableFeaturizer
from pyro_models.data.features.text_features import TextFeaturizer
from pyro_models.errors import InputError

PictureFeaturizer: TypeAlias = PixelFeaturizer | PictureEmbedder
Featurizer: TypeAlias = TextFeaturizer | Embedder | TableFeaturizer | PictureFeaturizer


def restore_featurizer(config: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> Featurizer:
    """The inverse of `config, arrays = featurizer.state()`."""
    classes: list[type[Featurizer]] = [TextFeaturizer, Embedder, TableFeaturizer]
    classes += [PixelFeaturizer, PictureEmbedder]
    kinds = {kind.kind: kind for kind in classes}
    try:
        return kinds[config["kind"]].from_state(config, arrays)
    except KeyError as error:
        raise InputError(f"the saved featurizer is damaged or from a later release: no {error}") from None
