"""Data sets, file readers and text features. Nothing here imports the models."""

from pyro_models.data.corpora.loaders import load_20newsgroups, load_brown
from pyro_models.data.dataset import Dataset
from pyro_models.data.features.embedder import embed_texts
from pyro_models.data.features.keywords import cluster_keywords
from pyro_models.data.features.picture_embedder import PictureEmbedder
from pyro_models.data.features.pixels import PixelFeaturizer
from pyro_models.data.features.text_features import text_dataset
from pyro_models.data.numeric_sets import load_digits, load_fashion_mnist, load_mammoth, load_mnist
from pyro_models.data.readers import read_input

__all__ = [
    "Dataset",
    "PictureEmbedder",
    "PixelFeaturizer",
    "cluster_keywords",
    "embed_texts",
    "load_20newsgroups",
    "load_brown",
    "load_digits",
    "load_fashion_mnist",
    "load_mammoth",
    "load_mnist",
    "read_input",
    "text_dataset",
]
