"""The points' clusters, from q(z) and draws of the partition. Given a draw, the points are independent."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from pyro_models.clustering.assignments import Assignments
from pyro_models.clustering.trees import Floats, Indices
from pyro_models.priors import MixturePrior, Prior
from pyro_models.priors.mixture import log_stick_weights

BLOCK = 8192
NEGLIGIBLE = 1e-12


@dataclass(frozen=True, eq=False)
class Partitions:
    """Equally likely `draws`, (S, K'), of the first K' components' clusters, for `count` points.

    -1 marks a component that is in no cluster, and which the points are then conditioned not to be in.
    The `empty` points are no evidence, so their q(z) is the components' `weights`, (K,). So is that of a
    point numbered `count` or more, which stands for one of the rows that an empty point has merged.
    """

    clustering: Assignments
    count: int
    draws: Indices
    empty: Indices = field(default_factory=lambda: np.zeros(0, np.intp))
    weights: Floats = field(default_factory=lambda: np.ones(1))

    @cached_property
    def membership(self) -> Floats:
        """(K', C): the probability that each component is in each cluster."""
        table = np.zeros((self.draws.shape[1], self.draws.max() + 2))
        np.add.at(table, (np.arange(len(table)), self.draws), 1 / len(self.draws))
        return table[:, :-1]

    def renumbered(self, clusters: Indices) -> "Partitions":
        """With only these clusters, numbered in the given order."""
        numbers = np.full(self.draws.max() + 2, -1)
        numbers[clusters] = np.arange(len(clusters))
        return self.with_draws(numbers[self.draws])

    def with_draws(self, draws: Indices) -> "Partitions":
        return replace(self, draws=draws)

    def as_fitted(self) -> "Partitions":
        """One draw, with each component in its likeliest cluster."""
        return self.with_draws(np.where(self.membership.any(1), self.membership.argmax(1), -1)[None])

    def overlaps(self, groups: Indices) -> Floats:
        """(K', G): the expected number of each component's points in each of the `groups`, (N,)."""
        members, table = indicator(groups), np.zeros((self.draws.shape[1], groups.max() + 1))
        for number, block in enumerate(self._responsibilities()):
            table += (block.T @ members[number * BLOCK : (number + 1) * BLOCK]).toarray()
        return table

    def probabilities(self, points: Indices | None = None) -> Floats:
        """(B, C): each point's probability of each cluster. The draws must number their clusters alike."""
        return np.concatenate([self._in_clusters(block) for block in self._responsibilities(points)])

    def likeliest_clusters(self) -> Indices:
        return np.concatenate([self._in_clusters(block).argmax(1) for block in self._responsibilities()])

    def likeliest_components(self) -> Indices:
        return np.concatenate([block.argmax(1) for block in self._responsibilities()])

    def probabilities_of(self, logits: Tensor) -> Floats:
        """`probabilities` for other points, from their log q(z), (B, K)."""
        return self._in_clusters(
            self._matrix(torch.arange(logits.shape[1], device=logits.device).expand_as(logits), logits)
        )

    def prior_probabilities(self) -> Floats:
        """(C,): the clusters' weights, which are the probabilities of a row that says nothing."""
        return self.probabilities(np.array([self.count]))[0, :]

    def all_together(self, points: Indices) -> float:
        weights = sparse.vstack(list(self._responsibilities(points)))
        distinct, counts = np.unique(self.draws, axis=0, return_counts=True)
        chances = [(weights @ indicator(labels)).toarray().prod(0).sum() for labels in distinct]
        return min(1.0, float(np.average(chances, weights=counts)))

    def pairs_together(self, points: Indices) -> Floats:
        weights = sparse.vstack(list(self._responsibilities(points)))
        members = sparse.hstack([indicator(labels) for labels in self.draws])
        together: Floats = weights @ (weights @ (members @ members.T).toarray() / len(self.draws)).T
        together[points[:, None] == points] = 1
        return together.clip(max=1, out=together)

    def sample_points(self, n_draws: int, rng: np.random.Generator) -> Indices:
        """(n_draws, N): a draw of the partition, and then each point's component."""
        if len(self.draws) == 1:  # The same distribution, by the random numbers that saved models have used.
            sums = self.probabilities().cumsum(1)[:, :-1]
            return np.stack([(sums <= rng.random((len(sums), 1))).sum(1) for _ in range(n_draws)])
        chosen, streams, found = self.choose(n_draws, rng), rng.spawn(n_draws), []
        for block in self._responsibilities():
            running, ends = block.data.cumsum(), block.indptr[1:] - 1
            levels = running[ends] - np.stack([stream.random(len(ends)) for stream in streams])
            components = block.indices[np.searchsorted(running, levels).clip(block.indptr[:-1], ends)]
            found.append(np.take_along_axis(self._filled[chosen], components, 1))
        return np.concatenate(found, 1)

    def sample_counts(self, n_draws: int, rng: np.random.Generator, chosen: Indices | None = None) -> Indices:
        """(n_draws,): the number of clusters that hold a point, in the `chosen` draws or in random ones."""
        # Only the components that might be empty need drawing, and only the points that might fill them.
        log_empty = sum(_log_complement(block).sum(0) for block in self._responsibilities())
        doubtful = np.flatnonzero(log_empty > np.log(NEGLIGIBLE))
        blocks = (block[:, doubtful] for block in self._responsibilities())
        running = np.concatenate([block[block.sum(1) > NEGLIGIBLE].toarray().cumsum(1) for block in blocks])
        counts = np.empty(n_draws, np.intp)
        for draw, number in enumerate(self.choose(n_draws, rng) if chosen is None else chosen):
            places = (running <= rng.random((len(running), 1))).sum(1)
            empty = doubtful[np.bincount(places, minlength=len(doubtful) + 1)[:-1] == 0]
            counts[draw] = len(np.unique(np.delete(self.draws[number], empty)))
        return counts

    def sample_weights(
        self, prior: Prior, n_draws: int, rng: np.random.Generator, chosen: Indices | None = None
    ) -> Floats:
        """(n_draws, C): the components' weights from q(sticks), summed in a draw of the partition."""
        if not isinstance(prior, MixturePrior):
            return np.ones((n_draws, 1))
        a, b = (parameter.detach().cpu().numpy() for parameter in prior.sticks(prior.counts))
        sticks = torch.from_numpy(rng.beta(a, b, (n_draws, len(a))))
        weights = log_stick_weights(sticks.log(), (-sticks).log1p()).exp().numpy()[:, : self.draws.shape[1]]
        sums = np.zeros((n_draws, self.draws.max() + 2))
        chosen = self.choose(n_draws, rng) if chosen is None else chosen
        np.add.at(sums, (np.arange(n_draws)[:, None], self.draws[chosen]), weights)
        return sums[:, :-1]

    def choose(self, n_draws: int, rng: np.random.Generator) -> Indices:
        """Numbers of draws, without replacement while they last, which lowers the Monte Carlo error."""
        return np.resize(rng.permutation(len(self.draws)), n_draws)

    @cached_property
    def _filled(self) -> Indices:
        """`draws`, in which a component that only some draws leave out is then in its likeliest cluster."""
        return np.where(self.draws < 0, self.membership.argmax(1), self.draws)

    def _in_clusters(self, weights: Any) -> Floats:
        sums: Floats = weights @ self.membership
        sums /= sums.sum(1, keepdims=True)
        return sums

    def _responsibilities(self, points: Indices | None = None) -> Iterator[Any]:
        """q(z) as SciPy matrices, (B, K'), a block of points at a time."""
        device = self.clustering.cluster_of.device
        chosen = np.arange(self.count) if points is None else points
        for block in np.split(chosen, range(BLOCK, len(chosen), BLOCK)):
            empty = np.isin(block, self.empty) | (block >= self.count)
            found = self._matrix(*self.clustering.candidates(torch.from_numpy(block[~empty]).to(device)))
            if empty.any():
                components = torch.arange(len(self.weights), device="cpu")[None]
                unknown = self._matrix(components, torch.from_numpy(self.weights).log()[None])
                found = sparse.vstack([found, unknown], "csr")[np.where(empty, -1, (~empty).cumsum() - 1)]
            yield found

    def _matrix(self, components: Tensor, logits: Tensor) -> Any:
        used = np.append(self.draws.max(0) >= 0, False)
        columns = components.cpu().numpy().clip(max=len(used) - 1)
        excluded = torch.from_numpy(~used[columns])
        weights = logits.detach().cpu().double().masked_fill(excluded, -torch.inf).softmax(1).numpy()
        rows, places = np.nonzero(weights > 0)
        return sparse.csr_array(
            (weights[rows, places], (rows, columns[rows, places])), (len(columns), len(used) - 1)
        )


def mean_weights(prior: Prior) -> Floats:
    """(K,): the components' expected weights under q(sticks), which are independent."""
    if not isinstance(prior, MixturePrior):
        return np.ones(1)
    a, b = (parameter.detach().cpu().double() for parameter in prior.sticks(prior.counts))
    return log_stick_weights((a / (a + b)).log(), (b / (a + b)).log()).exp().numpy()


def indicator(labels: Indices) -> Any:
    """A SciPy matrix with a row for each label, in which that column is 1. The row for -1 is empty."""
    return sparse.eye_array(labels.max() + 2, labels.max() + 1, format="csr")[labels]


def _log_complement(weights: Any) -> Any:
    return sparse.csr_array(
        (np.log((1 - weights.data).clip(min=1e-300)), weights.indices, weights.indptr), weights.shape
    )
