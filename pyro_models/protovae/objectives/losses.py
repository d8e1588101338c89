"""The paper's equations 2 to 10, and one term of ours, each a scalar to be minimised.

B examples, d latents, embeddings of m dimensions. `support` (d, B, m) and `query` (B, m) are embedded
pairs, `labels` (B,) is the latent that each query changed, and `kl` (d,) weighs the latents.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, logsigmoid

Distance = Callable[[Tensor], Tensor]
"""The length of differences (..., m)."""


def squared_euclidean(difference: Tensor) -> Tensor:
    return difference.square().sum(-1)


def euclidean(difference: Tensor) -> Tensor:
    length: Tensor = torch.linalg.vector_norm(difference, dim=-1)
    return length


def uniqueness(support: Tensor, query: Tensor, labels: Tensor, kl: Tensor, distance: Distance) -> Tensor:
    """Eqs. 2 to 4: a query lies nearest the prototype of the latent that it changed."""
    prototypes = support.mean(dim=1)
    return _kl_weighted_cross_entropy(distance(query[:, None] - prototypes), labels, kl)


def consistency(support: Tensor, query: Tensor, labels: Tensor, kl: Tensor, distance: Distance) -> Tensor:
    """Eqs. 5 and 6: the same, with the example's own support pairs in place of the prototypes."""
    return _kl_weighted_cross_entropy(distance(query - support).T, labels, kl)


def isometry(predicted: Tensor, z: Tensor, intervened: Tensor) -> Tensor:
    """Eq. 8: the size of the change can be read off the pair. The target carries no gradient."""
    return squared_euclidean(predicted - (z - intervened).abs().detach()).mean()


def sparsity(before: Tensor, after: Tensor) -> Tensor:
    """The L1 norm of what interventions change: images (B, C, H, W) against (d, B, C, H, W)."""
    return (after - before).abs().sum() / len(before)


def discrimination(original_odds: Tensor, intervened_odds: Tensor) -> Tensor:
    """Eq. 9. The arguments are log odds of being original, log((1 - D) / D), at z and at its changed copy."""
    return -(logsigmoid(-intervened_odds).mean() + logsigmoid(original_odds).mean())


def saturating(original_odds: Tensor) -> Tensor:
    """Eq. 10 as printed: E log(1 - D(z))."""
    return logsigmoid(original_odds).mean()


def log_ratio(original_odds: Tensor) -> Tensor:
    """E log((1 - D(z)) / D(z)): the total correlation that the text of eq. 10 names."""
    return original_odds.mean()


def _kl_weighted_cross_entropy(distances: Tensor, labels: Tensor, kl: Tensor) -> Tensor:
    return (cross_entropy(-distances, labels, reduction="none") * kl[labels]).mean()
