"""The ARD length scales of any GPyTorch kernel."""

from typing import Any

import torch
from gpytorch.kernels import Kernel
from torch import Tensor


def scaled_kernels(kernel: Kernel) -> list[Any]:
    """The kernel and its parts, as far as they have a length scale."""
    return [part for part in kernel.modules() if isinstance(part, Kernel) and part.has_lengthscale]


def inverse_lengthscales(kernel: Kernel, latents: Tensor) -> Tensor:
    """1 / l for each column of `latents`: the largest over the kernel's parts, or 1 if none has a scale."""
    parts = scaled_kernels(kernel)
    inverse = latents.new_full(latents.shape[-1:], 0.0 if parts else 1.0)
    for part in parts:
        dims = slice(None) if part.active_dims is None else part.active_dims
        inverse[dims] = torch.maximum(inverse[dims], 1 / part.lengthscale.detach().reshape(-1))
    return inverse


def start_lengthscales(kernel: Kernel, spreads: Tensor) -> None:
    """Set ARD scales that turn whitened principal components back into the data's own geometry.

    A scale that the user has set stays as it is.
    """
    for part in (part for part in scaled_kernels(kernel) if not part.raw_lengthscale.any()):
        own = spreads if part.active_dims is None else spreads[part.active_dims]
        # The NNGP kernel divides by the number of inputs itself; a stationary kernel does not.
        size = own.norm() if part.is_stationary else own.square().mean().sqrt()
        scales = size / own if part.ard_num_dims == len(own) else size / own.square().mean().sqrt()
        part.lengthscale = scales.clamp(max=1e3)
