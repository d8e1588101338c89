"""What draws of a partition, (S, K), say together. `sizes`, (K,), are the components' numbers of points."""

import numpy as np
from scipy import sparse

from pyro_models.clustering import trees
from pyro_models.clustering.trees import Floats, Indices

STANDING = 0.9


def similarity(draws: Indices) -> Floats:
    """(K, K): the probability that each two components share a cluster."""
    together = np.zeros((draws.shape[1],) * 2, np.min_scalar_type(len(draws)))
    for labels in draws.astype(np.min_scalar_type(-abs(draws).max() - 1)):  # Narrow types are quicker.
        together += labels[:, None] == labels
    return together / len(draws)


def central_partition(draws: Indices, sizes: Floats) -> Indices:
    """The partition with the least expected Binder loss: the pairs of points that a draw treats otherwise.

    The search is over the cuts of the average-linkage tree of `similarity`. Then each component goes to
    its likeliest cluster.
    """
    together = similarity(draws)
    merges = trees.agglomerate(together * np.outer(sizes, sizes), sizes)
    members = trees.leaves_under(merges) * sizes
    central = trees.best_cut(merges, (members @ (together - 0.5) * members).sum(1))
    likeliest = np.array([np.bincount(labels).argmax() for labels in relabelled(draws, central, sizes).T])
    return np.unique(likeliest, return_inverse=True)[1]


def relabelled(draws: Indices, central: Indices, sizes: Floats) -> Indices:
    """The draws, with each cluster renamed to the central cluster that holds most of its points."""
    count, renamed = int(central.max()) + 1, []
    for labels in draws.astype(np.int64):
        overlaps = np.bincount(labels * count + central, sizes, (labels.max() + 1) * count)
        renamed.append(overlaps.reshape(-1, count).argmax(1)[labels])
    return np.stack(renamed)


def cluster_tree(draws: Indices, central: Indices, sizes: Floats, links: Floats) -> Indices:
    """Merges that first complete the central clusters, and then join them.

    They go by the probability of sharing a cluster, and where the draws do not decide, by the `links`.
    """
    pairs = np.outer(sizes, sizes)
    tie_break = links / (np.max(links / pairs) * len(draws) + 1e-300)
    return trees.agglomerate(
        pairs * (3 * (central[:, None] == central) + similarity(draws)) + tie_break, sizes
    )


def split_probabilities(draws: Indices, merges: Indices, sizes: Floats) -> Floats:
    """(K - 1,): for each merge, the probability that the bulks of its two sides are in different clusters."""
    members, apart = sparse.csr_array(trees.leaves_under(merges) * sizes), np.zeros(len(merges))
    for labels in draws:
        clusters = np.unique(labels, return_inverse=True)[1]
        bulk = (members @ np.eye(clusters.max() + 1)[clusters]).argmax(1)
        apart += bulk[merges[:, 0]] != bulk[merges[:, 1]]
    return apart / len(draws)


def pair_probabilities(draws: Indices, held: Floats) -> Floats:
    """(C, C): that a point of one group and a point of another share a cluster.

    `held`, (C, K), counts each group's points in each component.
    """
    shares = held / held.sum(1, keepdims=True).clip(min=1e-300)
    return np.asarray((shares @ similarity(draws) @ shares.T).clip(max=1))


def standing_probabilities(draws: Indices, held: Floats) -> Floats:
    """(C,): that one drawn cluster has nine tenths of a group's points, which are nine tenths of its own."""
    stands, by_component = np.zeros(len(held)), sparse.csr_array(held.T)
    for labels in draws:
        clusters = np.unique(labels, return_inverse=True)[1]
        shared = (sparse.eye_array(clusters.max() + 1, format="csr")[clusters].T @ by_component).toarray()
        stands += (shared >= STANDING * np.maximum(shared.sum(1, keepdims=True), held.sum(1))).any(0)
    return stands / len(draws)


def at_resolution(draws: Indices, central: Indices, cut: Indices, links: Floats) -> Indices:
    """`relabelled` draws, renamed to the clusters of `cut`, which splits or joins the central ones.

    A component that a draw puts in another central cluster joins the part of it to which it has most links.
    """
    parts = np.eye(cut.max() + 1)[cut]
    pulls = links @ parts + (1 + links.sum()) * parts
    inside = np.eye(central.max() + 1)[central].T @ parts > 0
    choices = np.stack([np.where(allowed, pulls, -1).argmax(1) for allowed in inside])
    return np.asarray(choices[draws, np.arange(len(central))])
