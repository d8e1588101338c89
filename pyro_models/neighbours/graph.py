"""The k-nearest-neighbour graph, and its affinities p^X."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from pyro_models.neighbours import search
from pyro_models.neighbours.affinities import affinities, intrinsic_dimension, log_affinities
from pyro_models.neighbours.distances import distances_to
from pyro_models.neighbours.inverted_file import InvertedFile
from pyro_models.runtime.options import check_not_negative, check_positive
from pyro_models.runtime.parts import Part, Start
from pyro_models.runtime.products import inner_products
from pyro_models.runtime.shards import Shard, row_blocks

LIFT, LIFT_COLUMNS = 0.5, 24
"""The default `lift` is LIFT + LIFT_COLUMNS / D. With few columns, angles would bend the data's shapes."""
CANDIDATES, SCALE_NEIGHBOURS = 45, 10
EXACT_LIMIT = 20_000
"""Rows up to which all pairs are compared on a CPU. A GPU does so at ten times as many."""
SEARCH_COLUMNS, SEARCH_VARIANCE = 160, 0.9
"""Wider rows are searched in this many principal components: always beyond EXACT_LIMIT, and beyond SAMPLE if
those hold this share of the variance. The distances to the candidates are then measured in full."""
BLOCK, BLOCK_CELLS = 2**14, 2**20
SAMPLE = 5000
DIMENSION_SAMPLE = 20_000
LARGE_RESIDUAL = 0.3
"""From this share of the rows' sum of squares, a residual counts only as far as it is structured."""
CHANCE_RANK = 0.35
"""About what `structured_share` finds for Gaussian noise."""
Denoised = Callable[[slice], tuple[Tensor, Tensor]]
"""From a slice of the points to their features, with any gaps filled, and the GP's reconstruction of them."""


class NeighbourGraph(Part):
    """Each point's neighbours, which the map and the clusters share.

    Distances are those between ARD-weighted latents, plus those between the rows. Each point's candidate
    neighbours are found once, after the warm-up; their affinities follow the latents from then on.

    Args:
        perplexity: The effective number of neighbours, as in t-SNE.
        data_weight: The weight of the rows' distances. 0 uses the latents alone.
        denoise: Whether a row counts as the GP's reconstruction of it, plus as much of the residual as is not
            noise.
        angular: Whether both distances are measured on a sphere. That is cosine distance for points far from
            the centre, and Euclidean distance near it, where angles are noise.
        lift: How far the sphere's centre is from the data's plane, in root-mean-square radii. The larger, the
            nearer to Euclidean. None is 0.5 + 24 / D for D columns.
    """

    neighbours: Tensor
    data_distances: Tensor
    anchors: Tensor
    scales: Tensor
    centre: Tensor
    radius: Tensor
    row_radius: Tensor
    row_weight: Tensor
    residual_share: Tensor

    def __init__(
        self,
        perplexity: float = 10.0,
        data_weight: float = 1.0,
        denoise: bool = True,
        angular: bool = True,
        *,
        lift: float | None = None,
    ) -> None:
        super().__init__()
        check_positive("perplexity", perplexity)
        check_not_negative("data_weight", data_weight)
        self.perplexity, self.data_weight = perplexity, data_weight
        if lift is not None:
            check_positive("lift", lift)
        self.denoise, self.angular, self.lift = denoise, angular, lift

    def setup(self, start: Start) -> None:
        count, dims = start.latents.shape
        self.shard = start.shard or Shard(count)
        """The points that have lists here. `anchors` has every point, and `neighbours` numbers them all."""
        shape = (count, min(start.total - 1, max(CANDIDATES, round(3 * self.perplexity))))
        self._lift = self.lift or LIFT + LIFT_COLUMNS / start.features.shape[1]
        zeros = start.latents.new_zeros
        self.register_buffer("neighbours", zeros(shape, dtype=torch.int32 if start.shard else torch.long))
        self.register_buffer("data_distances", zeros(shape))
        self.register_buffer("anchors", zeros(start.total, dims + 1))
        for name in ("scales", "centre"):
            self.register_buffer(name, zeros(dims))
        for name in ("radius", "row_radius", "row_weight", "residual_share"):
            self.register_buffer(name, zeros(()) + 1)

    @property
    def usable_perplexity(self) -> float:
        """At most a third of the other points."""
        return float(self._scaled_perplexity(1.0))

    @torch.no_grad()
    def update_latents(self, latents: Tensor, inverse_lengthscales: Tensor) -> None:
        """Measure distances from these posterior means, (N, Q). The candidate neighbours do not change."""
        shard, blocks = self.shard, row_blocks(len(latents), BLOCK)
        self.scales, self.centre = inverse_lengthscales, shard.mean(latents)
        squares = torch.cat([self.weighted(latents[rows]).square().sum(1) for rows in blocks])
        self.radius = shard.mean(squares).sqrt().clamp(min=1e-12)
        own = self.anchors.zero_()[shard.own]
        for rows in blocks:
            own[rows] = self.place_latents(latents[rows])
        shard.ranks.add_up(self.anchors)

    def connect(
        self, latents: Tensor, inverse_lengthscales: Tensor, features: Tensor, reconstruction: Tensor
    ) -> None:
        """Find each point's candidate neighbours.

        Args:
            latents: The posterior means, (N, Q).
            inverse_lengthscales: The kernel's ARD weights, (Q,).
            features: The rows, with missing cells filled, (N, D).
            reconstruction: The GP's mean at `latents`, (N, D).
        """
        self.connect_rows(latents, inverse_lengthscales, lambda rows: (features[rows], reconstruction[rows]))

    @torch.no_grad()
    def connect_rows(self, latents: Tensor, inverse_lengthscales: Tensor, denoised: Denoised) -> None:
        """As `connect`, with the features and their reconstruction made for a few rows at a time."""
        self.update_latents(latents, inverse_lengthscales)
        shard, sample = self.shard, slice(None, None, -(-self.shard.total // SAMPLE))
        self._weigh_rows(*denoised(sample), self.anchors[shard.own][sample])
        placed = self.place_all(denoised, len(latents))
        points, axes = [self.anchors[shard.own], placed], self.search_axes(placed)
        if axes is not None:
            points[1] = inner_products(placed, axes)

        barred = shard.numbers(torch.arange(len(latents), device=latents.device))
        lists = search.Shortlists(self.data_distances, self.neighbours, barred)
        lists.clear()
        if shard.is_whole and shard.total <= EXACT_LIMIT * (10 if latents.is_cuda else 1):
            lists.offer_all(*[torch.cat(points, 1)] * 2)
        else:
            InvertedFile(points, shard).search(points, lists)
        for first, others in shard.blocks(placed, -(-shard.total // shard.ranks.size)):
            for rows in row_blocks(len(placed), BLOCK):
                places = self.neighbours[rows] - first
                held = (places >= 0) & (places < len(others))
                found = distances_to(placed[rows], others, places * held)
                self.data_distances[rows] = found.where(held, self.data_distances[rows])

    def place_all(self, denoised: Denoised, count: int) -> Tensor:
        """`place_rows` for `count` rows, (count, D + 1)."""
        width = self.place_rows(*denoised(slice(1))).shape[1]
        placed = self.anchors.new_empty(count, width)
        for rows in row_blocks(count, max(256, BLOCK_CELLS // width)):
            placed[rows] = self.place_rows(*denoised(rows))
        return placed

    def search_axes(self, placed: Tensor) -> Tensor | None:
        """Fewer directions, (SEARCH_COLUMNS, D + 1), in which to search many wide rows; or None for all."""
        if self.shard.total <= SAMPLE or placed.shape[1] <= SEARCH_COLUMNS:
            return None
        sample = self.shard.take(placed, self.shard.spaced(SAMPLE, placed.device))
        sample -= sample.mean(0)
        _, spreads, axes = torch.svd_lowrank(sample, SEARCH_COLUMNS, niter=1)
        self.shard.ranks.broadcast(axes)
        faithful = spreads.square().sum() > SEARCH_VARIANCE * sample.square().sum()
        return axes.T if self.shard.total > EXACT_LIMIT or self.shard.ranks.any(bool(faithful))[0] else None

    def _weigh_rows(self, features: Tensor, reconstruction: Tensor, anchors: Tensor) -> None:
        """From a sample of the rows. Each rank has one of its own, and their estimates are averaged."""
        self.row_weight.fill_(self.data_weight)
        if self.denoise:
            residual = features - reconstruction
            left_out = self._pooled((residual.square().sum() / features.square().sum()).clamp(max=1))
            structured = self._pooled(structured_share(residual, anchors))
            # A small residual does no harm as noise, and may be detail that the GP has yet to learn.
            self.residual_share = structured.maximum(1 - left_out / LARGE_RESIDUAL)
            # The more structure the latents leave out, the more weight the rows get.
            self.row_weight *= 1 + 2 * structured * left_out
        self.row_radius = self._pooled(_radius(reconstruction.lerp(features, self.residual_share)))

    def _pooled(self, estimate: Tensor) -> Tensor:
        return self.shard.ranks.add_up(estimate) / self.shard.ranks.size

    def weighted(self, x: Tensor) -> Tensor:
        """x / l, centred."""
        return (x - self.centre) * self.scales

    def place_latents(self, x: Tensor) -> Tensor:
        return self._place(self.weighted(x), self.radius)

    def place_rows(self, features: Tensor, reconstruction: Tensor) -> Tensor:
        denoised = reconstruction.lerp(features, self.residual_share.to(features))
        return self._place(denoised, self.row_radius).mul_(self.row_weight.sqrt())

    def distances(self, rows: slice | Tensor = slice(None)) -> Tensor:
        """Squared, from each posterior mean to its candidates, (N, k)."""
        latent = distances_to(self.anchors[self.shard.own][rows], self.anchors, self.neighbours[rows])
        return latent.add_(self.data_distances[rows])

    def dimension(self) -> float:
        """The data's intrinsic dimension, estimated from those distances."""
        every = -(-len(self.anchors) // DIMENSION_SAMPLE)
        return self.pooled(intrinsic_dimension(self.distances(slice(None, None, every))))

    def pooled(self, estimate: float) -> float:
        """The mean of the estimates that the ranks have made from their own points."""
        return float(self._pooled(self.radius.new_tensor(estimate, dtype=torch.float64)))

    def log_affinities(
        self,
        x: Tensor,
        rows: Tensor,
        perplexity_scale: float | Tensor = 1.0,
        local_scales: Tensor | None = None,
    ) -> Tensor:
        """log p(j | i) for latents x of the given rows, (B, k). The candidates stay at their means."""
        distances = (
            distances_to(self.place_latents(x), self.anchors, self.neighbours[rows])
            + self.data_distances[rows]
        )
        return log_affinities(
            self._rescaled(distances, rows, local_scales), self._scaled_perplexity(perplexity_scale)
        )

    def affinities(
        self,
        perplexity_scale: float | Tensor = 1.0,
        rows: slice | Tensor = slice(None),
        local_scales: Tensor | None = None,
    ) -> Tensor:
        """p(j | i) at the posterior means, (N, k), with the perplexity multiplied by `perplexity_scale`."""
        distances = self._rescaled(self.distances(rows), rows, local_scales)
        return affinities(distances, self._scaled_perplexity(perplexity_scale))

    def local_scales(self) -> Tensor:
        """(N,): each point's root mean square distance to its nearest few.

        With the squared distance to each candidate divided by the candidate's scale, a point in a dense
        region is no longer everyone's neighbour (Zelnik-Manor and Perona 2004).
        """
        count, blocks = (
            min(SCALE_NEIGHBOURS, self.neighbours.shape[1]),
            row_blocks(len(self.neighbours), BLOCK),
        )
        squares = torch.cat(
            [self.distances(rows).topk(count, largest=False).values.mean(1) for rows in blocks]
        )
        return self.shard.whole(squares).clamp(min=1e-12).sqrt()

    def _rescaled(self, distances: Tensor, rows: slice | Tensor, local_scales: Tensor | None) -> Tensor:
        return distances if local_scales is None else distances / local_scales[self.neighbours[rows]]

    def _scaled_perplexity(self, perplexity_scale: float | Tensor) -> Tensor:
        most = max(1.0, (len(self.anchors) - 1) / 3)
        one = self.radius.new_ones((), dtype=torch.float64)
        return (one * perplexity_scale * self.perplexity).clamp(1.0, most)

    def _place(self, centred: Tensor, radius: Tensor) -> Tensor:
        if self.angular:
            return normalize(pad(centred / radius, (0, 1), value=self._lift), dim=-1)
        return pad(centred / radius, (0, 1))


def structured_share(residual: Tensor, latents: Tensor) -> Tensor:
    """1 if rows with like residuals are also near in the latents, and 0 if they are no nearer than by chance.

    What the latents miss in text (rare words) is of the first kind, and in gene counts of the second.
    """
    directions, queries = normalize(residual, dim=1), slice(None, None, -(-len(residual) // 1000))
    alike = search.nearest(directions[queries], directions, min(4, len(residual)))[1][:, 1:]
    distances = torch.cdist(latents[queries], latents)
    ranks = [(distances < to_alike[:, None]).float().mean(1) for to_alike in distances.gather(1, alike).T]
    return (1 - torch.cat(ranks).median() / CHANCE_RANK).clamp(0, 1).to(residual)


def _radius(centred: Tensor) -> Tensor:
    radius: Tensor = torch.linalg.vector_norm(centred, dim=1).square().mean().sqrt()
    return radius.clamp(min=1e-12)
