"""MCMC over partitions of the components into connected clusters.

The target is the prior over partitions, times the factor of `Links`, times that of any known labels' votes. A
move takes a connected piece of one cluster and redraws its cluster: one that it touches, or a new one. A
piece is one component (a Gibbs step), or is grown along random bonds, which splits and merges clusters
(Swendsen-Wang cuts, Barbu and Zhu 2005).
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyro_models.clustering.links import POWER, Links
from pyro_models.clustering.trees import Floats
from pyro_models.runtime.compiled import compiled, subroutine

ANNEALING = np.geomspace(0.02, 1, 24)
"""The inverse temperature of each sweep that leads a chain from singletons to the target."""
SWEEPS_PER_DRAW = 2
LEAST_MOVES = 64
"""A sweep is a move for each component, and at least this many."""
PIECE_SHARE = 0.2


def sample_chain(
    links: Links,
    resolution: float,
    sticks: tuple[Floats, Floats],
    draws: int,
    rng: np.random.Generator,
    *,
    gibbs_type: bool = False,
    votes: Floats | None = None,
) -> NDArray[np.int64]:
    """(draws, K): the cluster of each component, in partitions from one chain.

    Args:
        sticks: The a and b of a `StickBreakingPartition`. With `gibbs_type`, those of a `GibbsPartition`.
        votes: (K, C), in nats. Each cluster gains its components' votes for the class that has most.
    """
    contacts = links.contact_lists
    rows = np.repeat(np.arange(len(links.volumes)), np.diff(contacts.indptr))
    couplings = links.couplings(resolution, (rows, contacts.indices))
    # Any bonds that do not depend on the state are valid. These hold the strongest links, and seldom a cut.
    pulls, strongest = couplings.clip(min=0), np.full(len(links.volumes), 1e-30)
    np.maximum.at(strongest, rows, pulls)
    bonds = (pulls / np.minimum(strongest[rows], strongest[contacts.indices])) ** 2
    graph = contacts.indptr.astype(np.int64), contacts.indices.astype(np.int64), couplings, bonds
    found = np.empty((draws, len(links.volumes)), np.int64)
    votes = np.zeros((len(links.volumes), 1)) if votes is None else np.ascontiguousarray(votes, np.float64)
    null, prior = (links.repulsion * resolution, POWER), (*sticks, gibbs_type)
    compiled(_chain)(graph, links.volumes, null, prior, votes, ANNEALING, rng, found)
    return found


def _chain(
    graph: Any, volumes: Any, null: Any, prior: Any, votes: Any, annealing: Any, rng: Any, out: Any
) -> None:
    count, (repulsion, power), (a, b, gibbs_type) = len(volumes), null, prior
    labels, sizes, totals = np.arange(count), np.ones(count, np.int64), volumes.copy()
    # Moves are proposed under the Gibbs-type prior of the same a and b, which is cheap to evaluate.
    by_size = np.zeros(count + 1)
    for size in range(2, count + 1):
        by_size[size] = by_size[size - 1] + math.log(a[0] + size - 2)
    piece, marked = np.empty(count, np.int64), np.zeros(count, np.bool_)
    touched, pulls = np.empty(count, np.int64), np.full(count, np.nan)
    seen, queue = np.zeros(count, np.int8), np.empty(count, np.int64)
    tallies, own = votes.copy(), np.zeros(votes.shape[1])

    for sweep in range(len(annealing) + SWEEPS_PER_DRAW * len(out)):
        beta = annealing[min(sweep, len(annealing) - 1)]
        clusters, squares = np.count_nonzero(sizes), np.sum(totals**2)
        corrected = sweep >= len(annealing) and not gibbs_type
        error = _proposal_error(labels, sizes, a, b, by_size) if corrected else 0.0
        for _ in range(max(count, LEAST_MOVES)):
            bonding = 10 ** (1.5 * rng.random() - 0.5) if rng.random() < PIECE_SHARE else 0.0
            size = _grow(graph, labels, int(rng.random() * count), bonding, rng, piece, marked)
            options = _touching(graph, labels, piece[:size], marked, beta, bonding, touched, pulls)

            home, volume = labels[piece[0]], 0.0
            for place in range(size):
                volume += volumes[piece[place]]
            rest = squares - 2 * (totals[home] - volume) * volume
            sizes[home], totals[home] = sizes[home] - size, totals[home] - volume
            voting = _tally(votes, piece[:size], own)
            if voting:
                tallies[home] -= own
            others = clusters - (sizes[home] == 0)
            alone = by_size[size] + (math.log(b[others - 1]) if others else 0.0) - repulsion * rest**power
            target, best = -1, beta * alone + _gumbel(rng)
            for label in touched[:options]:
                joined = by_size[sizes[label] + size] - by_size[sizes[label]]
                joined -= repulsion * (rest + 2 * totals[label] * volume) ** power
                joined -= _lost_votes(own, tallies[label]) if voting else 0.0
                drawn = beta * joined + pulls[label] + _gumbel(rng)
                if drawn > best:
                    target, best = label, drawn
                pulls[label] = np.nan
            if target < 0:
                target = home if sizes[home] == 0 else int(np.argmin(sizes))

            if target != home and not _stays_connected(graph, labels, piece[:size], marked, seen, queue):
                target = home
            for place in range(size):
                marked[piece[place]], labels[piece[place]] = False, target
            sizes[target] += size
            if target != home and corrected:  # Metropolis-Hastings, for other sticks.
                proposed = _proposal_error(labels, sizes, a, b, by_size)
                if proposed - error > math.log(1 - rng.random()):
                    error = proposed
                else:
                    sizes[target], sizes[home] = sizes[target] - size, sizes[home] + size
                    labels[piece[:size]] = target = home
            clusters, squares = others + (sizes[target] == size), rest + 2 * totals[target] * volume
            totals[target] += volume
            if voting:
                tallies[target] += own
        if sweep >= len(annealing):
            out[(sweep - len(annealing)) // SWEEPS_PER_DRAW] = labels


@subroutine
def _grow(graph: Any, labels: Any, seed: int, bonding: float, rng: Any, piece: Any, marked: Any) -> int:
    """Write to `piece`, and mark, what random bonds join to `seed` within its cluster. Returns its size."""
    offsets, others, _, bonds = graph
    piece[0], marked[seed], size, done = seed, True, 1, 0
    # An edge bonds with probability 1 - exp(-bonding * bond): if a Poisson process has an event along it.
    wait = rng.standard_exponential() / bonding if bonding else 0.0
    while bonding and done < size:
        for edge in range(offsets[piece[done]], offsets[piece[done] + 1]):
            other = others[edge]
            wait -= bonds[edge]
            if wait < 0:
                wait = rng.standard_exponential() / bonding
                if labels[other] == labels[seed] and not marked[other]:
                    piece[size], marked[other], size = other, True, size + 1
        done += 1
    return size


@subroutine
def _touching(
    graph: Any, labels: Any, piece: Any, marked: Any, beta: float, bonding: float, touched: Any, pulls: Any
) -> int:
    """List in `touched` the clusters beside the piece, and return how many.

    `pulls` gets each one's couplings to the piece, plus the log probability that no bond would join them.
    """
    offsets, others, couplings, bonds = graph
    options = 0
    for member in piece:
        for edge in range(offsets[member], offsets[member + 1]):
            if not marked[others[edge]]:
                label = labels[others[edge]]
                if math.isnan(pulls[label]):
                    touched[options], pulls[label], options = label, 0.0, options + 1
                pulls[label] += beta * couplings[edge] - bonding * bonds[edge]
    return options


@subroutine
def _tally(votes: Any, piece: Any, own: Any) -> bool:
    """Write the piece's votes to `own`, and return whether it has any."""
    own[:], voting = 0.0, False
    for member in piece:
        for name in range(len(own)):
            own[name] += votes[member, name]
            voting |= votes[member, name] > 0
    return voting


@subroutine
def _lost_votes(first: Any, second: Any) -> float:
    """What two sets of components lose by having to share a name."""
    most_first = most_second = most_together = 0.0
    for name in range(len(first)):
        most_first, most_second = max(most_first, first[name]), max(most_second, second[name])
        most_together = max(most_together, first[name] + second[name])
    return most_first + most_second - most_together


@subroutine
def _stays_connected(graph: Any, labels: Any, piece: Any, marked: Any, seen: Any, queue: Any) -> bool:
    """Whether the piece's cluster is connected without it: whether those that it touches reach each other.

    `seen`, which starts and ends as zeros, is 1 for one of those and 2 for any that has been reached.
    """
    offsets, others, home, missing = graph[0], graph[1], labels[piece[0]], 0
    for member in piece:
        for edge in range(offsets[member], offsets[member + 1]):
            other = others[edge]
            if labels[other] == home and not marked[other] and not seen[other]:
                seen[other], queue[0], missing = 1, other, missing + 1
    if not missing:
        return True
    seen[queue[0]], missing, reached, done = 2, missing - 1, 1, 0
    while missing and done < reached:
        for edge in range(offsets[queue[done]], offsets[queue[done] + 1]):
            other = others[edge]
            if labels[other] == home and not marked[other] and seen[other] < 2:
                missing -= seen[other]
                queue[reached], seen[other], reached = other, 2, reached + 1
        done += 1
    seen[:] = 0
    return not missing


@subroutine
def _proposal_error(labels: Any, sizes: Any, a: Any, b: Any, by_size: Any) -> float:
    """The log prior of the partition, less that under which moves are proposed."""
    seen, later, error, stick = np.zeros(len(labels), np.bool_), len(labels), 0.0, 0
    for label in labels:
        if not seen[label]:
            seen[label], later = True, later - sizes[label]
            error -= by_size[sizes[label]] + (math.log(b[stick - 1]) if stick else 0.0)
            if stick < len(a):
                error += _log_beta(a[stick] + sizes[label] - 1, b[stick] + later)
                error -= _log_beta(a[stick], b[stick])
            stick += 1
    return error


@subroutine
def _log_beta(a: float, b: float) -> float:
    return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)


@subroutine
def _gumbel(rng: Any) -> float:
    return -math.log(1e-300 + rng.standard_exponential())
