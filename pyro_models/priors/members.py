"""The points that a mixture's components are fitted to."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

from pyro_models.priors.components import Statistics, powers
from pyro_models.runtime.distributed import Ranks
from pyro_models.runtime.parts import ALONE

ROWS = 8192
NEGLIGIBLE = 1e-3
Unions = NDArray[np.bool_]
"""(M, K'): the components that each of M unions is made of."""


@dataclass(frozen=True)
class Members:
    """q(z) and q(x) of N points.

    Args:
        weights: The responsibilities of the first K' components, as a SciPy matrix, (N, K').
        mean: The mean of q(x), (N, Q).
        variance: Its variance, (N, Q), or (Q,) if all points have the same.
        ranks: The processes that hold the other points, which only `statistics` counts.
    """

    weights: Any
    mean: Tensor
    variance: Tensor
    ranks: Ranks = ALONE

    @property
    def count(self) -> int:
        return int(self.weights.shape[1])

    def statistics(self, components: int) -> Statistics:
        """With zeros for those of the `components` that come after the first K'."""
        sums, variance = (
            np.zeros((components, 1 + 2 * self.mean.shape[1])),
            self.variance.expand_as(self.mean),
        )
        for rows in (slice(first, first + ROWS) for first in range(0, len(self.mean), ROWS)):
            sums[: self.count] += self.weights[rows].T @ powers(self.mean[rows], variance[rows]).cpu().numpy()
        return Statistics.split(self.ranks.add_up(torch.from_numpy(sums).to(self.mean.device)))

    def pruned(self) -> "Members":
        """Without negligible responsibilities. Each point keeps its total."""
        totals = self.weights.sum(1)
        kept = self.weights.multiply(self.weights.copy() >= NEGLIGIBLE)  # Comparing sorts in place.
        return replace(self, weights=sparse.diags_array(totals / kept.sum(1).clip(min=1e-300)) @ kept)

    def pooled(self, unions: Unions) -> "Members":
        """With a column for each union. A point may then be in several."""
        return replace(self, weights=self.weights @ sparse.csr_array(unions.T.astype(float)))

    @cached_property
    def pairs(self) -> "Pairs":
        entries, device = sparse.csc_array(self.weights).tocoo(), self.mean.device
        rows, columns = (torch.from_numpy(index).to(device, torch.long) for index in entries.coords)
        weights = torch.from_numpy(entries.data).to(device, torch.float64)
        return Pairs(columns, weights, self.mean[rows], self.variance.expand_as(self.mean)[rows], self.count)


@dataclass(frozen=True)
class Pairs:
    """Each of P pairs of a point and a component that it may be in, in the order of the `count` components.

    `components` and `weights` are (P,); the point's `mean` and `variance` are (P, Q).
    """

    components: Tensor
    weights: Tensor
    mean: Tensor
    variance: Tensor
    count: int

    def totals(self, values: Tensor) -> Tensor:
        """The weighted sum of `values`, (P, ...), in each component, in float64."""
        weighted = self.weights.view(-1, *[1] * (values.ndim - 1)) * values
        return weighted.new_zeros(self.count, *values.shape[1:]).index_add_(0, self.components, weighted)

    @cached_property
    def counts(self) -> Tensor:
        return self.totals(torch.ones_like(self.weights))
