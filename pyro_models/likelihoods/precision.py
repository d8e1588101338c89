"""The GP asks a float32 kernel for float64 covariances, which a few of GPyTorch's kernels cannot give."""

from typing import Any

import torch
from gpytorch.kernels import Kernel
from linear_operator import to_dense
from torch import Tensor


class AnyPrecision(Kernel):
    """`base_kernel`, with its parameters cast to the dtype of the inputs."""

    def __init__(self, base_kernel: Kernel) -> None:
        super().__init__()
        self.base_kernel = base_kernel

    def forward(self, x1: Tensor, x2: Tensor, diag: bool = False, **params: Any) -> Tensor:  # type: ignore[override]
        cast = {name: value.to(x1) for name, value in self.base_kernel.named_parameters()}
        covariance: Tensor = to_dense(
            torch.func.functional_call(self.base_kernel, cast, (x1, x2, diag), params)
        )
        return covariance


@torch.no_grad()
def for_any_precision(kernel: Kernel, latents: Tensor) -> Kernel:
    try:
        to_dense(kernel(latents[:2].double()))
    except RuntimeError:
        return AnyPrecision(kernel)
    return kernel
