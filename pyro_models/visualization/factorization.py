"""NPDV(MF): the map is a linear factor of the latents."""

import torch
from torch import Tensor

from pyro_models.neighbours.graph import NeighbourGraph
from pyro_models.runtime.parts import Start
from pyro_models.visualization.base import Visualization, principal_axes


class MatrixFactorization(Visualization):
    """A linear map, for global shape: R = |X - V W|^2 / N.

    X is the ARD-weighted latents, scaled to a unit mean square. V and W have a closed form.

    Args:
        weight: The strength of the map's factor: lambda = weight * N * D.
    """

    loadings: Tensor
    steps = 0
    warm_up = 3
    """This map shows the latents' global shape, which converges later than their neighbourhoods do."""

    def setup(self, start: Start) -> None:
        super().setup(start)
        self.register_buffer("loadings", start.latents.new_zeros(start.n_components, start.latents.shape[1]))

    def point_loss(self, x: Tensor, rows: Tensor, graph: NeighbourGraph) -> Tensor:
        return (graph.weighted(x) / graph.radius - self.embedding[rows] @ self.loadings).square().sum(-1)

    @torch.no_grad()
    def follow(self, latents: Tensor, graph: NeighbourGraph) -> None:
        weighted = graph.weighted(latents) / graph.radius
        self.loadings = principal_axes(weighted, len(self.loadings)).T
        self.embedding.copy_(weighted @ self.loadings.T)

    def place(self, x: Tensor, neighbours: Tensor, affinities: Tensor, graph: NeighbourGraph) -> Tensor:
        return graph.weighted(x) / graph.radius @ self.loadings.T.to(x)


class NoVisualization(MatrixFactorization):
    """No factor, which leaves NN-iWMM. The map shows the latents' principal axes."""

    warm_up = 1

    def __init__(self) -> None:
        super().__init__(weight=0.0)
