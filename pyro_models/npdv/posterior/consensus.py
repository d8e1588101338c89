"""One central partition and one cluster tree for several chains, whose components have nothing in common.

Both are over cells: the central chain's components, cut wherever another chain's clusters cut them.
The known points of each class are a cell of their own.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from pyro_models.clustering import summaries, trees
from pyro_models.clustering.trees import Floats, Indices
from pyro_models.neighbours.edges import directed_matrix
from pyro_models.npdv.posterior.fitted import Fitted
from pyro_models.npdv.posterior.partitions import Partitions, indicator

CASTING_VOTE = 0.02
"""The central chain's extra weight. Rounding would otherwise decide an even vote, and differently for each
point. It is below the Monte Carlo error of a chain's own draws."""
TIE_BREAK = 1e-3
"""The most that the graph's edges add to a probability of sharing a cluster, in ordering the tree."""
SMALLEST_CUT, MOST_CUTS = 8, 1000
"""A piece of a component is a cell if it has this many points, and at least 1 / MOST_CUTS of all."""


@dataclass(frozen=True, eq=False)
class Consensus:
    """The summary of the pooled draws, for L cells.

    Args:
        lead: The number of the central chain, as an array of no dimension.
        cell_of: Each point's cell, (N,).
        central: Each cell's cluster in the central partition, (L,).
        merges: The cluster tree over the cells, (L - 1, 2).
        links: The weight of the central chain's edges between each two cells, (L, L).
        anchors: The cell of each known class, (C,).
    """

    lead: Indices
    cell_of: Indices
    central: Indices
    merges: Indices
    links: Floats
    anchors: Indices = field(default_factory=lambda: np.empty(0, np.intp))

    @classmethod
    def of(cls, chains: Sequence[Fitted], lead: int) -> "Consensus":
        """As `summaries` does for one chain: the least expected Binder loss, by the pooled similarities."""
        drawn, weights = [occupied(chain) for chain in chains], chain_weights(len(chains), lead)
        labels = np.column_stack([chain.named_partitions().likeliest_clusters() for chain in chains])
        cell_of, anchors = _with_anchors(_cells(drawn[lead].likeliest_components(), labels), chains[lead])
        sizes, overlaps = np.bincount(cell_of).astype(float), [own.overlaps(cell_of) for own in drawn]
        votes = list(zip(weights, drawn, overlaps, strict=True))
        together = np.zeros((len(sizes), len(sizes)))
        for weight, own, overlap in votes:
            together += weight * (overlap / sizes).T @ summaries.similarity(own.draws) @ (overlap / sizes)
        first = _least_binder_loss(together, sizes)
        if len(anchors):  # A class keeps the cells that are likelier to have a name than not.
            named = together[:, anchors]
            first = np.where(named.sum(1) > 0.5, named.argmax(1), len(anchors) + first)
        chances = np.zeros((len(sizes), first.max() + 1))
        for weight, own, overlap in votes:
            membership = own.with_draws(aligned(own.draws, overlap, first, anchors)).membership
            chances[:, : membership.shape[1]] += weight * overlap.T @ membership
        central = np.unique(chances.argmax(1), return_inverse=True)[1]

        graph, members, pairs = chains[lead].program.model.graph, indicator(cell_of), np.outer(sizes, sizes)
        links = (members.T @ directed_matrix(graph.neighbours, graph.affinities()) @ members).toarray()
        links += links.T
        tie_break = TIE_BREAK * links / (np.max(links / pairs) + 1e-300)
        merges = trees.agglomerate(pairs * (3 * (central[:, None] == central) + together) + tie_break, sizes)
        return cls(np.array(lead), cell_of, central, merges, links, anchors)

    def cut(self, resolution: float) -> Indices:
        """Each cell's group, among `resolution` times as many as the central partition has."""
        count = np.clip(round(resolution * (self.central.max() + 1)), 1, len(self.central))
        return trees.cut_into(self.merges, int(count))

    def renamed(self, draws: Indices, overlap: Floats, resolution: float) -> Indices:
        """A chain's `draws`, in the numbers of the central clusters or of the `cut` at another resolution."""
        named = aligned(draws, overlap, self.central, self.anchors)
        if resolution == 1:
            return named
        everywhere = np.indices((self.central.max() + 1, len(self.central)))[0]
        parts = summaries.at_resolution(everywhere, self.central, self.cut(resolution), self.links)
        return np.where(named < 0, -1, parts[named, overlap.argmax(1)])


def chain_weights(count: int, lead: int) -> Floats:
    weights = 1 + CASTING_VOTE * (np.arange(count) == lead)
    return np.asarray(weights / weights.sum())


def occupied(chain: Fitted) -> Partitions:
    """The chain's draws. Where the grouping is fixed, components that are in no cluster have -1."""
    drawn = chain.partitions()
    return drawn if len(drawn.draws) > 1 else chain.named_partitions()


def aligned(draws: Indices, overlap: Floats, central: Indices, anchors: Indices) -> Indices:
    """The draws, (S, K), with each cluster renamed to the central one that holds most of its points.

    `overlap`, (K, L), counts each component's points in each cell, and `central` is each cell's cluster.
    A point in one of the cells `anchors` outweighs all others, so a class has one number in every chain.
    """
    anchored = np.isin(np.arange(len(central)), anchors)
    held = np.where(anchored, 2 * overlap.sum() * overlap, overlap) @ indicator(central)
    named = np.stack([(indicator(labels + 1).T @ held).argmax(1)[labels + 1] for labels in draws])
    return np.where(draws < 0, -1, named)


def _cells(components: Indices, labels: Indices) -> Indices:
    """From each point's component, (N,), and its cluster in each chain, (N, chains).

    A piece that is too small stays with the largest piece of its component.
    """
    keys = np.column_stack([components, labels])
    pieces, piece_of, sizes = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
    largest = np.zeros(components.max() + 1, np.intp)
    for piece in np.argsort(sizes, kind="stable"):
        largest[pieces[piece, 0]] = piece
    stands_alone = sizes >= max(SMALLEST_CUT, len(components) / MOST_CUTS)
    piece_of = piece_of.ravel()
    return np.unique(np.where(stands_alone[piece_of], piece_of, largest[components]), return_inverse=True)[1]


def _with_anchors(cell_of: Indices, chain: Fitted) -> tuple[Indices, Indices]:
    """The cells, with a further one for the known points of each class; and the numbers of those."""
    classes = chain.side.classes_by_point(chain.point_of)
    cell_of = np.unique(np.where(classes < 0, cell_of, cell_of.max() + 1 + classes), return_inverse=True)[1]
    return cell_of, np.unique(cell_of[classes >= 0])


def _least_binder_loss(together: Floats, sizes: Floats) -> Indices:
    merges = trees.agglomerate(together * np.outer(sizes, sizes), sizes)
    members = trees.leaves_under(merges) * sizes
    # A cell is never divided, so its own pairs count for nothing, however doubtful they are.
    gains = (together - 0.5) * ~np.eye(len(sizes), dtype=bool)
    return trees.best_cut(merges, (members @ gains * members).sum(1))
