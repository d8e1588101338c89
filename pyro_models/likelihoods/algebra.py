"""Pieces of the sparse bound, with few passes over memory and no read from the device."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from pyro_models.runtime.products import inner_products


def cholesky(matrix: Tensor) -> Tensor:
    """NaN where `torch.linalg.cholesky` would raise, for which it has to wait for the device."""
    factor, failure = torch.linalg.cholesky_ex(matrix)
    return factor.where(failure == 0, torch.nan)  # type: ignore[no-any-return]


def conjugate_gradients(
    multiply: Callable[[Tensor], Tensor], precondition: Callable[[Tensor], Tensor], gap: Tensor, steps: int
) -> Tensor:
    """Approach the v with multiply(v) = gap, from zero. Each column is a positive definite system of its own.

    It takes exactly `steps` steps. linear_operator's solver would ask the device whether it has converged.
    """
    solution, direction, last = torch.zeros_like(gap), torch.zeros_like(gap), torch.ones_like(gap[0])
    for _ in range(steps):
        preconditioned = precondition(gap)
        size = (gap * preconditioned).sum(0).clamp(min=1e-30)
        direction, last = preconditioned + size / last * direction, size
        image = multiply(direction)
        length = size / (direction * image).sum(0).clamp(min=1e-30)
        solution, gap = solution + length * direction, gap - length * image
    return solution


def squared_norms(rows: Tensor) -> Tensor:
    return _SquaredNorms.apply(rows)  # type: ignore[no-any-return, no-untyped-call]


def quadratic(phi: Tensor, curvature: Tensor, y: Tensor, weights: Tensor) -> Tensor:
    """phi^T C phi - 2 phi^T weights y by row, for a symmetric `curvature` C. Only phi has a gradient."""
    return _Quadratic.apply(phi, curvature, y, weights)  # type: ignore[no-any-return, no-untyped-call]


class _SquaredNorms(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor) -> Tensor:
        ctx.save_for_backward(rows)
        return torch.linalg.vector_norm(rows, dim=-1).square_()  # type: ignore[no-any-return]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        return 2 * grad[..., None] * ctx.saved_tensors[0]


class _Quadratic(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, phi: Tensor, curvature: Tensor, y: Tensor, weights: Tensor) -> Tensor:
        linear = inner_products(y, weights)
        half_slope = inner_products(phi, curvature).sub_(linear)
        ctx.save_for_backward(half_slope)
        return (half_slope - linear).mul_(phi).sum(-1)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None, None]:
        return 2 * grad[..., None] * ctx.saved_tensors[0], None, None, None
