"""Known labels as evidence on the partition: which components a class holds, and which clusters it names."""

from typing import Any

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from scipy.special import xlogy
from torch import Tensor, nn

from pyro_models.clustering.assignments import NEGLIGIBLE_LOGIT, normalised
from pyro_models.clustering.components import Points
from pyro_models.clustering.responsibilities import (
    Coarsening,
    Neighbours,
    Responsibilities,
    as_matrix,
    responsibilities,
)
from pyro_models.clustering.trees import Floats, Indices
from pyro_models.priors import MixturePrior
from pyro_models.priors.components import BLOCK

SURVIVAL, WALK_STEPS = 0.97, 80
"""The chance that a walk takes another step, and the most steps that it is followed for."""
VOTE_WEIGHT = 4.0
"""What a point's vote counts for, as a multiple of its edges."""
ANCHOR_VOTES = 1e10
"""An anchor's, in nats: more than any other evidence can outweigh."""
RATE_PRIOR = 4.0
"""A class's rate of labelling is shrunk to that of all classes, as by this many known points."""
MINORITY_POINTS, MINORITY_SHARE = 3, 0.2
"""A class with at least this many of a component's known points, and this share, gets a part of it."""
BIRTH_SWEEPS = 12


class KnownLabels(nn.Module):
    """The part of the model that observes the classes of some points. K counts components and C classes.

    Each connected cluster takes the name of a class, or none, and clusters of one name count as one. The site
    "known" observes that name at a known point's component. The factor "votes" is the graph's evidence: a
    point votes for the class whose known point a random walk from it reaches first (Zhu, Ghahramani and
    Lafferty 2003), and gains its votes for its cluster's leading class. Each class has an anchor, a component
    that names whatever cluster it is in, so no class can vanish.

    Args:
        classes: Each point's class, or -1, (N,).
        size: The most components.
    """

    classes: Tensor
    ballots: Tensor
    """(N, C): each point's votes, in nats."""
    votes: Tensor
    """(K, C): their sums over each component's points."""
    leads: Tensor
    """(K, C): the posterior probability that each class leads in each component's cluster."""
    held: Tensor
    """(K, C): the known points of each class whose likeliest component it is."""
    edges: Tensor
    """(K, K): the affinities of each component's points for each other's. A point's sum to 1."""
    anchors: Tensor

    def __init__(self, classes: Tensor, size: int) -> None:
        super().__init__()
        self.count = int(classes.max()) + 1
        self.register_buffer("classes", classes, persistent=False)
        self.register_buffer("votes", classes.new_zeros(size, self.count, dtype=torch.float64))
        self.register_buffer("ballots", classes.new_zeros(len(classes), self.count, dtype=torch.float32))
        self.register_buffer("leads", self.ballots.new_zeros(size, self.count))
        self.register_buffer("held", torch.zeros_like(self.votes))
        self.register_buffer("edges", classes.new_zeros(size, size, dtype=torch.float32))
        self.register_buffer("anchors", classes.new_zeros(self.count))

    def forward(self, partition: Tensor) -> Tensor:
        """(2, K): the leading class of each component's cluster, and its name or -1."""
        labels, anchors = partition.reshape(1, -1).cpu().numpy(), self.anchors.cpu().numpy()
        apart = len(set(labels[0, anchors])) == len(anchors)
        pyro.factor("anchors", self.votes.new_tensor(0 if apart else -np.inf))
        found = np.full((2, len(self.votes)), -1)
        found[:, : labels.shape[1]] = np.concatenate([self.leading(labels), self.names(labels)])
        return self.anchors.new_tensor(found)

    def observe(self, names: Tensor, z: Tensor, rows: Tensor) -> None:
        """The factor "votes" and the site "known", inside the model's plate. `names` are from `forward`."""
        classes, (leading, named) = self.classes[rows], names[:, z]
        pyro.factor("votes", self.ballots[rows, leading])
        site = dist.Delta(named.to(self.ballots)).mask(classes >= 0)
        pyro.sample("known", site, obs=classes.to(self.ballots))

    def fit(
        self,
        prior: MixturePrior,
        points: Points,
        found: Responsibilities,
        coarsening: Coarsening,
        strength: float,
    ) -> Responsibilities:
        """Split the components that classes contest, and count the votes. Returns q(z) after the splits."""
        classes = self.classes.cpu().numpy()
        reach = _first_reached(points.affinities, classes, self.count)
        found = _split_contested(prior, points, found, coarsening, classes, reach)
        used, likeliest = int(prior.counts.count_nonzero()), found.components[:, 0].cpu().numpy()
        votes, held = as_matrix(*found[:2], used).T @ reach, _held(likeliest, classes, used)
        support = votes**2 / votes.sum(1, keepdims=True).clip(min=1e-300) * np.where(held > 0, 1, 1e-6)
        members = sparse.eye_array(used, format="csr")[likeliest]
        self.ballots[:] = torch.from_numpy(VOTE_WEIGHT * strength * reach)
        self.votes[:used] = torch.from_numpy(VOTE_WEIGHT * strength * votes)
        self.held[:used] = torch.from_numpy(held)
        self.edges[:used, :used] = torch.from_numpy((members.T @ points.affinities @ members).toarray())
        self.anchors[:] = torch.from_numpy(linear_sum_assignment(support.T, maximize=True)[1])
        return found

    def anchored_votes(self, used: int) -> Floats:
        """(K', C): under these the sampler never joins two anchors."""
        votes: Floats = self.votes[:used].cpu().numpy().copy()
        votes[self.anchors.cpu().numpy(), np.arange(self.count)] += ANCHOR_VOTES
        return votes

    def anchored_sizes(self, sizes: Floats) -> Floats:
        """Sizes under which a cluster is always identified by its anchor."""
        anchored = np.isin(np.arange(len(sizes)), self.anchors.cpu().numpy())
        return np.where(anchored, sizes + 1e3 * sizes.sum(), sizes)

    def leading(self, partitions: Indices) -> Indices:
        """(S, K'): the class with most votes in each component's cluster, or that of its anchor."""
        votes = self.anchored_votes(partitions.shape[1])
        return np.stack([(_members(labels) @ votes).argmax(1)[labels] for labels in partitions])

    def expect_leads(self, partitions: Indices) -> None:
        counts = [np.bincount(drawn, minlength=self.count) for drawn in self.leading(partitions).T]
        self.leads[: len(counts)] = torch.from_numpy(np.array(counts) / len(partitions))

    def tilts(self, rows: Tensor, components: Tensor) -> Tensor:
        """(B, m): the expected factor "votes" if these points were in these components."""
        return (self.ballots[rows] @ self.leads.T).gather(1, components)

    def new_tilts(self, neighbours: Tensor, affinities: Tensor) -> Tensor:
        """(B, K): `tilts` for new points, from which a walk first steps to a neighbour."""
        ballots = (affinities[..., None].to(self.ballots) * self.ballots[neighbours]).sum(1)
        return SURVIVAL * ballots @ self.leads.T

    def names(self, partitions: Indices) -> Indices:
        """(S, K'): the class of each component's cluster in each partition, or -1.

        A cluster without an anchor may be a further part of its leading class, or a new class into which a
        few known points have strayed. Their number is Poisson at the class's rate of labelling: times the
        cluster's size in the first case, and times the weight of the edges that leave it in the second. A new
        class is as likely a priori as all the known ones together. The likelier case is taken.
        """
        used, classes = partitions.shape[1], np.arange(self.count)
        votes, held = self.anchored_votes(used), self.held[:used].cpu().numpy()
        edges, found = sparse.csr_array(self.edges[:used, :used].double().cpu().numpy()), []
        for partition in partitions:
            labels = np.unique(partition, return_inverse=True)[1]
            members, homes = _members(labels), labels[self.anchors.cpu().numpy()]
            counts, between = members @ held, (members @ edges @ members.T).toarray()
            sizes, leading = between.sum(1) + 1e-9, (members @ votes).argmax(1)
            leaving, own = (sizes - between.diagonal()).clip(min=1e-9), counts[np.arange(len(sizes)), leading]
            overall = counts[homes, classes].sum().clip(min=1) / sizes[homes].sum()
            rates = (counts[homes, classes] + RATE_PRIOR) / (sizes[homes] + RATE_PRIOR / overall)
            log_odds = xlogy(own, sizes / leaving) - rates[leading] * (sizes - leaving) - np.log(self.count)
            log_odds[homes] = np.inf
            found.append(np.where(log_odds > 0, leading, -1)[labels])
        return np.stack(found)

    def joined(self, partitions: Indices, names: Indices) -> Indices:
        """`partitions`, (S, K'), with each named cluster given the number of its anchor's."""
        homes = partitions[:, self.anchors.cpu().numpy()]
        return np.where(names < 0, partitions, np.take_along_axis(homes, names.clip(min=0), 1))

    @torch.no_grad()
    def settle(self, prior: MixturePrior, points: Points, found: Responsibilities, names: Indices) -> None:
        """Update q(z) for the votes, given the draws' `names`.

        A known point goes to its likeliest component among those that its class holds in every draw.
        """
        for rows in torch.arange(len(self.classes), device=self.classes.device).split(BLOCK):
            found.logits[rows] = normalised(found.logits[rows] + self.tilts(rows, found.components[rows]))
        certain = torch.from_numpy(np.where((names == names[0]).all(0), names[0], -1)).to(self.classes)
        for rows in (self.classes >= 0).nonzero()[:, 0].split(BLOCK):
            logits = prior.logits(points.mean[rows], points.smoothing)[:, : len(certain)]
            logits = logits.masked_fill(certain != self.classes[rows, None], -torch.inf)
            _pin(found, rows, logits.argmax(1))


def _first_reached(affinities: Any, classes: Indices, count: int) -> Floats:
    """(N, C): the chance that a walk from each point ends at a known point of each class.

    Each class is then scaled to the same total, or one that happens to have more labels would swamp the rest.
    """
    edges = affinities + affinities.T
    steps = (sparse.diags_array(SURVIVAL * (classes < 0) / edges.sum(1)) @ edges).astype(np.float32)
    chances = ends = (classes[:, None] == np.arange(count)).astype(np.float32)
    for _ in range(WALK_STEPS):
        chances = steps @ chances + ends
    totals = chances.sum(0, dtype=np.float64)
    return np.asarray(chances * (totals.mean() / totals))


def _split_contested(
    prior: MixturePrior,
    points: Points,
    found: Responsibilities,
    coarsening: Coarsening,
    classes: Indices,
    reach: Floats,
) -> Responsibilities:
    """Give a new component to each class that leads in none, and to each large minority in one.

    The contested component's points start with the class that they vote for. Semi-supervised EM follows, in
    which the known ones stay there.
    """
    used, likeliest = int(prior.counts.count_nonzero()), found.components[:, 0].cpu().numpy()
    weights, held = as_matrix(*found[:2], used), _held(likeliest, classes, used)
    votes = weights.T @ reach
    standing = np.where(held > 0, held + votes / (1 + votes.sum(1, keepdims=True)), 0)
    leads = (standing == 0) < (np.arange(held.shape[1]) == standing.argmax(1)[:, None])
    needed = [(standing[:, c].argmax(), c) for c in np.flatnonzero(~leads.any(0))]
    large = ~leads & (held >= np.maximum(MINORITY_POINTS, MINORITY_SHARE * held.sum(1, keepdims=True)))
    wanted = sorted(zip(*np.nonzero(large), strict=True), key=lambda pair: -held[pair])
    births = list(dict.fromkeys(needed + wanted))[: max(len(needed), len(prior.counts) - used - 1)]
    if not births:
        return found

    component_of = np.where(leads, np.arange(used)[:, None], -1)
    component_of[tuple(np.transpose(births))] = used + np.arange(len(births))
    contested = np.flatnonzero(np.isin(likeliest, [parent for parent, _ in births]))
    claims = component_of[likeliest[contested]]
    fixed = (classes[contested] >= 0) & (claims[np.arange(len(claims)), classes[contested]] >= 0)
    start = claims[np.arange(len(claims)), np.where(claims >= 0, reach[contested], -1).argmax(1)]
    rows, targets, kept = (torch.from_numpy(a).to(found.components.device) for a in (contested, start, fixed))
    _pin(found, rows, targets)
    weights = first = as_matrix(*found[:2], used + len(births))
    for _ in range(BIRTH_SWEEPS):
        prior.fit(points.members(weights + 1e-9 * first))  # No component may be left with no weight at all.
        found = responsibilities(
            prior, points.mean, points.smoothing, coarsening, Neighbours(points.affinities, weights)
        )
        _pin(found, rows[kept], targets[kept])
        weights = as_matrix(*found[:2], first.shape[1])
    return found


def _pin(found: Responsibilities, rows: Tensor, components: Tensor) -> None:
    """Make q(z) of these rows certain."""
    shares = (found.shares[rows] * (found.components[rows] == components[:, None])).sum(1)
    found.components[rows], found.logits[rows], found.shares[rows] = components[:, None], NEGLIGIBLE_LOGIT, 0
    found.logits[rows, 0], found.shares[rows, 0] = 0, shares


def _held(likeliest: Indices, classes: Indices, used: int) -> Floats:
    table, known = np.zeros((used, classes.max() + 1)), classes >= 0
    np.add.at(table, (likeliest[known], classes[known]), 1)
    return table


def _members(labels: Indices) -> Any:
    """(clusters, K'), as a SciPy matrix."""
    return sparse.eye_array(labels.max() + 1, format="csr")[labels].T.tocsr()
