"""The textbook posterior of a mixture (Blei and Jordan 2006), with birth, split and merge moves."""

import numpy as np
import torch
from scipy import sparse
from scipy.special import entr
from torch import Tensor

from pyro_models.clustering.assignments import Evidence, normalised
from pyro_models.clustering.dense import DenseAssignments
from pyro_models.clustering.trees import Floats
from pyro_models.priors.members import Members

SWEEPS, TRIAL_SWEEPS = 3, 4
PARTNERS = 3
LEAST_POINTS = 2
"""A component with less than this is empty, to the moves."""
NEWBORN = 8
"""The points that a new component starts with."""


class MeanField(DenseAssignments):
    """A cluster for each component: q(z_n = k) is proportional to exp(E log pi_k + E log p(x_n | k)).

    Coordinate ascent cannot change the number of components. So each update also proposes merges, splits and
    a birth, and keeps those that raise the bound (Hughes and Sudderth 2013).
    """

    counts_new_clusters = True

    def update(self, evidence: Evidence) -> None:
        weights = _sweeps(evidence, self.responsibilities().double().cpu().numpy(), SWEEPS)
        for move in (_merged, _split, _born):
            weights = _better(evidence, weights, move(evidence, weights))
        _fit(evidence, weights)
        self.logits = evidence.logits()

    def sweep(self, evidence: Evidence) -> None:
        """One step of coordinate ascent on all K components, with no moves."""
        weights = self.responsibilities()
        evidence.update_prior(weights[:, weights.sum(0).argsort(descending=True, stable=True)])
        self.logits = evidence.logits()


def _fit(evidence: Evidence, weights: Floats) -> Members:
    members = Members(sparse.csr_array(weights), evidence.mean, evidence.variance)
    evidence.prior.fit(members)
    return members


def _log_joint(evidence: Evidence, count: int) -> Tensor:
    prior = evidence.prior
    return prior.family.log_density(count)(evidence.mean, evidence.variance) + prior.log_weights()[:count]


def _sweeps(evidence: Evidence, weights: Floats, count: int) -> Floats:
    """Coordinate ascent on the components in use. Sticks favour the first, so the largest come first."""
    for _ in range(count):
        sizes = weights.sum(0)
        used = np.argsort(-sizes, kind="stable")[: max(1, np.count_nonzero(sizes >= LEAST_POINTS))]
        _fit(evidence, weights[:, used])
        weights = normalised(_log_joint(evidence, len(used))).exp().cpu().numpy()
    return weights


def _bound(evidence: Evidence, weights: Floats) -> float:
    return float(evidence.prior.log_marginals(_fit(evidence, weights)).sum()) + float(entr(weights).sum())


def _better(evidence: Evidence, weights: Floats, proposed: Floats | None) -> Floats:
    if proposed is None:
        return weights
    proposed = _sweeps(evidence, proposed, 1)
    return proposed if _bound(evidence, proposed) > _bound(evidence, weights) else weights


def _merged(evidence: Evidence, weights: Floats) -> Floats | None:
    """Each component is tried with those that best explain its points. It takes part in one merge at most."""
    members, count = _fit(evidence, weights), weights.shape[1]
    fits = weights.T @ _log_joint(evidence, count).cpu().numpy()
    np.fill_diagonal(fits, -np.inf)
    partners = np.argsort(-fits, axis=1)[:, : min(PARTNERS, count - 1)]
    pairs = sorted({(min(a, b), max(a, b)) for a in range(count) for b in partners[a]})
    alone = np.eye(count, dtype=bool)
    unions = np.array([*alone, *(alone[a] | alone[b] for a, b in pairs)])
    scores = evidence.prior.log_marginals(members, unions).cpu().numpy() + entr(weights @ unions.T).sum(0)
    gains, groups, free = (scores - unions @ scores[:count])[count:], np.arange(count), np.ones(count, bool)
    for best in np.argsort(-gains)[: np.count_nonzero(gains > 0)]:
        if free[pair := list(pairs[best])].all():
            groups[pair], free[pair] = pair[0], False
    return None if free.all() else weights @ alone[groups]


def _split(evidence: Evidence, weights: Floats) -> Floats | None:
    """Each component is cut between two of its points, and its halves trade points for a few sweeps."""
    prior, count = evidence.prior, weights.shape[1]
    tried = min(count, len(prior.counts) // 2)
    if not (room := len(prior.counts) - count):
        return None
    chosen = torch.randperm(count, device=evidence.mean.device)[:tried].cpu().numpy()
    parents = weights[:, chosen]
    seeds = torch.from_numpy(parents.T + 1e-30).to(evidence.mean.device).multinomial(2)
    points = _geometry(evidence)
    sides = torch.cdist(points, points[seeds.flatten()]).view(-1, tried, 2).argmin(2).cpu().numpy()
    halves = np.hstack([parents * (sides == 0), parents * (sides == 1)])
    for _ in range(TRIAL_SWEEPS):
        _fit(evidence, halves)
        shares = _log_joint(evidence, 2 * tried).view(-1, 2, tried).softmax(1).flatten(1)
        halves = np.tile(parents, 2) * shares.cpu().numpy()
    alone = np.eye(2 * tried, dtype=bool)
    unions = np.vstack([alone, alone[:tried] | alone[tried:]])
    scores = prior.log_marginals(_fit(evidence, halves), unions).cpu().numpy()
    first, second, whole = (scores + entr(halves @ unions.T).sum(0)).reshape(3, tried)
    gains = np.where(halves.sum(0).reshape(2, -1).min(0) >= LEAST_POINTS, first + second - whole, 0)
    if not len(best := np.argsort(-gains)[: min(room, np.count_nonzero(gains > 0))]):
        return None
    return np.hstack([np.delete(weights, chosen[best], 1), halves[:, best], halves[:, tried + best]])


def _born(evidence: Evidence, weights: Floats) -> Floats | None:
    """A new component starts around a point that is drawn from the tenth that the mixture explains worst."""
    if weights.shape[1] == len(evidence.prior.counts) or len(weights) < 2 * NEWBORN:
        return None
    _fit(evidence, weights)
    worst = _log_joint(evidence, weights.shape[1]).logsumexp(1).argsort()[: len(weights) // 10]
    points = _geometry(evidence)
    seed = points[worst[torch.randint(len(worst), (), device=worst.device)]]
    taken = np.zeros((len(weights), 1))
    taken[(points - seed).norm(dim=1).topk(NEWBORN, largest=False).indices.cpu().numpy()] = 1
    return _sweeps(evidence, np.hstack([weights * (1 - taken), taken]), TRIAL_SWEEPS)


def _geometry(evidence: Evidence) -> Tensor:
    return evidence.mean if evidence.graph is None else evidence.graph.weighted(evidence.mean)
