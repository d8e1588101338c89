"""The distribution over partitions that a stick-breaking prior implies."""

from typing import Any, ClassVar

import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import constraints
from torch.nn.functional import pad

from pyro_models.priors.mixture import log_stick_weights


class StickBreakingPartition(dist.TorchDistribution):
    """A partition of `size` items, with the sticks integrated out (Pitman 1995).

    The j-th cluster to appear has the weight pi_j = psi_j prod_{i<j} (1 - psi_i), psi_j ~ Beta(a_j, b_j).
    Each item joins cluster j with probability pi_j, or else starts the next. If cluster j has m_j items,

        p(partition) = prod_j B(a_j + m_j - 1, b_j + sum_{i>j} m_i) / B(a_j, b_j).

    For the Dirichlet and Pitman-Yor processes this is the Chinese restaurant process. A value is each item's
    cluster, (size,). How the clusters are numbered does not matter.

    Args:
        a: (T - 1,). There are at most T clusters: the last takes the weight that is left.
        b: (T - 1,).
        size: The number of items, at most T.
    """

    arg_constraints: ClassVar[dict[str, Any]] = {}
    support = constraints.independent(constraints.nonnegative_integer, 1)

    def __init__(self, a: Tensor, b: Tensor, size: int) -> None:
        self.a, self.b = a[:size], b[:size]
        super().__init__(event_shape=torch.Size([size]))

    def sample(self, sample_shape: Any = ()) -> Tensor:
        sticks = dist.Beta(self.a, self.b).sample(sample_shape) if len(self.a) else self.a
        running = log_stick_weights(sticks.log(), (-sticks).log1p()).exp().cumsum(-1)
        levels = torch.rand(*sample_shape, *self.event_shape, dtype=running.dtype, device=running.device)
        labels = torch.searchsorted(running, levels)
        seen = torch.zeros_like(labels[..., 0])
        for label in labels.unbind(-1):
            label.clamp_(max=seen)
            seen = seen.maximum(label + 1)
        return labels

    def log_prob(self, value: Tensor) -> Tensor:
        same = value[..., None] == value[..., None, :]
        first = ~same.tril(-1).any(-1)
        order = (~first).to(torch.uint8).argsort(dim=-1, stable=True)
        sizes = (same.sum(-1) * first).gather(-1, order).to(self.a)
        later = pad(sizes.flip(-1).cumsum(-1).flip(-1)[..., 1:], (0, 1))
        sizes, later = sizes[..., : len(self.a)], later[..., : len(self.a)]
        terms = _log_beta(self.a + (sizes - 1).clamp(min=0), self.b + later) - _log_beta(self.a, self.b)
        return terms.sum(-1)


def _log_beta(a: Tensor, b: Tensor) -> Tensor:
    return a.lgamma() + b.lgamma() - (a + b).lgamma()
