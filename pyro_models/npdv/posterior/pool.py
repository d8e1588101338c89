"""The posterior over clusters of one or more chains: a mixture of theirs, with aligned labels.

Chains weigh equally, but for 2% more to the most central one, which so decides an even vote. A cluster that
only some chains find has about their share as its probability.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from pyro_models.clustering.side.group_weights import sample_group_weights
from pyro_models.clustering.trees import Floats, Indices
from pyro_models.npdv.posterior.agreement import ChainAgreement, central_chain
from pyro_models.npdv.posterior.consensus import Consensus, chain_weights, occupied
from pyro_models.npdv.posterior.edits import Edits
from pyro_models.npdv.posterior.fitted import Fitted
from pyro_models.npdv.posterior.partitions import Partitions, indicator
from pyro_models.priors import GroupedPrior, Prior


@dataclass(frozen=True, eq=False)
class PooledPartitions:
    """What `Partitions` says of one chain, for a mixture of chains with these `weights`."""

    members: Sequence[Partitions]
    priors: Sequence[Prior]
    weights: Floats

    @cached_property
    def n_clusters(self) -> int:
        """If the draws number their clusters alike."""
        return max(int(member.draws.max()) for member in self.members) + 1

    def widened(self, table: NDArray[Any]) -> Floats:
        """A chain's table by cluster, with zeros for the last clusters if it never draws those."""
        lacking = self.n_clusters - table.shape[1]
        return np.pad(table, ((0, 0), (0, lacking))) if lacking else table

    def as_fitted(self) -> "PooledPartitions":
        return PooledPartitions([member.as_fitted() for member in self.members], self.priors, self.weights)

    def probabilities(self) -> Floats:
        return self._mean(self.widened(member.probabilities()) for member in self.members)

    def all_together(self, points: Indices) -> float:
        return min(1.0, float(self._mean(np.array(member.all_together(points)) for member in self.members)))

    def pairs_together(self, points: Indices) -> Floats:
        together = self._mean(member.pairs_together(points) for member in self.members)
        together[points[:, None] == points] = 1
        return together.clip(max=1, out=together)

    def sample_points(self, n_draws: int, rng: np.random.Generator) -> Indices:
        return self._sample(lambda chain, count: self.members[chain].sample_points(count, rng), n_draws, rng)

    def sample_counts(self, n_draws: int, rng: np.random.Generator) -> Indices:
        return self._sample(lambda chain, count: self.members[chain].sample_counts(count, rng), n_draws, rng)

    def sample_weights(self, n_draws: int, rng: np.random.Generator) -> Floats:
        def draw(chain: int, count: int) -> Floats:
            return self.widened(self.members[chain].sample_weights(self.priors[chain], count, rng))

        return self._sample(draw, n_draws, rng)

    def sample_group_weights(
        self, groups: slice, n_draws: int, rng: np.random.Generator, *, vary_clusters: bool
    ) -> Floats:
        """(n_draws, G', C): the weights in some of the groups. The arguments are `NPDV.group_weights`'s."""

        def draw(chain: int, count: int) -> Floats:
            own, prior = self.members[chain], self.priors[chain]
            assert isinstance(prior, GroupedPrior)
            components, logits = own.clustering.candidates(torch.arange(own.count, device=prior.zero.device))
            pooled, partitions = logits - own.clustering.tilts, own.draws[own.choose(count, rng)]
            if not vary_clusters:
                partitions[:] = own.as_fitted().draws
            return sample_group_weights(prior, groups, components, pooled, partitions, self.n_clusters, rng)

        return self._sample(draw, n_draws, rng)

    def _mean(self, tables: Iterable[Floats]) -> Floats:
        """It overwrites the tables, which may be large, and holds two at a time."""
        scaled = (np.multiply(table, w, out=table) for table, w in zip(tables, self.weights, strict=True))
        total = next(scaled)
        for table in scaled:
            total += table
        return np.asarray(total)

    def _sample(
        self, draw: Callable[[int, int], NDArray[Any]], n_draws: int, rng: np.random.Generator
    ) -> NDArray[Any]:
        """Each chain gives its share of the draws, by systematic sampling, and they are shuffled."""
        if len(self.members) == 1:
            return draw(0, n_draws)
        chains = np.searchsorted(self.weights.cumsum()[:-1], (np.arange(n_draws) + rng.random()) / n_draws)
        counts = np.bincount(chains).tolist()
        return rng.permutation(np.concatenate([draw(chain, n) for chain, n in enumerate(counts) if n]))


class Leaves(NamedTuple):
    """The cluster tree's `merges`; its leaves' clusters in the `draws` and as fitted; each point's leaf."""

    merges: Indices
    draws: Indices
    clusters: Indices
    leaf_of: Indices


@dataclass(eq=False)
class Pool:
    """Independent fits of the same rows. One chain needs no `consensus`, and answers for itself."""

    chains: Sequence[Fitted]
    consensus: Consensus | None = None
    edits: Edits = field(default_factory=Edits)

    @classmethod
    def of(cls, chains: Sequence[Fitted]) -> "Pool":
        return cls(chains, Consensus.of(chains, central_chain(chains)) if len(chains) > 1 else None)

    @property
    def lead(self) -> int:
        """The number of the central chain, which gives the map and the latents."""
        return int(self.consensus.lead) if self.consensus else 0

    @cached_property
    def agreement(self) -> ChainAgreement | None:
        return ChainAgreement.of(self.chains, self.lead) if self.consensus else None

    def partitions(self) -> PooledPartitions:
        """As `Fitted.partitions`."""
        return self._mixture([chain.partitions() for chain in self.chains])

    def named_partitions(self, resolution: float = 1.0) -> PooledPartitions:
        """The clusters that are reported: as the `edits` leave them, at this many times their resolution."""
        named = self.unedited_partitions(resolution * self.edits.resolution)
        if not self.edits.renumbers:
            return named
        chances = named.probabilities()
        numbers = self.edits.numbers(chances.argmax(1))
        while True:  # Merged clusters can together outweigh a third in all its points. They then take it in.
            merged = chances @ indicator(numbers)
            if (held := np.isin(np.arange(merged.shape[1]), labels := merged.argmax(1))).all():
                break
            hosts = np.where(held, np.arange(len(held)), (indicator(labels).T @ merged).argmax(0))
            numbers = np.unique(hosts, return_inverse=True)[1][numbers]
        return self._mixture([own.with_draws(np.append(numbers, -1)[own.draws]) for own in named.members])

    def unedited_partitions(self, resolution: float) -> PooledPartitions:
        """As `Fitted.named_partitions`, with numbers that mean the same in every chain."""
        if self.consensus is None:
            return self._mixture([self.chains[0].named_partitions(resolution)])
        if resolution == 1:
            return self._at_one[0]
        self.chains[0].named_partitions(resolution)  # It refuses if the clustering has no resolution.
        return self._numbered(resolution)[0]

    def leaves(self) -> Leaves:
        merges = self.chains[0].program.model.clustering.tree()  # It refuses if the clustering has no tree.
        if self.consensus is None:
            drawn, membership = self.chains[0].partitions(), self.chains[0].named_partitions().membership
            return Leaves(merges, drawn.draws, membership.argmax(1), drawn.likeliest_components())
        draws = np.concatenate([own.draws[:, overlap.argmax(0)] for own, overlap in self._overlaps])
        clusters = self._at_one[1][self.consensus.central]
        return Leaves(self.consensus.merges, draws, clusters, self.consensus.cell_of)

    def recovery(self, resolution: float, labels: Indices) -> Floats:
        """(C,): the Jaccard index of each cluster of the rows with its best match, averaged over the chains.

        It is Hennig's (2007) measure of a cluster's stability.
        """
        counted = self.chains[0].counted
        ours, best = indicator(labels[counted]), []
        for chain in self.chains:
            named = chain.named_partitions(resolution * self.edits.resolution)
            theirs = named.likeliest_clusters()[chain.point_of[counted]]
            shared = (ours.T @ indicator(theirs)).toarray()
            best.append((shared / (shared.sum(1, keepdims=True) + shared.sum(0) - shared)).max(1))
        return np.asarray(np.mean(best, 0))

    @cached_property
    def _overlaps(self) -> list[tuple[Partitions, Floats]]:
        assert self.consensus is not None
        return [(own, own.overlaps(self.consensus.cell_of)) for own in map(occupied, self.chains)]

    @cached_property
    def _at_one(self) -> tuple[PooledPartitions, Indices]:
        return self._numbered(1.0)

    def _numbered(self, resolution: float) -> tuple[PooledPartitions, Indices]:
        """The draws by the clusters' size, largest first; and the number of each group of the consensus.

        A group that is no point's likeliest joins the cluster in which most of its probability lies. It
        cannot be left out as in one chain, since a chain may be sure that a point is in it.
        """
        assert self.consensus is not None
        renamed = [
            own.with_draws(self.consensus.renamed(own.draws, overlap, resolution))
            for own, overlap in self._overlaps
        ]
        chances = self._mixture(renamed).probabilities()
        numbers = np.arange(len(self.consensus.central)).clip(max=chances.shape[1] - 1)
        points = self.chains[0].point_of[self.chains[0].counted]
        while True:
            labels = chances.argmax(1)
            rows = np.bincount(labels[points], minlength=chances.shape[1])
            hosts = np.where(rows > 0, np.arange(len(rows)), (indicator(labels).T @ chances).argmax(0))
            places = np.argsort(np.argsort(-rows, kind="stable"))[hosts]
            numbers = places[numbers]
            if rows.all():
                break
            chances = chances @ indicator(places)
        numbered = [own.with_draws(np.append(numbers, -1)[own.draws]) for own in renamed]
        return self._mixture(numbered), numbers

    def _mixture(self, members: Sequence[Partitions]) -> PooledPartitions:
        priors = [chain.program.model.prior for chain in self.chains]
        return PooledPartitions(members, priors, chain_weights(len(members), self.lead))
