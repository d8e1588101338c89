"""NPDV(t-SNE): the map's Cauchy affinities match those of the latents."""

import math

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from pyro_models.neighbours.edges import Edges, OrderedEdges
from pyro_models.neighbours.graph import NeighbourGraph
from pyro_models.runtime.options import check_not_negative
from pyro_models.runtime.parts import Start
from pyro_models.visualization.base import Visualization
from pyro_models.visualization.repulsion import log_normaliser, normaliser

EARLY_STEPS = 100
EARLY_EXAGGERATION = 4.0
MOMENTUM = 0.8
LONGEST_STEP = 5.0
OUTLINE_SMOOTHING = 10
OPENING_STEPS = 20
FEW_POINTS, MANY_POINTS = 5000, 10_000
LONGEST = 10**0.25
"""A crowded map takes more steps to open out, up to 100,000 points."""
CACHED_POINTS = 80_000
USUAL_DIMENSION = 7


class TSNE(Visualization):
    """The t-SNE loss: R = KL(p^X, p^V) + outline * (1 - cos(V, T)).

    p^X_ij = p(j | i) / N and p^V_ij = w_ij / Z, where w_ij = 1 / (1 + |v_i - v_j|^2). Leaving p^X
    unsymmetrised makes R a sum over points; its gradient in V is t-SNE's all the same.

    The KL hardly cares where far-apart groups lie. T, the data's principal components averaged over each
    neighbourhood, tells them, and pulls neighbours alike so that it does not part them.

    It takes more neighbours to surround a point in more dimensions, so with `adaptive` the graph's
    perplexity is scaled by the intrinsic dimension, from 0.6 to 1.6 times. And since t-SNE fills a disc
    beyond 10,000 points, the attraction in R is then multiplied by (N / 10,000)^(1/4).
    """

    target: Tensor
    velocity: Tensor
    gains: Tensor
    breadth: Tensor
    _repulsion: Tensor | None = None
    steps = 400
    keeps_neighbours = True

    def __init__(self, weight: float = 0.01, outline: float = 1.2, adaptive: bool = True) -> None:
        super().__init__(weight)
        check_not_negative("outline", outline)
        self.outline, self.adaptive = outline, adaptive

    def setup(self, start: Start) -> None:
        super().setup(start)
        self._crowding = max(1.0, len(start.latents) / MANY_POINTS) ** 0.25 if self.adaptive else 1.0
        longer = min(self._crowding, LONGEST)
        self.steps, self._early = 10 * round(type(self).steps * longer / 10), round(EARLY_STEPS * longer**2)
        components = (start.latents * start.spreads)[:, : start.n_components]
        self.register_buffer("target", pad(components, (0, start.n_components - components.shape[1])))
        self.register_buffer("velocity", torch.zeros_like(self.target))
        self.register_buffer("gains", torch.ones_like(self.target))
        self.register_buffer("breadth", self.target.new_ones(()))

    def point_loss(self, x: Tensor, rows: Tensor, graph: NeighbourGraph) -> Tensor:
        log_p = graph.log_affinities(x, rows, self.breadth).clamp(min=-40)
        offsets = self.embedding[rows, None] - self.embedding[graph.neighbours[rows]]
        return (log_p.exp() * (log_p + self._crowding * offsets.square().sum(-1).log1p())).sum(-1)

    def shared_loss(self) -> Tensor:
        points = self.embedding
        cosine = (points * self.target).sum() / _length(points)
        return log_normaliser(points) - math.log(len(points)) + self.outline * (1 - cosine)

    @torch.no_grad()
    def follow(self, latents: Tensor, graph: NeighbourGraph) -> None:
        first, self._repulsion = not self.embedding.any(), None
        if first and self.adaptive:
            self.breadth.fill_(graph.dimension() / USUAL_DIMENSION).clamp_(0.6, 1.6)
        lists = graph.neighbours, graph.affinities(self.breadth)
        in_cache = len(latents) <= CACHED_POINTS
        self._edges = Edges.symmetrised(*lists) if in_cache else OrderedEdges(*lists, graph.anchors[:, :8])
        if first:
            start = self.target / self.target[:, 0].std() + 0.01 * torch.randn_like(self.target)
            self.embedding.copy_(1e-4 * start)
            smooth = self._edges.average(self.target, OUTLINE_SMOOTHING)
            self.target = normalize(smooth - smooth.mean(0), dim=(0, 1))  # type: ignore[arg-type]

    def gradient(self, exaggeration: float = 1.0, *, reuse: bool = False) -> Tensor:
        """dR / dV at the posterior means, with exaggerated attraction. `reuse` keeps the last repulsion."""
        points = self.embedding.detach()
        if not reuse or self._repulsion is None:
            total, spread = normaliser(points)
            self._repulsion = spread / total
        length = _length(points)
        turn = (self.target - (points * self.target).sum() * points / length.square()) / length
        attraction = exaggeration * self._crowding * self._edges.attraction(points)
        return attraction + self._repulsion - self.outline * turn

    @torch.no_grad()
    def improve(self, step: int) -> None:
        """Momentum, with a gain per coordinate (Jacobs 1988) and a rate in proportion to N."""
        points, early = self.embedding, self._early
        if step == early:
            self.velocity, self.gains = torch.zeros_like(points), torch.ones_like(points)
        exaggeration = EARLY_EXAGGERATION if step < early else 1.0
        # Once the map has opened out, the repulsion changes slowly.
        reuse = len(points) > FEW_POINTS and step > early + OPENING_STEPS and step % 2 == 1
        gradient = self.gradient(exaggeration, reuse=reuse)
        self.gains = torch.where(gradient * self.velocity < 0, self.gains + 0.2, self.gains * 0.8 + 0.01)
        rate = len(points) / (4 * exaggeration * self._crowding)
        self.velocity = MOMENTUM * self.velocity - rate * self.gains * gradient
        lengths = (self.velocity.square() @ points.new_ones(points.shape[1], 1)).sqrt()  # Faster than `norm`.
        self.velocity *= (LONGEST_STEP / lengths).clamp(max=1)
        points.add_(self.velocity - self.velocity.mean(0))


def _length(points: Tensor) -> Tensor:
    """|V|, kept away from zero, where the map starts."""
    return (points.square().sum() + len(points)).sqrt()
