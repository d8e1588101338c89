"""Variational Bayes for the mixture's components, with merge moves that infer how many there are."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy import sparse
from scipy.special import entr
from torch import Tensor

from pyro_models.clustering import trees
from pyro_models.clustering.responsibilities import (
    CANDIDATES,
    EXACT,
    Coarsening,
    Neighbours,
    Responsibilities,
    as_matrix,
    responsibilities,
)
from pyro_models.neighbours.edges import listed_matrix
from pyro_models.priors import MixturePrior
from pyro_models.priors.members import Members
from pyro_models.runtime.distributed import Ranks
from pyro_models.runtime.parts import ALONE
from pyro_models.runtime.shards import Shard

LEAST_POINTS = 2
"""A component that is the likeliest of fewer points is deleted."""
SWEEPS = 3
ROUNDS = 12
"""Of merges and sweeps. The subtrees that may merge start as pairs, and double in each round."""
MANY_COMPONENTS, FEW_MERGES = 250, 0.02
"""Among many components a round is costly. One that merges under this share is cut short, and the next
skips two doublings."""
DELETIONS, FAILED_DELETIONS = 20, 4
DELETION_WORK = 500
"""Trials times components. Each trial costs in proportion to the components, and among many gains little."""
OVERLAP = 0.15
"""Deleting a component is tried if others have this share of its points' responsibilities."""
FAINT = 1e-4
"""Smaller responsibilities make no link between components."""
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
    shard: Shard | None = None
    """If these are some of all the points. `affinities` then has a column for each, and equal rows."""

    def take(self, rows: trees.Indices) -> "Points":
        """The points with these numbers, and their affinities for each other."""
        if self.shard is None:
            return Points(self.mean[rows], self.smoothing, self.affinities[rows][:, rows])
        take = partial(self.shard.take, numbers=torch.from_numpy(rows).to(self.mean.device))
        return Points(take(self.mean), self.smoothing, self._gathered(self.affinities, take)[:, rows])

    def members(self, weights: Any) -> Members:
        return Members(weights, self.mean, self.smoothing, self.ranks)

    def neighbours(self, weights: Any) -> Neighbours:
        """From these points' q(z), as `as_matrix` gives it."""
        if self.shard and not self.shard.is_whole:
            weights = self._gathered(weights, self.shard.whole)
        return Neighbours(self.affinities, weights)

    @property
    def ranks(self) -> Ranks:
        return self.shard.ranks if self.shard else ALONE

    def _gathered(self, matrix: Any, gather: Callable[[Tensor], Tensor]) -> Any:
        tables = (torch.from_numpy(a).view(len(self.mean), -1) for a in (matrix.indices, matrix.data))
        columns, values = (gather(table.to(self.mean.device)) for table in tables)
        return listed_matrix(columns, values, matrix.shape[1])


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
    most = 2
    for _ in range(ROUNDS):
        before = weights.shape[1]
        weights = _merged(prior, sample, weights, most)
        stalled = before > MANY_COMPONENTS and weights.shape[1] > (1 - FEW_MERGES) * before
        weights = _sweeps(prior, sample, weights, 1 if stalled else SWEEPS)
        if most > before and (stalled or before == weights.shape[1]):
            break
        most *= 8 if stalled else 2
    weights = _delete_overlapping(prior, sample, weights)
    prior.learn_parameters()
    points.ranks.broadcast(*prior.state_dict().values())
    used = int(prior.counts.count_nonzero())

    tiling = (used / count) ** 2
    coarsening = Coarsening(1 + tiling * (coarsest.temperature - 1), tiling * coarsest.agreement)
    weights = as_matrix(*responsibilities(prior, points.mean, points.smoothing)[:2], used)
    near = points.neighbours(_sweeps(prior, points, weights, SWEEPS, coarsening))
    return responsibilities(prior, points.mean, points.smoothing, coarsening, near), coarsening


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
    weights = weights.multiply(weights > FAINT)
    links = (weights.T @ (points.affinities @ weights)).toarray()
    links += links.T
    merges, count = trees.agglomerate(links, links.sum(1)), len(links)
    under = trees.leaves_under(merges)
    reach, joined = np.vstack([links, links[1:]]), np.ones(len(under), bool)
    for node, sides in enumerate(merges, count):
        reach[node] = reach[sides[0]] + reach[sides[1]]
        shared = reach[sides[0]] @ under[sides[1]]
        joined[node] = joined[sides].all() and shared > GAP * reach[sides].sum(1).min()
    return merges, joined[count:]


def _sweeps(
    prior: MixturePrior, points: Points, weights: Any, count: int = SWEEPS, coarsening: Coarsening = EXACT
) -> Any:
    """Coordinate ascent from the responsibilities `weights`, (N, K). Leaves `prior` fitted to the result."""
    for _ in range(count):
        prior.fit(points.members(weights))
        near, size = points.neighbours(weights) if coarsening.agreement else None, weights.shape[1]
        components, logits = responsibilities(prior, points.mean, points.smoothing, coarsening, near)[:2]
        del near, weights
        members = points.ranks.add_up(components[:, 0].bincount(minlength=size))
        kept = members >= members.max().clamp(max=LEAST_POINTS)
        if not kept.all():  # So that no point loses its responsibilities, and the bound with them.
            logits = (
                logits.masked_fill_(~kept[components], -1e9)
                .log_softmax(1)
                .masked_fill_(~kept[components], -np.inf)
            )
        weights = as_matrix(components, logits, size)
        sizes = points.ranks.add_up(torch.from_numpy(weights.sum(0)).to(kept.device)).where(kept, -1)
        numbers = (sizes.argsort(descending=True, stable=True).argsort() * kept).int().cpu().numpy()
        parts = weights.data, numbers[weights.indices], weights.indptr  # Largest first, as the sticks expect.
        weights = sparse.csr_array(parts, shape=(len(logits), int(kept.sum())))
    prior.fit(points.members(weights))
    return weights


def _summed(weights: Any, groups: trees.Indices) -> Any:
    return weights @ sparse.eye_array(groups.max() + 1, format="csr")[groups]
