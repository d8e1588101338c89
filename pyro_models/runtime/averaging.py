"""Averaging a loss's gradient over torchrun's processes, with DistributedDataParallel."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from pyro_models.runtime.distributed import Ranks

Loss = Callable[..., tuple[Any, ...]]
"""Returns the scalar to minimise, and then anything else."""


def averaged(loss: Loss, weights: Iterable[nn.Parameter], ranks: Ranks) -> Loss:
    """The same function, whose backward pass leaves in `weights` the mean of all ranks' gradients."""
    return loss if ranks.size == 1 else DistributedDataParallel(_Weighted(loss, weights))


class _Weighted(nn.Module):
    """One optimiser's weights alone, since a wrapper waits for the gradient of every weight that it holds."""

    def __init__(self, loss: Loss, weights: Iterable[nn.Parameter]) -> None:
        super().__init__()
        self.loss, self.weights = loss, nn.ParameterList(weights)

    def forward(self, *arguments: Any) -> tuple[Any, ...]:
        loss, *others = self.loss(*arguments)
        # For the same reason a weight that a part never uses gets a gradient of 0.
        return loss + 0 * torch.stack([weight.sum() for weight in self.weights]).sum(), *others
