"""The guide's distributions for the discrete sites."""

from typing import Any, ClassVar

import pyro.distributions as dist
import torch
from torch import Tensor
from torch.distributions import constraints


class SparseCategorical(dist.TorchDistribution):
    """A categorical over `count` values, of which only `values`, (B, m), have probability: exp(`logits`)."""

    arg_constraints: ClassVar[dict[str, Any]] = {}

    def __init__(self, values: Tensor, logits: Tensor, count: int) -> None:
        self.values, self.logits, self.count = values, logits.log_softmax(-1), count
        super().__init__(values.shape[:-1])

    @constraints.dependent_property(is_discrete=True, event_dim=0)
    def support(self) -> Any:
        return constraints.integer_interval(0, self.count - 1)

    def sample(self, sample_shape: Any = ()) -> Tensor:
        """Draws one random number a point. torch.multinomial draws m, which takes a tenth of a step."""
        running = self.logits.exp().cumsum(-1)
        shape = (*sample_shape, *running.shape[:-1], 1)
        levels = torch.rand(shape, dtype=running.dtype, device=running.device) * running[..., -1:]
        places = torch.searchsorted(running.expand(*shape[:-1], -1).contiguous(), levels)
        return self.values.expand(*shape[:-1], -1).gather(-1, places)[..., 0]

    def log_prob(self, value: Tensor) -> Tensor:
        return self.logits.where(self.values == value[..., None], -torch.inf).logsumexp(-1)


class Draws(dist.TorchDistribution):
    """The empirical distribution of the partitions `draws`, (S, K). How clusters are numbered is ignored."""

    arg_constraints: ClassVar[dict[str, Any]] = {}
    support = constraints.independent(constraints.nonnegative_integer, 1)

    def __init__(self, draws: Tensor) -> None:
        self.draws = draws
        super().__init__(event_shape=draws.shape[1:])

    def sample(self, sample_shape: Any = ()) -> Tensor:
        return self.draws[torch.randint(len(self.draws), sample_shape, device=self.draws.device)]

    def log_prob(self, value: Tensor) -> Tensor:
        firsts = torch.stack([_first_of_cluster(draw) for draw in self.draws])
        return (firsts == _first_of_cluster(value)[..., None, :]).all(-1).double().mean(-1).log()


def _first_of_cluster(labels: Tensor) -> Tensor:
    return (labels[..., None] == labels[..., None, :]).to(torch.uint8).argmax(-1)
