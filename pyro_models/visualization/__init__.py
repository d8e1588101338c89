"""Losses that tie the latents X to the map V, and the neighbour graph they share."""

from pyro_models.neighbours.graph import NeighbourGraph
from pyro_models.visualization.base import Visualization
from pyro_models.visualization.factorization import MatrixFactorization, NoVisualization
from pyro_models.visualization.tsne import TSNE
from pyro_models.visualization.umap import UMAP

__all__ = ["TSNE", "UMAP", "MatrixFactorization", "NeighbourGraph", "NoVisualization", "Visualization"]
