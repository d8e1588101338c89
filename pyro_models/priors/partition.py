"""The distributions over partitions that priors on a mixture's weights imply."""

import math
from typing import Any, ClassVar

import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import constraints
from torch.nn.functional import pad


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
        running = pad(-(-sticks).log1p().cumsum(-1).expm1(), (0, 1), value=1.0)
        levels = torch.rand(*sample_shape, *self.event_shape, dtype=running.dtype, device=running.device)
        labels = torch.searchsorted(running, levels)
        seen = torch.zeros_like(labels[..., 0])
        for label in labels.unbind(-1):
            label.clamp_(max=seen)
            seen = seen.maximum(label + 1)
        return labels

    def log_prob(self, value: Tensor) -> Tensor:
        sizes = _sizes(value).to(self.a)
        later = pad(sizes.flip(-1).cumsum(-1).flip(-1)[..., 1:], (0, 1))
        sizes, later = sizes[..., : len(self.a)], later[..., : len(self.a)]
        terms = _log_beta(self.a + (sizes - 1).clamp(min=0), self.b + later) - _log_beta(self.a, self.b)
        return terms.sum(-1)


class GibbsPartition(dist.TorchDistribution):
    """An exchangeable partition of n items whose probability has Gibbs form (Gnedin and Pitman 2006).

    With t clusters of m_j items, p(partition) = V_n(t) prod_j gamma (gamma + 1) ... (gamma + m_j - 1).
    A value is each item's cluster, (n,). How the clusters are numbered does not matter.

    Args:
        log_v: log V_n(t) for t = 1, ..., n, (n,).
        gamma: Positive.
    """

    arg_constraints: ClassVar[dict[str, Any]] = {}
    support = constraints.independent(constraints.nonnegative_integer, 1)

    def __init__(self, log_v: Tensor, gamma: float) -> None:
        self.log_v, self.gamma = log_v, gamma
        super().__init__(event_shape=log_v.shape)

    @property
    def a(self) -> Tensor:
        """(1,): given the rest, an item joins a cluster of m others with a weight of a + m - 1."""
        return self.log_v.new_full((1,), self.gamma + 1)

    @property
    def b(self) -> Tensor:
        """(n - 1,): and beside t clusters it starts a new one with the t-th of these weights."""
        return self.gamma * self.log_v.diff().exp()

    def sample(self, sample_shape: Any = ()) -> Tensor:
        """A restaurant process, under V_i(t) = (i + gamma t) V_{i+1}(t) + gamma V_{i+1}(t + 1)."""
        levels, size = [self.log_v], len(self.log_v)
        counts = torch.arange(1, size + 1, device=self.log_v.device).to(self.log_v)
        for seated in range(size - 1, 1, -1):
            stay, leave = levels[-1][:-1], levels[-1][1:] + math.log(self.gamma)
            levels.append(leave.logaddexp(stay + (seated + self.gamma * counts[:seated]).log()))
        sizes = self.log_v.new_zeros(torch.Size(sample_shape).numel(), size)
        labels, sizes[:, 0] = torch.zeros_like(sizes, dtype=torch.long), 1
        for item in range(1, size):
            clusters, openings = (sizes > 0).sum(1, keepdim=True), self.gamma * levels.pop().diff().exp()
            weights = (sizes + self.gamma * (sizes > 0)).scatter_(1, clusters, openings[clusters - 1])
            labels[:, item] = torch.multinomial(weights, 1)[:, 0]
            sizes.scatter_add_(1, labels[:, item, None], torch.ones_like(sizes[:, :1]))
        return labels.reshape(*sample_shape, size)

    def log_prob(self, value: Tensor) -> Tensor:
        sizes = _sizes(value)
        rising = (sizes.to(self.log_v) + self.gamma).lgamma() - math.lgamma(self.gamma)
        return self.log_v[(sizes > 0).sum(-1) - 1] + rising.sum(-1)


def _sizes(labels: Tensor) -> Tensor:
    """The clusters' sizes in their order of appearance, and then zeros."""
    same = labels[..., None] == labels[..., None, :]
    first = ~same.tril(-1).any(-1)
    order = (~first).to(torch.uint8).argsort(dim=-1, stable=True)
    return (same.sum(-1) * first).gather(-1, order)


def _log_beta(a: Tensor, b: Tensor) -> Tensor:
    return a.lgamma() + b.lgamma() - (a + b).lgamma()
