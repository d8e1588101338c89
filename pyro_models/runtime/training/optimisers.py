"""Optimisers' state as named tensors, for checkpoints."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor
from torch.optim import Optimizer

from pyro_models.runtime.storage import under


def optimiser_tensors(optimisers: Sequence[Optimizer]) -> dict[str, Tensor]:
    return {
        prefix + name: value
        for prefix, optimiser, weight in _slots(optimisers)
        for name, value in optimiser.state.get(weight, {}).items()
    }


def restore_optimisers(optimisers: Sequence[Optimizer], tensors: Mapping[str, Tensor]) -> None:
    for prefix, optimiser, weight in _slots(optimisers):
        for name, value in under(prefix, tensors).items():
            # Unless it is fused, Adam counts its steps on the host.
            counter = weight.device if optimiser.defaults.get("fused") else "cpu"
            # Fused Adam walks a weight and its moments in memory order, so their layouts must agree.
            like = torch.empty_like(value, device=counter) if name == "step" else torch.empty_like(weight)
            optimiser.state[weight][name] = like.copy_(value)


def _slots(optimisers: Sequence[Optimizer]) -> list[tuple[str, Optimizer, Tensor]]:
    return [
        (f"optimiser.{i}.{j}.", optimiser, weight)
        for i, optimiser in enumerate(optimisers)
        for j, weight in enumerate(weight for group in optimiser.param_groups for weight in group["params"])
    ]
