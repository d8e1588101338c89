"""NPDV(t-SNE): the map's Cauchy affinities match those of the latents."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from pyro_models.errors import InputError
from pyro_models.neighbours.directed_edges import DirectedEdges
from pyro_models.neighbours.edges import Edges, OrderedEdges
from pyro_models.neighbours.graph import NeighbourGraph
from pyro_models.runtime.options import check_not_negative
from pyro_models.runtime.parts import Start
from pyro_models.runtime.shards import Shard
from pyro_models.visualization.base import Visualization
from pyro_models.visualization.descent import descend
from pyro_models.visualization.repulsion import log_normaliser, normaliser

EARLY_STEPS = 100
EARLY_EXAGGERATION = 4.0
OUTLINE_SMOOTHING = 10
EXPANSION_STEPS = 20
FEW_POINTS, MANY_POINTS = 5000, 10_000
MAX_STRETCH = 10**0.25
"""A larger map needs more steps to expand. They stop growing at this factor, which 100,000 points reach."""
CACHED_POINTS = 80_000
USUAL_DIMENSION = 7
SAVED_SCALE = "breadth"
"""The name of `perplexity_scale` in saved models."""


class TSNE(Visualization):
    """The t-SNE loss: R = KL(p^X, p^V) + outline * (1 - cos(V, T)).

    p^X_ij = p(j | i) / N and p^V_ij = w_ij / Z, where w_ij = 1 / (1 + |v_i - v_j|^2). Leaving p^X
    unsymmetrised makes R a sum over points; its gradient in V is t-SNE's all the same.

    The KL barely depends on where distant groups lie, so the second term sets the global layout. T is the
    data's principal components, averaged over each neighbourhood so that the term does not part neighbours.

    It takes more neighbours to surround a point in more dimensions, so with `adaptive` the graph's
    perplexity is scaled by the intrinsic dimension, from 0.6 to 1.6 times. And since t-SNE fills a disc
    beyond 10,000 points, the attraction in R is then multiplied by (N / 10,000)^(1/4). In a fit that warms
    up on a sample, distances are also divided by the graph's `local_scales`.

    Args:
        weight: The strength of the map's factor: lambda = weight * N * D.
        outline: The weight of the global layout's term. 0 leaves plain t-SNE.
        adaptive: Whether the perplexity, the exaggeration and the distances adapt to the data, as above.
    """

    target: Tensor
    velocity: Tensor
    gains: Tensor
    perplexity_scale: Tensor
    local_scales: Tensor | None
    _edges: Edges | OrderedEdges | DirectedEdges | None = None
    _repulsion: Tensor | None = None
    steps = 400
    keeps_neighbours = True

    def __init__(self, weight: float = 0.01, outline: float = 1.2, adaptive: bool = True) -> None:
        super().__init__(weight)
        check_not_negative("outline", outline)
        self.outline, self.adaptive = outline, adaptive

    def setup(self, start: Start) -> None:
        super().setup(start)
        self._is_large = start.shard is not None
        self._exaggeration = max(1.0, start.total / MANY_POINTS) ** 0.25 if self.adaptive else 1.0
        stretch = min(self._exaggeration, MAX_STRETCH)
        self.steps, self._early = 10 * round(type(self).steps * stretch / 10), round(EARLY_STEPS * stretch**2)
        components = start.latents[:, : start.n_components] * start.spreads[: start.n_components]
        components = start.shard.whole(components) if start.shard else components
        self.register_buffer("target", pad(components, (0, start.n_components - components.shape[1])))
        self.register_buffer("velocity", torch.zeros_like(self.target))
        self.register_buffer("gains", torch.ones_like(self.target))
        self.register_buffer("perplexity_scale", self.target.new_ones(()))
        self.register_buffer(
            "local_scales", self.target.new_ones(start.total) if self.adaptive and self._is_large else None
        )

    def point_loss(self, x: Tensor, rows: Tensor, graph: NeighbourGraph) -> Tensor:
        scaled = {} if self.local_scales is None else {"local_scales": self.local_scales}
        log_p = graph.log_affinities(x, rows, self.perplexity_scale, **scaled).clamp(min=-40)
        offsets = self.embedding[graph.shard.numbers(rows), None] - self.embedding[graph.neighbours[rows]]
        return (log_p.exp() * (log_p + self._exaggeration * offsets.square().sum(-1).log1p())).sum(-1)

    def shared_loss(self) -> Tensor:
        points = self.embedding
        cosine = (points * self.target).sum() / _length(points)
        return log_normaliser(points) - math.log(len(points)) + self.outline * (1 - cosine)

    @torch.no_grad()
    def initialise(self, latents: Tensor, graph: NeighbourGraph) -> None:
        """Choose the perplexity, start from the data's principal components, and smooth those into T."""
        if self.adaptive:
            self.perplexity_scale.fill_(graph.dimension() / USUAL_DIMENSION).clamp_(0.6, 1.6)
        if self.local_scales is not None:
            self.local_scales = graph.local_scales()
        super().initialise(latents, graph)
        start = self.target / self.target[:, 0].std() + 0.01 * torch.randn_like(self.target)
        self._start_from(1e-4 * start)
        edges = self._edges or self._edges_of(graph)  # A subclass may replace `follow`.
        smooth = edges.average(self.target, OUTLINE_SMOOTHING)
        self.target = normalize(smooth - smooth.mean(0), dim=(0, 1))  # type: ignore[arg-type]

    @torch.no_grad()
    def follow(self, latents: Tensor, graph: NeighbourGraph) -> None:
        self._edges, self._repulsion = self._edges_of(graph), None

    def gradient(self, exaggeration: float = 1.0, *, reuse: bool = False) -> Tensor:
        """dR / dV at the posterior means, with exaggerated attraction. `reuse` keeps the last repulsion."""
        points = self.embedding.detach()
        if self._edges is None:
            raise InputError("the map has no edges, as after a large fit or a load; call `follow` first")
        shard = self._edges.shard if isinstance(self._edges, DirectedEdges) else Shard(len(points))
        if not reuse or self._repulsion is None:
            total, spread = normaliser(points, shard)
            self._repulsion = spread / total
        gradient = self._edges.attraction(points).contiguous().mul_(exaggeration * self._exaggeration)
        gradient[shard.own] += self._repulsion
        length, along = _length(points), points.flatten() @ self.target.flatten()
        gradient = shard.ranks.add_up(gradient).addcmul_(self.target, -self.outline / length)
        return gradient.addcmul_(points, self.outline * along / length**3)

    @torch.no_grad()
    def improve(self, step: int) -> None:
        """At a rate in proportion to N."""
        points, early = self.embedding, self._early
        if step == early:
            self.velocity, self.gains = torch.zeros_like(points), torch.ones_like(points)
        exaggeration = EARLY_EXAGGERATION if step < early else 1.0
        # Once the map has expanded, the repulsion changes slowly.
        reuse = len(points) > FEW_POINTS and step > early + EXPANSION_STEPS and step % 2 == 1
        gradient = self.gradient(exaggeration, reuse=reuse)
        descend(
            points, gradient, self.velocity, self.gains, len(points) / (4 * exaggeration * self._exaggeration)
        )

    def rest(self) -> None:
        if self._is_large:
            self._edges = self._repulsion = None

    def _edges_of(self, graph: NeighbourGraph) -> Edges | OrderedEdges | DirectedEdges:
        if self._is_large:
            self._edges = None  # So that the old and the new are not held together.
            return DirectedEdges(graph, self.perplexity_scale, self.local_scales)
        lists = graph.neighbours, graph.affinities(self.perplexity_scale)
        in_cache = len(graph.neighbours) <= CACHED_POINTS
        return Edges.symmetrised(*lists) if in_cache else OrderedEdges(*lists, graph.anchors[:, :8])

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        if prefix + "perplexity_scale" in destination:
            destination[prefix + SAVED_SCALE] = destination.pop(prefix + "perplexity_scale")

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *args: Any, **kwargs: Any) -> None:
        if prefix + SAVED_SCALE in state_dict:
            state_dict[prefix + "perplexity_scale"] = state_dict.pop(prefix + SAVED_SCALE)
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)


def _length(points: Tensor) -> Tensor:
    """|V|, kept away from zero, where the map starts."""
    return (points.flatten() @ points.flatten() + len(points)).sqrt()
