"""t-SNE's affinities (van der Maaten and Hinton 2008), on lists of neighbours."""

import math

import torch
from torch import Tensor

SEARCH_STEPS = 10
BLOCK_ROWS = 4096


def affinities(distances: Tensor, perplexity: float | Tensor) -> Tensor:
    """p(j | i), in blocks of rows that fit a CPU's cache."""
    blocks = distances.split(BLOCK_ROWS * (64 if distances.is_cuda else 1))
    return torch.cat([log_affinities(block, perplexity).clamp(min=-40).exp() for block in blocks])


def log_affinities(distances: Tensor, perplexity: float | Tensor) -> Tensor:
    """log p(j | i) = log softmax(-beta_i d_ij), with beta_i such that each row has the given perplexity.

    `distances` are squared, (B, k). The gradient includes beta_i's dependence on them.
    """
    gaps = distances - distances.detach().amin(-1, keepdim=True)
    gaps = gaps / gaps.detach().mean(-1, keepdim=True).clamp(min=1e-20)
    target = (gaps.new_ones(()) * perplexity).clamp(max=distances.shape[-1]).log()
    log_beta = _log_precision(gaps.detach(), target)
    if gaps.requires_grad:
        entropy, slope = _entropy(-log_beta.exp() * gaps)  # The implicit function theorem.
        log_beta = log_beta + (entropy - entropy.detach()) / slope.detach().clamp(min=1e-2)
    return (-log_beta.exp() * gaps).log_softmax(-1)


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
