"""A factor on all the rates of a row of counts, such as a cell's sequencing depth."""

from typing import Any

import numpy as np
import pyro.distributions as dist
import torch
from scipy import sparse
from torch import Tensor, nn

LEAST_SPREAD = 0.1


class SizeFactor(nn.Module):
    """log s_n ~ N(0, spread^2), where `spread` is that of the fitted rows.

    q(log s_n) is a Gaussian about the log of the row's total over the total that its observed columns have on
    average, with the precision that so many Poisson counts give. It has no parameters, so new rows and rows
    with missing cells get theirs in the same way.

    Args:
        y: The counts, with NaN for a missing cell, (N, D).
    """

    means: Tensor
    spread: Tensor

    def __init__(self, y: Tensor) -> None:
        super().__init__()
        self.register_buffer("means", y.nanmean(0))
        self.register_buffer("spread", self._estimate(y).square().mean().sqrt().clamp(min=LEAST_SPREAD))

    def prior(self) -> dist.Normal:
        return dist.Normal(torch.zeros_like(self.spread), self.spread)

    def posterior(self, y: Tensor) -> dist.Normal:
        """q(log s) for rows of counts, (B, D), with the batch shape (B,)."""
        return dist.Normal(self._estimate(y), (y.nansum(-1) + self.spread**-2).rsqrt())

    def _estimate(self, y: Tensor) -> Tensor:
        return y.nansum(-1).log1p() - ((~y.isnan()).to(y) @ self.means.to(y)).log1p()


def at_equal_depth(counts: Any) -> Any:
    """Each row over the mean of its observed cells. A row of zeros stays as it is."""
    if sparse.issparse(counts):
        means = np.ravel(counts.sum(1)) / counts.shape[1]
        return sparse.diags_array(1 / np.where(means > 0, means, 1)) @ counts
    totals, cells = np.nansum(counts, 1, keepdims=True), (~np.isnan(counts)).sum(1, keepdims=True)
    return counts * (cells / np.where(totals > 0, totals, 1)).astype(counts.dtype)
