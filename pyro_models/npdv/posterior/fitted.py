"""A trained program, with the encoding of the columns and the index from rows to points."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pyro_models.npdv.inputs.emptiness import Emptiness
from pyro_models.npdv.inputs.encoding import Encoding
from pyro_models.npdv.inputs.far_groups import FarGroups
from pyro_models.npdv.inputs.side.inputs import SideInputs
from pyro_models.npdv.posterior.imputation import Imputer
from pyro_models.npdv.posterior.lookup import GraphIndex, Twins
from pyro_models.npdv.posterior.new_rows import Predictor
from pyro_models.npdv.posterior.partitions import Partitions, mean_weights
from pyro_models.npdv.program import Moments, Program
from pyro_models.priors import MixturePrior

ACTIVE_RELEVANCE = 0.02
ACTIVE_SIGNAL = 0.5
REGRESSION_POINTS, RIDGE = 8192, 0.01
FULL_TRUNCATION = 0.9


@dataclass(eq=False)
class Fitted:
    """The program's points are the distinct rows. Row n of the data is point `point_of[n]`."""

    program: Program
    encoding: Encoding
    fingerprints: NDArray[np.int64]
    point_of: NDArray[np.intp]
    far_groups: FarGroups | None = None
    side: SideInputs = field(default_factory=SideInputs)
    emptiness: Emptiness = Emptiness.MISSING
    sample_size: int | None = None
    """The rows that the warm-up trained on, if not all."""

    @cached_property
    def first_rows(self) -> NDArray[np.intp]:
        """Each point's first row."""
        return np.unique(self.point_of, return_index=True)[1]

    @cached_property
    def empty_points(self) -> NDArray[np.bool_]:
        """True for a point with no cells. A row of zeros adds nothing to its fingerprint."""
        assert self.program.data.y is not None
        blank = np.zeros_like(self.fingerprints)
        if self.side.covariates:
            blank = self.side.covariates.take(self.first_rows).mixed_into(blank)
        zeros = (self.fingerprints == blank) & (self.emptiness is Emptiness.ZEROS)
        return np.asarray(self.program.data.y.isnan().all(1).cpu().numpy() | zeros)

    @cached_property
    def counted(self) -> NDArray[np.bool_]:
        """(N,): True for the rows that count in the clusters, which are those that are not empty."""
        counted = ~self.empty_points[self.point_of]
        return counted if counted.any() and self.emptiness is not Emptiness.COUNTED else counted | True

    @cached_property
    def moments(self) -> Moments:
        return self.program.moments()

    @cached_property
    def denoised(self) -> tuple[Tensor, Tensor]:
        """The points' features with gaps filled, and the GP's reconstruction of them."""
        return self.program.denoised(self.moments[0], slice(None))

    @cached_property
    def twins(self) -> Twins:
        return Twins(self.program.data)

    @cached_property
    def index(self) -> GraphIndex:
        return GraphIndex(self.program, self.moments[0])

    @cached_property
    def regression(self) -> Tensor:
        """(D, Q): ridge regression from the features to the latents' means, on a sample of the points."""
        rows = slice(None, None, -(-len(self.fingerprints) // REGRESSION_POINTS))
        features, means = (
            self.program.denoised(self.moments[0], rows)[0].double(),
            self.moments[0][rows].double(),
        )
        gram = features.T @ features / len(features)
        gram.diagonal().add_(RIDGE)
        return torch.linalg.solve(gram, features.T @ means / len(features))  # type: ignore[no-any-return]

    @cached_property
    def imputation_scale(self) -> float:
        """The factor that calibrates the standard deviations of imputed cells."""
        return self.imputer(Predictor(self), 1.0).calibrate()

    def imputer(self, predictor: Predictor, scale: float) -> Imputer:
        return Imputer(predictor, self.program.data, self.encoding, self.denoised, scale)

    @property
    def has_mixture(self) -> bool:
        return isinstance(self.program.model.prior, MixturePrior)

    def is_truncated(self, n_clusters: int) -> bool:
        """Whether the clusters nearly fill the mixture's components."""
        return self.has_mixture and n_clusters >= FULL_TRUNCATION * len(
            self.program.model.clustering.cluster_of
        )

    def by_row(self, values: Tensor) -> NDArray[np.float64]:
        """Per-point values, repeated for each row of the data."""
        return np.asarray(values.detach().cpu().numpy()[self.point_of], np.float64)

    def find(self, fingerprints: NDArray[np.int64]) -> NDArray[np.intp]:
        """The point that each row is, or -1."""
        order = np.argsort(self.fingerprints)
        nearest = order[
            np.searchsorted(self.fingerprints, fingerprints, sorter=order).clip(max=len(order) - 1)
        ]
        return np.where(self.fingerprints[nearest] == fingerprints, nearest, -1)

    def named_partitions(self, resolution: float = 1.0) -> Partitions:
        """Draws of each component's cluster among those reported, which are numbered by size, largest first.

        A group of components that is the likeliest of no counted row is not a cluster.
        """
        model = self.program.model
        sizes = model.prior.counts.cpu().numpy() if isinstance(model.prior, MixturePrior) else np.ones(1)
        draws = model.clustering.named_partitions(resolution, sizes)
        named = self._partitions(draws)
        rows = np.bincount(named.likeliest_clusters()[self.point_of[self.counted]])
        return named.renumbered(np.argsort(-rows, kind="stable")[: np.count_nonzero(rows)])

    def partitions(self) -> Partitions:
        """Draws of each component's cluster, numbered in no way that lasts from one draw to the next."""
        clustering = self.program.model.clustering
        draws = clustering.partitions()
        if len(draws) == 1 and not clustering.counts_new_clusters:
            return self.named_partitions()
        return self._partitions(draws)

    def _partitions(self, draws: NDArray[np.intp]) -> Partitions:
        model, empty = self.program.model, np.unique(self.point_of[~self.counted])
        return Partitions(model.clustering, len(self.fingerprints), draws, empty, mean_weights(model.prior))

    def relevance(self) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """Each latent's spread over its length scale, as a share of the largest; and whether it is in use.

        ARD prunes a latent in two ways: its length scale grows, and its posterior falls back to the prior.
        """
        mean, variance = self.program.lean_moments() if self.program.is_large else self.moments
        spread = mean.std(0) * self.program.model.graph.scales
        relevance = spread / spread.max().clamp(min=1e-30)
        signal = mean.var(0) / (mean.var(0) + variance.mean(0))
        active = (relevance >= ACTIVE_RELEVANCE) & (signal >= ACTIVE_SIGNAL)
        return relevance.double().cpu().numpy(), active.cpu().numpy()
