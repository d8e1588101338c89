"""t-SNE's affinities (van der Maaten and Hinton 2008), on lists of neighbours."""

import math

import torch
from torch import Tensor

BISECTIONS = 16


def log_affinities(distances: Tensor, perplexity: float) -> Tensor:
    """log p(j | i) = log softmax(-beta_i d_ij), with beta_i such that each row has the given perplexity.

    `distances` are squared, (B, k). The gradient includes beta_i's dependence on them.
    """
    gaps = distances - distances.detach().amin(-1, keepdim=True)
    gaps = gaps / gaps.detach().mean(-1, keepdim=True).clamp(min=1e-20)
    target = math.log(min(perplexity, distances.shape[-1]))
    with torch.no_grad():
        log_beta = torch.zeros_like(gaps[..., :1])
        for halving in range(BISECTIONS):
            log_beta += 8 / 2**halving * (_entropy(-log_beta.exp() * gaps) - target).sign()
        logits = -log_beta.exp() * gaps
        p = logits.softmax(-1)
        slope = (p * (logits - (p * logits).sum(-1, keepdim=True)).square()).sum(-1, keepdim=True)
    if gaps.requires_grad:
        # The implicit function theorem: d entropy / d log beta = -Var(logits).
        entropy = _entropy(-log_beta.exp() * gaps)
        log_beta = log_beta + (entropy - entropy.detach()) / slope.clamp(min=1e-2)
    return (-log_beta.exp() * gaps).log_softmax(-1)


def intrinsic_dimension(distances: Tensor, k: int = 15) -> float:
    """The maximum-likelihood estimate of Levina and Bickel (2004), with the inverses averaged."""
    nearest = distances.sort(-1).values[:, :k].clamp(min=1e-12).log() / 2
    if nearest.shape[1] < 2:
        return 1.0
    return float(1 / (nearest[:, -1:] - nearest[:, :-1]).mean().clamp(min=1e-3))


def _entropy(logits: Tensor) -> Tensor:
    log_p = logits.clamp(min=-60).log_softmax(-1)  # Smaller probabilities are denormal, and slow.
    return -(log_p.exp() * log_p).sum(-1, keepdim=True)
