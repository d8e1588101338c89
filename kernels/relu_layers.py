"""The NNGP kernel's recursion through its layers: rho' = b1 b2^T + w1 w2^T * J(rho) / pi.

J(rho) = sqrt(1 - rho^2) + (pi - arccos rho) rho has the derivative pi - arccos rho. Autograd would reach
that as a difference of two infinities at rho = 1, which is the whole diagonal.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.polynomial import Chebyshev, Polynomial
from torch import Tensor
from torch.autograd.function import once_differentiable

from pyro_models.runtime.compiled import loop, worth_compiling

ROWS = 64
"""The compiled backward pass keeps separate sums for each run of this many rows."""


def through_layers(rho: Tensor, w1: Tensor, w2: Tensor, b1: Tensor, b2: Tensor) -> Tensor:
    """Shapes, for L layers: rho (..., N, M); w1, b1 (L, ..., N, 1); w2, b2 (L, ..., 1, M)."""
    if rho.ndim == 2 and worth_compiling(rho, rho.numel()):
        return _AllLayers.apply(rho, w1[..., 0], w2[:, 0], b1[..., 0], b2[:, 0])  # type: ignore[no-any-return, no-untyped-call]
    for shares in zip(w1, w2, b1, b2, strict=True):
        rho = _OneLayer.apply(rho, *shares)  # type: ignore[no-untyped-call]
    return rho


class _OneLayer(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rho: Tensor, w1: Tensor, w2: Tensor, b1: Tensor, b2: Tensor) -> Tensor:
        rho = rho.clamp(-1, 1)
        slope = rho.neg().acos_()
        j = rho.square().neg_().add_(1).sqrt_().addcmul_(slope, rho)
        ctx.save_for_backward(slope, j, w1, w2, b1, b2)
        return torch.mul(j, w1 / math.pi, out=rho).mul_(w2).addcmul_(b1, b2)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, ...]:
        slope, j, w1, w2, b1, b2 = ctx.saved_tensors
        buffer = grad * j
        grad_w1, grad_w2 = buffer @ w2.mT / math.pi, w1.mT @ buffer / math.pi
        grad_rho = torch.mul(grad, slope, out=buffer).mul_(w1 / math.pi).mul_(w2)
        return grad_rho, grad_w1, grad_w2, grad @ b2.mT, b1.mT @ grad


class _AllLayers(torch.autograd.Function):
    """A row passes through every layer while it is in the cache. The backward pass computes it again."""

    @staticmethod
    def forward(ctx: Any, rho: Tensor, *shares: Tensor) -> Tensor:
        ctx.save_for_backward(rho, *shares)
        result = rho.new_empty(rho.shape)
        _forward(len(rho), rho.numel() * len(shares[0]), rho, *shares, result)
        return result

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, ...]:
        rho, w1, w2, b1, b2 = ctx.saved_tensors
        runs, grad = -(-len(rho) // ROWS), grad.clone(memory_format=torch.contiguous_format)
        by_row, by_column = rho.new_empty(2, *w1.shape), rho.new_zeros(runs, 2, *w2.shape)
        _backward(runs, rho.numel() * len(w1), rho, w1, w2, b1, b2, grad, by_row, by_column)
        grad_w2, grad_b2 = by_column.sum(0)
        return grad, by_row[0], grad_w2, by_row[1], grad_b2


def _polynomial(function: Callable[[Any], Any]) -> tuple[np.float32, ...]:
    """Coefficients, highest first, that match a function on [0, 1] to float32's precision."""
    coefficients = Chebyshev.interpolate(function, 7, [0, 1]).convert(kind=Polynomial).coef
    return tuple(coefficients[::-1].astype(np.float32))


# With a = |rho|: J(rho) / pi = max(rho, 0) + (1 - a)^1.5 _BEND(a), and arccos(a) / pi = (1 - a)^0.5 _ARC(a).
_BEND = _polynomial(lambda a: (np.sqrt(1 - a * a) - a * np.arccos(a)) / (1 - a) ** 1.5 / np.pi)
_ARC = _polynomial(lambda a: np.arccos(a) / np.sqrt(1 - a) / np.pi)
_ZERO, _ONE = np.float32(0), np.float32(1)


@loop
def _forward(start: int, stop: int, rho: Any, w1: Any, w2: Any, b1: Any, b2: Any, result: Any) -> None:
    for n in range(start, stop):
        row = result[n]
        for m in range(len(row)):
            row[m] = rho[n, m]
        for layer in range(len(w1)):
            w, b, ws, bs = w1[layer, n], b1[layer, n], w2[layer], b2[layer]
            for m in range(len(row)):
                a, bend = min(abs(row[m]), _ONE), _ZERO
                for coefficient in _BEND:
                    bend = bend * a + coefficient
                j = (a if row[m] > 0 else _ZERO) + (_ONE - a) * np.sqrt(_ONE - a) * bend
                row[m] = b * bs[m] + w * ws[m] * j


@loop
def _backward(
    start: int, stop: int, rho: Any, w1: Any, w2: Any, b1: Any, b2: Any, grad: Any, rows: Any, columns: Any
) -> None:
    """Arrays are indexed whole, since each view costs a lock. Short loops vectorise where one would not."""
    row, j, slope = np.empty_like(w2[0]), np.empty_like(w2), np.empty_like(w2)
    depth, width = w2.shape
    for n in range(start * ROWS, min(stop * ROWS, len(rho))):
        for m in range(width):
            row[m] = rho[n, m]
        for layer in range(depth):
            w, b = w1[layer, n], b1[layer, n]
            for m in range(width):
                a, bend, arc = min(abs(row[m]), _ONE), _ZERO, _ZERO
                for coefficient in _BEND:
                    bend = bend * a + coefficient
                for coefficient in _ARC:
                    arc = arc * a + coefficient
                root, positive = np.sqrt(_ONE - a), row[m] > 0
                j[layer, m] = (a if positive else _ZERO) + (_ONE - a) * root * bend
                slope[layer, m] = _ONE - root * arc if positive else root * arc
            for m in range(width):
                row[m] = b * b2[layer, m] + w * w2[layer, m] * j[layer, m]
        for layer in range(depth - 1, -1, -1):
            w, b, grad_w, grad_b, run = w1[layer, n], b1[layer, n], _ZERO, _ZERO, n // ROWS
            for m in range(width):
                grad_w += grad[n, m] * j[layer, m] * w2[layer, m]
                grad_b += grad[n, m] * b2[layer, m]
            rows[0, layer, n], rows[1, layer, n] = grad_w, grad_b
            for m in range(width):
                columns[run, 0, layer, m] += grad[n, m] * j[layer, m] * w
            for m in range(width):
                columns[run, 1, layer, m] += grad[n, m] * b
            for m in range(width):
                grad[n, m] *= slope[layer, m] * w * w2[layer, m]
