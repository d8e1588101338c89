"""Binary trees. The K leaves are nodes 0 to K - 1, and row t of `merges`, (K - 1, 2), makes node K + t."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]


def agglomerate(links: Floats, volumes: Floats) -> Indices:
    """Average linkage: always join the two groups with the largest links[A, B] / (volume[A] volume[B])."""
    count, links, volumes = len(links), links.copy(), volumes + 1e-12
    ratios = links / np.outer(volumes, volumes)
    np.fill_diagonal(ratios, -np.inf)
    nodes, partners, merges = np.arange(count), ratios.argmax(1), np.empty((count - 1, 2), np.intp)
    for step in range(count - 1):
        kept = ratios[np.arange(count), partners].argmax()
        gone = partners[kept]
        merges[step], nodes[kept], nodes[gone] = nodes[[kept, gone]], count + step, -1
        links[kept] = links[:, kept] = links[kept] + links[gone]
        volumes[kept] += volumes[gone]
        ratios[kept] = ratios[:, kept] = np.where(nodes < 0, -np.inf, links[kept] / (volumes[kept] * volumes))
        ratios[kept, kept] = ratios[gone] = ratios[:, gone] = -np.inf
        stale = (nodes >= 0) & ((partners == kept) | (partners == gone))
        partners[stale] = ratios[stale].argmax(1)
    return merges


def leaves_under(merges: Indices) -> NDArray[np.bool_]:
    """(2 K - 1, K): whether each leaf is under each node."""
    count = len(merges) + 1
    under = np.eye(2 * count - 1, count, dtype=bool)
    for node, (left, right) in enumerate(merges, count):
        under[node] = under[left] | under[right]
    return under


def best_cut(merges: Indices, scores: Floats) -> Indices:
    """The group of each leaf, in the partition into nodes that has the largest sum of `scores`."""
    count, best = len(merges) + 1, scores.copy()
    for node, children in enumerate(merges, count):
        best[node] = max(scores[node], best[children].sum())
    return groups(merges, scores[count:] >= best[count:])


def cut_into(merges: Indices, count: int) -> Indices:
    """The group of each leaf after undoing the last `count` - 1 merges."""
    return groups(merges, np.arange(len(merges)) <= len(merges) - count)


def groups(merges: Indices, whole: NDArray[np.bool_]) -> Indices:
    """The group of each leaf: its highest ancestor whose merge is `whole`, (K - 1,), numbered from 0."""
    count = len(merges) + 1
    top = np.arange(2 * count - 1)
    for node in range(2 * count - 2, count - 1, -1):
        if whole[node - count] or top[node] != node:
            top[merges[node - count]] = top[node]
    return np.unique(top[:count], return_inverse=True)[1]
