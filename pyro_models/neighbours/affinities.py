"""t-SNE's affinities (van der Maaten and Hinton 2008), on lists of neighbours."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pyro_models.runtime.compiled import loop, subroutine, worth_compiling

SEARCH_STEPS = 10
CONVERGED = 1e-3
"""Newton's next step would be about the square of this one."""
BLOCK_ROWS = 4096
_ZERO, _STEEPEST = np.float32(0), np.float32(32)
_SERIES = tuple(np.float32(1 / math.factorial(power)) for power in range(7, -1, -1))


def affinities(distances: Tensor, perplexity: float | Tensor) -> Tensor:
    """p(j | i), in blocks of rows that fit a CPU's cache."""
    blocks = distances.split(BLOCK_ROWS * (64 if distances.is_cuda else 1))
    return torch.cat([log_affinities(block, perplexity).clamp(min=-40).exp() for block in blocks])


def log_affinities(distances: Tensor, perplexity: float | Tensor) -> Tensor:
    """log p(j | i) = log softmax(-beta_i d_ij), with beta_i such that each row has the given perplexity.

    `distances` are squared, (B, k). The gradient includes beta_i's dependence on them.
    """
    gaps = distances - distances.detach().amin(-1, keepdim=True)
    logits = -precisions(gaps.detach(), perplexity) * gaps
    if gaps.requires_grad:
        entropy, slope = _entropy(logits)  # The implicit function theorem.
        logits = logits * (1 + (entropy - entropy.detach()) / slope.detach().clamp(min=1e-2))
    return logits.log_softmax(-1)


def precisions(gaps: Tensor, perplexity: float | Tensor) -> Tensor:
    """Each row's beta, (B, 1), from its squared distances less the least of them."""
    unit = gaps.mean(-1, keepdim=True).clamp(min=1e-20)
    target = (gaps.new_ones(()) * perplexity).clamp(max=gaps.shape[-1]).log()
    if gaps.ndim == 2 and worth_compiling(gaps, gaps.numel()):
        log_beta = torch.empty_like(unit)
        _log_precisions(len(gaps), 16 * gaps.numel(), gaps, unit, target.reshape(1), log_beta)
        return log_beta.exp_() / unit
    return _log_precision(gaps / unit, target).exp() / unit


def intrinsic_dimension(distances: Tensor, k: int = 15) -> float:
    """The maximum-likelihood estimate of Levina and Bickel (2004), with the inverses averaged."""
    nearest = distances.sort(-1).values[:, :k].clamp(min=1e-12).log() / 2
    if nearest.shape[1] < 2:
        return 1.0
    return float(1 / (nearest[:, -1:] - nearest[:, :-1]).mean().clamp(min=1e-3))


def growth_dimension(distances: Tensor) -> float:
    """The intrinsic dimension, from how much farther the last neighbour is than the one a third of the way.

    It looks past the nearest few, so a thick curve is a curve.
    """
    ordered, inner = distances.sort(-1).values.clamp(min=1e-12), max(1, distances.shape[1] // 3)
    growth = float((ordered[:, -1] / ordered[:, inner - 1]).log().median()) / 2
    return max(1.0, math.log(distances.shape[1] / inner) / max(growth, 1e-3))


def log_radii(distances: Tensor) -> Tensor:
    """(N,): the log of each point's root mean square distance to the nearer two thirds of its neighbours."""
    nearest = distances.topk(max(1, 2 * distances.shape[1] // 3), largest=False).values
    return nearest.mean(1).clamp(min=1e-12).log() / 2


def _log_precision(gaps: Tensor, target: Tensor) -> Tensor:
    """Newton's method on log beta, which bisects wherever a step would leave the bracket."""
    log_beta = torch.full_like(gaps[..., :1], 1.5)
    low, high = log_beta - 16, log_beta + 16
    for step in range(SEARCH_STEPS):
        entropy, slope = _entropy(-log_beta.exp() * gaps)
        low, high = log_beta.where(entropy > target, low), high.where(entropy > target, log_beta)
        newton = log_beta + ((entropy - target) / slope.clamp(min=1e-6)).clamp(-2 - step, 2 + step)
        log_beta = newton.where((low <= newton) & (newton <= high), (low + high) / 2)
    return log_beta


def _entropy(logits: Tensor) -> tuple[Tensor, Tensor]:
    """Of softmax(logits), whose largest is 0; and minus its derivative in log beta, the logits' variance."""
    logits = logits.clamp(min=-60)  # Smaller probabilities are denormal, and slow.
    weights = logits.exp()
    total, weighted = weights.sum(-1, keepdim=True), weights * logits
    mean = weighted.sum(-1, keepdim=True) / total
    return total.log() - mean, (weighted * logits).sum(-1, keepdim=True) / total - mean * mean


@loop
def _log_precisions(start: int, stop: int, gaps: Any, unit: Any, target: Any, out: Any) -> None:
    """`_log_precision`, but each row stops when it has converged. Rows are padded to whole vectors."""
    width = gaps.shape[1]
    scaled, real = np.zeros(32 * -(-width // 32), np.float32), np.zeros(32 * -(-width // 32), np.float32)
    real[:width] = 1
    for i in range(start, stop):
        for j in range(width):
            scaled[j] = gaps[i, j] / unit[i, 0]
        log_beta, low, high = 1.5, -14.5, 17.5
        for step in range(SEARCH_STEPS):
            beta, total, first, second = np.float32(math.exp(log_beta)), _ZERO, _ZERO, _ZERO
            for j in range(len(scaled)):
                fall = min(beta * scaled[j], _STEEPEST)
                weight = real[j] * _exp_of_minus(fall)
                total, first, second = total + weight, first + weight * fall, second + weight * fall * fall
            excess = math.log(total) + first / total - target[0]
            low, high = (log_beta, high) if excess > 0 else (low, log_beta)
            move = min(max(excess / max(second / total - (first / total) ** 2, 1e-6), -2 - step), 2 + step)
            log_beta = log_beta + move if low <= log_beta + move <= high else (low + high) / 2
            if abs(move) < CONVERGED:
                break
        out[i, 0] = log_beta


@subroutine
def _exp_of_minus(x: Any) -> Any:
    """For x up to 32: a series for exp(-x / 32), squared five times. Unlike `math.exp`, it vectorises."""
    y, value = x * np.float32(-1 / 32), _ZERO
    for coefficient in _SERIES:
        value = value * y + coefficient
    for _ in range(5):
        value *= value
    return value
