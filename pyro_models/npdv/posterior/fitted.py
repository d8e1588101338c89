"""A trained program, with the encoding of the columns and the index from rows to points."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import one_hot

from pyro_models.npdv.inputs.encoding import Encoding
from pyro_models.npdv.inputs.far_groups import FarGroups
from pyro_models.npdv.posterior.imputation import Imputer
from pyro_models.npdv.posterior.new_rows import Predictor
from pyro_models.npdv.program import Moments, Program
from pyro_models.priors import MixturePrior

ACTIVE_RELEVANCE = 0.02
ACTIVE_SIGNAL = 0.5
BLOCK = 8192


@dataclass(eq=False)
class Fitted:
    """The program's points are the distinct rows. Row n of the data is point `point_of[n]`."""

    program: Program
    encoding: Encoding
    fingerprints: NDArray[np.int64]
    point_of: NDArray[np.intp]
    far_groups: FarGroups | None = None

    @cached_property
    def moments(self) -> Moments:
        return self.program.moments()

    @cached_property
    def denoised(self) -> tuple[Tensor, Tensor]:
        """The points' features with gaps filled, and the GP's reconstruction of them."""
        model = self.program.model
        with torch.no_grad():
            return model.likelihood.denoised(model.kernel, self.moments[0], self.program.data)

    @cached_property
    def imputation_scale(self) -> float:
        """The factor that calibrates the standard deviations of imputed cells."""
        return self.imputer(Predictor(self), 1.0).calibrate()

    def imputer(self, predictor: Predictor, scale: float) -> Imputer:
        return Imputer(predictor, self.program.data, self.encoding, self.denoised, scale)

    @property
    def has_mixture(self) -> bool:
        return isinstance(self.program.model.prior, MixturePrior)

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

    def membership(self, resolution: float = 1.0) -> Tensor:
        """(K, C), 1 where a component belongs to a cluster. Clusters are numbered by size, largest first.

        A group of components that is no point's likeliest is not a cluster.
        """
        clustering = self.program.model.clustering
        groups = one_hot(
            clustering.cluster_of if resolution == 1 else clustering.regrouped(resolution)
        ).double()
        likeliest = cluster_probabilities(clustering.logits, groups).argmax(1).cpu().numpy()
        sizes = np.bincount(likeliest[self.point_of])
        return groups[:, np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)].tolist()]

    def relevance(self) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """Each latent's spread over its length scale, as a share of the largest; and whether it is in use.

        ARD prunes a latent in two ways: its length scale grows, and its posterior falls back to the prior.
        """
        mean, variance = self.moments
        spread = mean.std(0) * self.program.model.graph.scales
        relevance = spread / spread.max().clamp(min=1e-30)
        signal = mean.var(0) / (mean.var(0) + variance.mean(0))
        active = (relevance >= ACTIVE_RELEVANCE) & (signal >= ACTIVE_SIGNAL)
        return relevance.double().cpu().numpy(), active.cpu().numpy()


def cluster_probabilities(logits: Tensor, membership: Tensor) -> Tensor:
    """(B, C) from the components' logits: a cluster's probability is the sum of its components'."""
    unused, blocks = ~membership.any(1), logits.split(BLOCK)
    sums = torch.cat(
        [block.double().masked_fill(unused, -torch.inf).softmax(1) @ membership for block in blocks]
    )
    return sums.div_(sums.sum(1, keepdim=True))
