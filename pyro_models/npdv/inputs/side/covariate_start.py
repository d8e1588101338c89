"""A first estimate of the covariates' effect, which the latents start without.

Plain regression would also remove the difference between the batches' compositions, and so pull apart the
types that they share. Here the effect is estimated within the components of a mixture,

    s_n ~ sum_k N(mu_k + c_n (B + B_k), sigma^2 I),

as in Harmony (Korsunsky et al. 2019), but with no penalty on a component that one batch has to itself. Such
a component gets the common effect B, which the others determine. B is fitted first, with ever more
components; a free B_k from the start would lay different types of different batches on one another.
"""

from typing import NamedTuple

import torch
from sklearn.cluster import kmeans_plusplus
from torch import Tensor

COMPONENTS = (4, 6, 8, 12, 16, 24, 32, 48)
ROWS_PER_COMPONENT = 30
SAMPLE = 20_000
LLOYD_STEPS, EM_STEPS, REWEIGHTINGS, LOCAL_ROUNDS = 10, 3, 8, 2
SHARPNESS = 12
"""sigma^2 is the mean squared distance to the nearest centre, over this."""
SHRINKAGE = 5.0
"""The prior precision of B_k, in rows."""
OUTLYING = 4.0
"""B_k has heavy tails: a component counts half towards B when |B_k|^2 is its squared radius over this."""


class _Estimate(NamedTuple):
    centres: Tensor
    """mu, (K, Q)."""
    variance: Tensor
    effects: Tensor
    """B + B_k, (K, C, Q)."""


def without_covariates(scores: Tensor, covariates: Tensor) -> Tensor:
    """Principal component scores, (N, Q), less the effect of the covariates, (N, C). They stay centred."""
    rows = torch.randperm(len(scores), device=scores.device)[:SAMPLE]
    common, estimate = _fit(scores[rows].double(), covariates[rows].double())
    blocks = []
    for s, c in zip(scores.split(SAMPLE), covariates.split(SAMPLE), strict=True):
        s, c = s.double(), c.double()
        adjusted = s - c @ common
        for _ in range(EM_STEPS):
            squares = torch.cdist(adjusted, estimate.centres).square()
            adjusted = s - _effect((-squares / (2 * estimate.variance)).softmax(1), c, estimate.effects)
        blocks.append(adjusted.to(scores))
    return (whole := torch.cat(blocks)) - whole.mean(0)


def _fit(s: Tensor, c: Tensor) -> tuple[Tensor, _Estimate]:
    """B, (C, Q), and the last mixture."""
    identity = torch.eye(c.shape[1], dtype=c.dtype, device=c.device)
    common = torch.linalg.solve(c.T @ c + 1e-3 * identity, c.T @ s)
    adjusted = s - c @ common
    counts = [count for count in COMPONENTS if count * ROWS_PER_COMPONENT <= len(s)]
    counts = counts or [max(1, min(COMPONENTS[0], len(s) // 10))]
    for count, local in [(count, False) for count in counts] + [(counts[-1], True)] * LOCAL_ROUNDS:
        centres = _k_means(adjusted, count)
        for _ in range(EM_STEPS):
            squares = torch.cdist(adjusted, centres).square()
            radius = squares.amin(1).mean().clamp(min=1e-12)
            responsibilities = (-squares * SHARPNESS / (2 * radius)).softmax(1)
            gram, products = _within_components(responsibilities, c, s)
            weights = torch.ones_like(centres[:, :1, None])
            for _ in range(REWEIGHTINGS):
                # A step from the last B, which so stays as it is if no component holds two batches.
                gaps = (weights * (products - gram @ common)).sum(0)
                common = common + torch.linalg.solve((weights * gram).sum(0) + identity, gaps)
                own = torch.linalg.solve(gram + SHRINKAGE * identity, products - gram @ common)
                weights = 1 / (1 + OUTLYING * own.square().sum((1, 2), keepdim=True) / radius)
            effects = common + own * local
            adjusted = s - _effect(responsibilities, c, effects)
            centres = _means(responsibilities, adjusted)
    return common, _Estimate(centres, radius / SHARPNESS, effects)


def _within_components(responsibilities: Tensor, c: Tensor, s: Tensor) -> tuple[Tensor, Tensor]:
    """Each component's normal equations, about its own means: (K, C, C) and (K, C, Q)."""
    grams, products = [], []
    for weights, mean in zip(responsibilities.T, _means(responsibilities, c), strict=True):
        weighted = ((c - mean) * weights[:, None]).T
        grams.append(weighted @ (c - mean))
        products.append(weighted @ s)
    return torch.stack(grams), torch.stack(products)


def _effect(responsibilities: Tensor, c: Tensor, effects: Tensor) -> Tensor:
    total = c.new_zeros(len(c), effects.shape[2])
    for weights, effect in zip(responsibilities.T, effects, strict=True):
        total.addcmul_(weights[:, None], c @ effect)
    return total


def _means(responsibilities: Tensor, values: Tensor) -> Tensor:
    return responsibilities.T @ values / (responsibilities.sum(0)[:, None] + 1e-9)


def _k_means(points: Tensor, count: int) -> Tensor:
    seed = int(torch.randint(2**31, (), device=points.device))
    seeds = kmeans_plusplus(points.cpu().numpy(), count, random_state=seed)[0]
    centres = torch.from_numpy(seeds).to(points)
    for _ in range(LLOYD_STEPS):
        nearest = torch.cdist(points, centres).argmin(1)
        centres = _means(torch.nn.functional.one_hot(nearest, count).to(points), points)
    return centres
