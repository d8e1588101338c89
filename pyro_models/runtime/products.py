"""Products of many rows with a matrix, which are most of a fit's arithmetic.

On a CPU, PyTorch gives them to MKL, which runs at half speed on AMD's processors. oneDNN, which PyTorch also
carries, runs at full speed on any.
"""

from typing import Any

import torch
from torch import Tensor

LEAST_MULTIPLICATIONS = 2**23
"""oneDNN generates and keeps half a megabyte for each new shape, which a smaller product would not repay."""


def inner_products(rows: Tensor, others: Tensor) -> Tensor:
    """`rows @ others.mT`, with its gradient."""
    plain = rows.ndim == others.ndim == 2 and rows.is_cpu and rows.dtype == others.dtype == torch.float32
    if plain and rows.numel() * len(others) >= LEAST_MULTIPLICATIONS and torch.backends.mkldnn.is_available():
        return _ByOneDNN.apply(rows, others)  # type: ignore[no-any-return, no-untyped-call]
    return rows @ others.mT


class _ByOneDNN(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, others: Tensor) -> Any:
        ctx.save_for_backward(rows, others)
        # The operator behind `torch.compile`'s linear layers. `to_mkldnn` would copy the rows and the result.
        return torch.ops.mkldnn._linear_pointwise(rows, others.contiguous(), None, "none", [], "")

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor | None]:
        (rows, others), (for_rows, for_others) = ctx.saved_tensors, ctx.needs_input_grad
        return inner_products(grad, others.T) if for_rows else None, grad.T @ rows if for_others else None
