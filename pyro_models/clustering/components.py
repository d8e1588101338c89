"""Variational Bayes for the mixture's components, with merge moves that infer how many there are."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse
from scipy.special import entr
from torch import Tensor

from pyro_models.clustering import trees
from pyro_models.priors import MixturePrior
from pyro_models.priors.components import BLOCK
from pyro_models.priors.members import Members

CANDIDATES = 8
"""A point's responsibilities are kept for this many components, its likeliest."""
LEAST_POINTS = 2
"""A component that is the likeliest of fewer points is deleted."""
SWEEPS = 3
ROUNDS = 12
"""Of merges and sweeps. The subtrees that may merge start as pairs, and double in each round."""
DELETIONS, FAILED_DELETIONS = 20, 4
DELETION_WORK = 500
"""Trials times components. Each trial costs in proportion to the components, and among many gains little."""
OVERLAP = 0.15
"""Deleting a component is tried if others have this share of its points' responsibilities."""
GAP = 0.05
"""Groups are not merged if under this share of the smaller one's edges join them."""
SEARCH_POINTS = 30_000
"""The number of components is found on a sample of about this many points."""


@dataclass(frozen=True)
class Points:
    """The latents' means, (N, Q); a variance that smooths them, (Q,); and p(j | i) as a SciPy matrix."""

    mean: Tensor
    smoothing: Tensor
    affinities: Any

    def take(self, rows: trees.Indices) -> "Points":
        return Points(self.mean[rows], self.smoothing, self.affinities[rows][:, rows])

    def members(self, weights: Any) -> Members:
        return Members(weights, self.mean, self.smoothing)


class Coarsening(NamedTuple):
    """q(z_n = k) is the softmax of mixture logit / temperature + agreement * n's neighbours' share in k."""

    temperature: float = 1.0
    agreement: float = 0.0


class Responsibilities(NamedTuple):
    """Each point's likeliest components, log q(z) for them, and its neighbours' share in them, (N, m)."""

    components: Tensor
    logits: Tensor
    shares: Tensor


EXACT = Coarsening()


def fit_components(
    prior: MixturePrior, points: Points, cells: Tensor, count: int, coarsest: Coarsening
) -> tuple[Responsibilities, Coarsening]:
    """Fit `prior`'s components, starting from the `cells`, (N,). With no cap there would be `count` cells.

    If few components remain, Gaussians describe the data, and q(z) is their exact conditional. If most
    remain, they only tile the data, and their densities are overconfident. So q(z) is coarsened, up to
    `coarsest`, by the square of the share that remain.
    """
    rows = _sample_of(found := cells.cpu().numpy())
    sample = points.take(rows)
    weights = _sweeps(prior, sample, sparse.eye_array(found.max() + 1, format="csr")[found[rows]])
    for number in range(1, ROUNDS + 1):
        before = weights.shape[1]
        weights = _sweeps(prior, sample, _merged(prior, sample, weights, 2**number))
        if 2**number > before == weights.shape[1]:
            break
    weights = _delete_overlapping(prior, sample, weights)
    prior.learn_parameters()

    tiling = (weights.shape[1] / count) ** 2
    coarsening = Coarsening(1 + tiling * (coarsest.temperature - 1), tiling * coarsest.agreement)
    weights = as_matrix(*responsibilities(prior, points.mean, points.smoothing)[:2], weights.shape[1])
    weights = _sweeps(prior, points, weights, SWEEPS, coarsening)
    return responsibilities(
        prior, points.mean, points.smoothing, coarsening, points.affinities @ weights
    ), coarsening


@torch.no_grad()
def responsibilities(
    prior: MixturePrior, mean: Tensor, smoothing: Tensor, coarsening: Coarsening = EXACT, shares: Any = None
) -> Responsibilities:
    """The optimal q(z) over the components in use. `shares` is the neighbours' mean q(z), a SciPy matrix."""
    used, found = int(prior.counts.count_nonzero()), []
    log_density, log_weights = prior.family.log_density(used), prior.log_weights()[:used]
    for rows in (slice(first, first + BLOCK) for first in range(0, len(mean), BLOCK)):
        logits = log_density(mean[rows], smoothing).add_(log_weights).div_(coarsening.temperature)
        near = logits.new_zeros(()).expand_as(logits)
        if shares is not None:
            near = torch.from_numpy(shares[rows].toarray()).to(logits)
            logits.add_(near, alpha=coarsening.agreement)
        logits, components = logits.topk(min(CANDIDATES, used))
        found.append((components, logits.log_softmax(1), near.gather(1, components)))
    return Responsibilities(*map(torch.cat, zip(*found, strict=True)))


def as_matrix(components: Tensor, logits: Tensor, count: int) -> Any:
    """q(z) as a SciPy matrix, (N, `count`)."""
    rows, width = components.shape
    parts = logits.exp().cpu().numpy().ravel(), components.cpu().numpy().ravel(), np.arange(rows + 1) * width
    return sparse.csr_array(parts, shape=(rows, count), dtype=np.float64, copy=True)


def _sample_of(cells: trees.Indices) -> trees.Indices:
    """About SEARCH_POINTS rows, in order: an equal share of each cell, and at least CANDIDATES of any."""
    order = np.argsort(cells, kind="stable")
    ranks = np.arange(len(cells)) - np.searchsorted(cells[order], cells[order])
    return np.sort(order[(ranks % -(-len(cells) // SEARCH_POINTS) == 0) | (ranks < CANDIDATES)])


def _merged(prior: MixturePrior, points: Points, weights: Any, most: int) -> Any:
    """Merge subtrees of up to `most` components, wherever that raises the bound."""
    merges, joined = _tree(points, weights)
    under, count = trees.leaves_under(merges), weights.shape[1]
    tried = np.concatenate([np.ones(count, bool), joined & (under[count:].sum(1) <= most)])
    scores = np.full(len(under), -np.inf)
    scores[tried] = prior.log_marginals(points.members(weights), under[tried]).cpu().numpy()
    # A merge loses entropy, so only one that gains without it needs that reckoned.
    tried[count:] &= scores[count:] > under[count:] @ scores[:count]
    pooled = (weights @ sparse.csr_array(under[tried].T.astype(float))).tocoo()
    scores[tried] += np.bincount(pooled.col, entr(pooled.data), np.count_nonzero(tried))
    return _summed(weights, trees.best_cut(merges, np.where(tried, scores, -np.inf)))


def _delete_overlapping(prior: MixturePrior, points: Points, weights: Any) -> Any:
    """Delete a component, let the others take its points, and keep that if the bound has risen.

    Merges alone leave a Gaussian tiled by a few components, no two of which make a better one.
    """
    bound, failures = _bound(prior, points, weights), 0
    for _ in range(min(DELETIONS, DELETION_WORK // weights.shape[1])):
        shared = 1 - weights.power(2).sum(0) / weights.sum(0)
        if failures >= min(FAILED_DELETIONS, int(np.sum(shared > OVERLAP))):
            break
        gone = np.argsort(-shared)[failures]
        trial = _sweeps(prior, points, weights[:, np.arange(weights.shape[1]) != gone], 2 * SWEEPS)
        failures += 1
        if (new_bound := _bound(prior, points, trial)) > bound:
            weights, bound, failures = trial, new_bound, 0
    prior.fit(points.members(weights))
    return weights


def _bound(prior: MixturePrior, points: Points, weights: Any) -> float:
    return float(prior.log_marginals(points.members(weights)).sum()) + float(entr(weights.data).sum())


def _tree(points: Points, weights: Any) -> tuple[trees.Indices, Any]:
    """Merges of the components along the graph; and for each, whether no gap lies under it."""
    links = (weights.T @ (points.affinities @ weights)).toarray()
    links += links.T
    merges, count = trees.agglomerate(links, links.sum(1)), len(links)
    under = trees.leaves_under(merges)
    reach, joined = under @ links, np.ones(len(under), bool)
    for node, sides in enumerate(merges, count):
        shared = reach[sides[0]] @ under[sides[1]]
        joined[node] = joined[sides].all() and shared > GAP * reach[sides].sum(1).min()
    return merges, joined[count:]


def _sweeps(
    prior: MixturePrior, points: Points, weights: Any, count: int = SWEEPS, coarsening: Coarsening = EXACT
) -> Any:
    """Coordinate ascent from the responsibilities `weights`, (N, K). Leaves `prior` fitted to the result."""
    for _ in range(count):
        prior.fit(points.members(weights))
        shares = points.affinities @ weights if coarsening.agreement else None
        components, logits, _ = responsibilities(prior, points.mean, points.smoothing, coarsening, shares)
        members = components[:, 0].bincount(minlength=weights.shape[1])
        kept = (members >= min(LEAST_POINTS, int(members.max()))).cpu().numpy()
        if not kept.all():  # So that no point loses its responsibilities, and the bound with them.
            logits = logits.masked_fill(~torch.from_numpy(kept).to(logits.device)[components], -1e9)
        weights = as_matrix(components, logits.log_softmax(1), len(kept))
        weights = weights[:, np.flatnonzero(kept)[np.argsort(-weights.sum(0)[kept], kind="stable")]]
    prior.fit(points.members(weights))
    return weights


def _summed(weights: Any, groups: trees.Indices) -> Any:
    return weights @ sparse.eye_array(groups.max() + 1, format="csr")[groups]
