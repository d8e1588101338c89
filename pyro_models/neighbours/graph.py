"""The k-nearest-neighbour graph, and its affinities p^X."""

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from pyro_models.neighbours import search
from pyro_models.neighbours.affinities import affinities, intrinsic_dimension, log_affinities
from pyro_models.neighbours.distances import distances_to
from pyro_models.runtime.options import check_not_negative, check_positive
from pyro_models.runtime.parts import Part, Start

LIFT, LIFT_COLUMNS = 0.5, 24
"""The default `lift` is LIFT + LIFT_COLUMNS / D. With few columns, angles would bend the data's shapes."""
CANDIDATES = 45
SEARCH_COLUMNS = 160
SAMPLE = 5000
DIMENSION_SAMPLE = 20_000
LARGE_RESIDUAL = 0.3
"""From this share of the rows' sum of squares, a residual counts only as far as it is structured."""
CHANCE_RANK = 0.35
"""About what `structured_share` finds for Gaussian noise."""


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
        shape = (count, min(count - 1, max(CANDIDATES, round(3 * self.perplexity))))
        self._lift = self.lift or LIFT + LIFT_COLUMNS / start.features.shape[1]
        zeros = start.latents.new_zeros
        self.register_buffer("neighbours", zeros(shape, dtype=torch.long))
        self.register_buffer("data_distances", zeros(shape))
        self.register_buffer("anchors", zeros(count, dims + 1))
        for name in ("scales", "centre"):
            self.register_buffer(name, zeros(dims))
        for name in ("radius", "row_radius", "row_weight", "residual_share"):
            self.register_buffer(name, zeros(()) + 1)

    @property
    def usable_perplexity(self) -> float:
        """At most a third of the other points."""
        return float(self._scaled_perplexity(1.0))

    def update_latents(self, latents: Tensor, inverse_lengthscales: Tensor) -> None:
        """Measure distances from these posterior means, (N, Q). The candidate neighbours do not change."""
        self.scales, self.centre = inverse_lengthscales, latents.mean(0)
        self.radius = _radius(self.weighted(latents))
        self.anchors = self.place_latents(latents)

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
        self.update_latents(latents, inverse_lengthscales)
        self.row_weight.fill_(self.data_weight)
        if self.denoise:
            rows = slice(None, None, -(-len(features) // SAMPLE))
            residual = features[rows] - reconstruction[rows]
            left_out = (residual.square().sum() / features[rows].square().sum()).clamp(max=1)
            structured = structured_share(residual, self.anchors[rows])
            # A small residual does no harm as noise, and may be detail that the GP has yet to learn.
            self.residual_share = structured.maximum(1 - left_out / LARGE_RESIDUAL)
            # The more structure the latents leave out, the more weight the rows get.
            self.row_weight *= 1 + 2 * structured * left_out
        self.row_radius = _radius(reconstruction.lerp(features, self.residual_share))
        searched = placed = self.place_rows(features, reconstruction)
        if len(searched) > search.EXACT_LIMIT and searched.shape[1] > SEARCH_COLUMNS:
            sample = searched[:: len(searched) // search.EXACT_LIMIT]
            searched = searched @ torch.svd_lowrank(sample, SEARCH_COLUMNS)[2]
        self.neighbours = search.neighbours(torch.cat([self.anchors, searched], 1), self.neighbours.shape[1])
        self.data_distances = distances_to(placed, placed, self.neighbours)

    def weighted(self, x: Tensor) -> Tensor:
        """x / l, centred."""
        return (x - self.centre) * self.scales

    def place_latents(self, x: Tensor) -> Tensor:
        return self._place(self.weighted(x), self.radius)

    def place_rows(self, features: Tensor, reconstruction: Tensor) -> Tensor:
        denoised = reconstruction.lerp(features, self.residual_share.to(features))
        return self._place(denoised, self.row_radius).mul_(self.row_weight.sqrt())

    def distances(self, rows: slice = slice(None)) -> Tensor:
        """Squared, from each posterior mean to its candidates, (N, k)."""
        latent = distances_to(self.anchors[rows], self.anchors, self.neighbours[rows])
        return latent.add_(self.data_distances[rows])

    def dimension(self) -> float:
        """The data's intrinsic dimension, estimated from those distances."""
        every = -(-len(self.anchors) // DIMENSION_SAMPLE)
        return intrinsic_dimension(self.distances(slice(None, None, every)))

    def log_affinities(self, x: Tensor, rows: Tensor, perplexity_scale: float | Tensor = 1.0) -> Tensor:
        """log p(j | i) for latents x of the given rows, (B, k). The candidates stay at their means."""
        latent = distances_to(self.place_latents(x), self.anchors, self.neighbours[rows])
        return log_affinities(latent + self.data_distances[rows], self._scaled_perplexity(perplexity_scale))

    def affinities(self, perplexity_scale: float | Tensor = 1.0) -> Tensor:
        """p(j | i) at the posterior means, (N, k), with the perplexity multiplied by `perplexity_scale`."""
        return affinities(self.distances(), self._scaled_perplexity(perplexity_scale))

    def _scaled_perplexity(self, perplexity_scale: float | Tensor) -> Tensor:
        most = max(1.0, (len(self.neighbours) - 1) / 3)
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
