"""The ARD length scales of any GPyTorch kernel.

GPyTorch's linear kernel has no length scale l, but a variance for each input, which is 1 / l^2.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from gpytorch.kernels import ConstantKernel, Kernel, LinearKernel, ScaleKernel
from torch import Tensor, nn

LONGEST = 1e3
LR_MULTIPLIER = 2.0
Selections = tuple[Tensor, ...]
"""The `active_dims` that a part's inputs pass through, outermost first. Each counts within the last."""


def scaled_kernels(kernel: Kernel) -> list[Any]:
    """The kernel and its parts, as far as they have a length scale and see every input."""
    return [part for part, selections in _parts(kernel) if _is_scaled(part) and not selections]


def inverse_lengthscales(kernel: Kernel, latents: Tensor) -> Tensor:
    """1 / l for each column of `latents`: the largest over the kernel's parts.

    It is 1 for a column that only parts with no length scale see, and 0 for one that no part sees.
    """
    columns = torch.arange(latents.shape[-1], device=latents.device)
    inverse, seen = latents.new_zeros(len(columns)), latents.new_zeros(len(columns))
    for part, selections in _parts(kernel):
        dims = _selected(columns, selections)
        if _is_scaled(part):
            own = part.variance.sqrt() if isinstance(part, LinearKernel) else 1 / part.lengthscale
            inverse[dims] = torch.maximum(inverse[dims], own.detach().reshape(-1))
        elif not isinstance(part, ConstantKernel) and not any(part.sub_kernels()):
            seen.index_fill_(0, dims, 1)
    return inverse.where(inverse > 0, seen)


def start_lengthscales(kernel: Kernel, spreads: Tensor) -> None:
    """Set ARD scales that turn whitened principal components back into the data's own geometry.

    A scale stays as it is if the user has set it, or if its constraint or prior rules the new one out.
    """
    for part, selections in _parts(kernel):
        name = "variance" if isinstance(part, LinearKernel) else "lengthscale"
        if not _is_scaled(part) or getattr(part, f"raw_{name}").any():
            continue
        own = _selected(spreads, selections)
        # A stationary kernel sums over its inputs. The NNGP kernel divides by their number itself.
        size = own.norm() if part.is_stationary else own.square().mean().sqrt()
        scales = size / own if part.ard_num_dims == len(own) else size / own.square().mean().sqrt()
        value = scales.clamp(max=LONGEST) ** -2 if name == "variance" else scales.clamp(max=LONGEST)
        if _admits(part, name, value):
            setattr(part, name, value)


def has_own_lengthscales(kernel: Kernel) -> bool:
    """Whether the user has set a length scale of a kernel that no fit has touched."""
    return any(part.has_lengthscale and part.raw_lengthscale.any() for part, _ in _parts(kernel))


def free_lengthscales(kernel: Kernel) -> list[Any]:
    """The parts whose length scales are learnt with no prior and no bound, through GPyTorch's softplus."""
    free = []
    for part, _ in _parts(kernel):
        if part.has_lengthscale and part.raw_lengthscale.requires_grad:
            probe = part.raw_lengthscale.new_tensor([-50.0, 50.0])
            unbounded = torch.allclose(part.raw_lengthscale_constraint.transform(probe), probe.relu())
            if unbounded and not hasattr(part, "lengthscale_prior"):
                free.append(part)
    return free


class LengthscaleSteps:
    """Makes an optimiser move a kernel's free length scales as if it held their logs.

    A softplus is linear beyond 1, so steps of 0.03 would need thousands to switch a latent off.
    """

    def __init__(self, kernel: Kernel) -> None:
        self.raws = [part.raw_lengthscale for part in free_lengthscales(kernel)]

    @contextmanager
    def relative(self) -> Iterator[None]:
        """Multiply the step that is taken in the block by the length scale."""
        before = [raw.detach().clone() for raw in self.raws]
        yield
        for raw, old in zip(self.raws, before, strict=True):
            step = ((raw.detach() - old) * LR_MULTIPLIER).clamp(-0.5, 0.5)
            raw.detach().copy_(old + step * old.clamp(1, LONGEST))


def _parts(
    module: nn.Module, outer: Selections = (), called: bool = True
) -> Iterator[tuple[Any, Selections]]:
    """`active_dims` act when a kernel is called. ScaleKernel takes its base's, and skips to its `forward`."""
    if isinstance(module, Kernel):
        if called and isinstance(module.active_dims, Tensor):
            outer = (*outer, module.active_dims)
        yield module, outer
    for child in module.children():
        yield from _parts(child, outer, not isinstance(module, ScaleKernel))


def _is_scaled(part: Kernel) -> bool:
    return part.has_lengthscale or isinstance(part, LinearKernel)


def _selected(values: Tensor, selections: Selections) -> Tensor:
    for dims in selections:
        values = values[dims]
    return values


def _admits(part: Kernel, name: str, value: Tensor) -> bool:
    low, high = getattr(part, f"raw_{name}_constraint")
    prior = getattr(part, f"{name}_prior", None)
    return bool(
        ((low < value) & (value < high)).all() and (prior is None or prior.support.check(value).all())
    )
