"""A map loss in UMAP's manner (McInnes, Healy and Melville 2018): tighter groups than t-SNE's."""

import torch
from torch import Tensor

from pyro_models.neighbours.edges import Edges
from pyro_models.neighbours.graph import NeighbourGraph
from pyro_models.runtime.options import check_positive
from pyro_models.runtime.parts import Start
from pyro_models.visualization.base import Visualization, principal_axes

NEGATIVES = 8
SOFTENING = 0.01
MOMENTUM = 0.8
FIRST_RATE, LAST_RATE = 0.25, 0.005
START_SPREAD = 4.0


class UMAP(Visualization):
    """A loss in UMAP's manner, which gives tighter groups than t-SNE's.

    R = sum_ij p^X_ij log(p(j | i) / w_ij) - repulsion * mean_ij log(1 - w_ij).

    Here w_ij = 1 / (1 + |v_i - v_j|^2). As in UMAP's negative sampling, every pair repels alike, and the mean
    is estimated from random pairs. The affinities are NPDV's, in place of UMAP's fuzzy ones.

    Args:
        weight: The strength of the map's factor: lambda = weight * N * D.
        repulsion: The weight of the repulsive term.
    """

    velocity: Tensor
    steps = 400
    keeps_neighbours = True

    def __init__(self, weight: float = 0.01, repulsion: float = 5.0) -> None:
        super().__init__(weight)
        check_positive("repulsion", repulsion)
        self.repulsion = repulsion

    def setup(self, start: Start) -> None:
        super().setup(start)
        self.register_buffer("velocity", torch.zeros_like(self.embedding))

    def point_loss(self, x: Tensor, rows: Tensor, graph: NeighbourGraph) -> Tensor:
        log_w = (
            -(self.embedding[graph.neighbours[rows]] - self.embedding[rows, None]).square().sum(-1).log1p()
        )
        log_p = graph.log_affinities(x, rows).clamp(min=-40)
        return (log_p.exp() * (log_p - log_w)).sum(-1)

    def shared_loss(self) -> Tensor:
        squares = self._random_offsets(self.embedding).square().sum(-1)
        return self.repulsion * (squares + SOFTENING).reciprocal().log1p().mean()

    @torch.no_grad()
    def initialise(self, latents: Tensor, graph: NeighbourGraph) -> None:
        """Start from the principal components of the ARD-weighted latents."""
        super().initialise(latents, graph)
        weighted = graph.weighted(latents)
        start = weighted @ principal_axes(weighted, self.embedding.shape[1])
        self._start_from(START_SPREAD * (start / start[:, 0].std() + 0.01 * torch.randn_like(start)))

    @torch.no_grad()
    def follow(self, latents: Tensor, graph: NeighbourGraph) -> None:
        self._edges = Edges.symmetrised(graph.neighbours, graph.affinities())

    def gradient(self) -> Tensor:
        """An unbiased estimate of dR / dV at the posterior means."""
        points = self.embedding.detach()
        offsets = self._random_offsets(points)
        squares = offsets.square().sum(-1, keepdim=True) + SOFTENING
        pushes = (offsets / (squares * (1 + squares))).mean(1)
        return self._edges.attraction(points) - 4 * self.repulsion / len(points) * pushes

    @torch.no_grad()
    def improve(self, step: int) -> None:
        """Momentum, at a rate that falls as in UMAP, so that the sampling noise dies away."""
        rate = max(FIRST_RATE * (1 - step / self.steps), LAST_RATE)
        self.velocity = MOMENTUM * self.velocity - rate * len(self.embedding) * self.gradient()
        self.embedding.add_(self.velocity)

    def _random_offsets(self, points: Tensor) -> Tensor:
        """v_i - v_j for random j other than i, (N, NEGATIVES, dims)."""
        count = len(points)
        shifts = torch.randint(1, count, (count, NEGATIVES), device=points.device)
        others = (torch.arange(count, device=points.device)[:, None] + shifts) % count
        return points[:, None] - torch.embedding(points, others)
