"""Grouping a mixture's components into clusters, by how strongly neighbours link them.

`links` is a symmetric (K, K) table that sums to 1, and `threshold` is gamma in the modularity
sum_{a, b in one cluster} (links_ab - gamma volume_a volume_b), which the grouping raises greedily.
"""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Groups = NDArray[np.intp]

BELL = -0.05
"""`split_gain` is -0.19 for a Gaussian cut in half, 0 for a uniform, and above 0 across a valley."""
TOUCHING = 0.003
THIN = 0.05
"""Halving a Gaussian of n points in d dimensions cuts about 0.4 (10 / n)^(1/d) of each half's edges."""
AXES = 6
POINTS_PER_AXIS = 4


def group(links: Floats, threshold: float) -> Groups:
    """The cluster of each component, numbered from 0."""
    volumes = links.sum(1)
    gains = links - threshold * np.outer(volumes, volumes)
    np.fill_diagonal(gains, 0)
    groups = np.arange(len(links))
    for _ in range(3):
        while (ratios := link_ratios(links, groups)).max() > threshold:
            groups = _joined(groups, *np.unravel_index(ratios.argmax(), ratios.shape))
        for k in range(len(links)):
            pulls = np.bincount(groups, gains[k])
            if pulls.max() > pulls[groups[k]] + 1e-15:
                groups[k] = pulls.argmax()
        groups = np.unique(groups, return_inverse=True)[1]
    return groups


def nested(links: Floats, groups: Groups, threshold: float, *, finer: bool) -> Groups:
    """Regroup at another threshold, only splitting the given clusters or only joining them."""
    if finer:
        inside = groups[:, None] == groups[None, :]
        # Links across clusters move to the diagonal, which leaves each component's volume as it was.
        parts = group(links * inside + np.diag((links * ~inside).sum(1)), threshold)
        return np.unique(groups * len(links) + parts, return_inverse=True)[1]
    members = np.eye(groups.max() + 1)[groups]
    return group(members.T @ links @ members, threshold)[groups]


def consensus(components: Groups, votes: Groups, count: int) -> Groups:
    """Group `count` components whose points share a cluster in most of the labelings `votes`, (R, N)."""
    sizes = np.bincount(components, minlength=count).astype(float)
    together = np.zeros((count, count))
    for labels in votes:
        table = np.zeros((count, labels.max() + 1))
        np.add.at(table, (components, labels), 1)
        together += table @ table.T / len(votes)
    groups = np.arange(count)
    while True:
        members = np.eye(groups.max() + 1)[groups]
        shares = members.T @ together @ members / np.outer(sizes @ members, sizes @ members).clip(min=1)
        np.fill_diagonal(shares, 0)
        if shares.max() <= 0.5:
            return groups
        groups = _joined(groups, *np.unravel_index(shares.argmax(), shares.shape))


def link_ratios(links: Floats, groups: Groups) -> Floats:
    """The weight between two groups over what chance would give them; 0 on the diagonal."""
    members = np.eye(groups.max() + 1)[groups]
    between = members.T @ links @ members
    volumes = between.sum(1)
    ratios: Floats = between / np.outer(volumes, volumes).clip(min=1e-30)
    np.fill_diagonal(ratios, 0)
    return ratios


def join_bells(
    groups: Groups, links: Floats, points: Floats, components: Groups, total: int, dimension: float
) -> Groups:
    """Join touching clusters while two of them together look like one Gaussian.

    In few dimensions any cut crosses few edges, even one through the middle of a Gaussian. A cut that
    crosses far fewer than even that is a valley. `points` and `components` may be a sample of the `total`.
    """
    while True:
        ratios, labels = link_ratios(links, groups), groups[components]
        volumes = np.bincount(groups, links.sum(1))
        cut_shares = ratios * np.maximum.outer(volumes, volumes)
        least = THIN * (10 / (total * np.add.outer(volumes, volumes)).clip(min=10)) ** (1 / dimension)
        pairs = np.argwhere(np.triu((ratios > TOUCHING) & (cut_shares > least))).tolist()
        gains = [split_gain(points[labels == a], points[labels == b]) for a, b in pairs]
        if not gains or min(gains) > BELL:
            return groups
        groups = _joined(groups, *pairs[int(np.argmin(gains))])


def split_gain(first: Floats, second: Floats) -> float:
    """Nats per point that a Gaussian for each side gains over one for both, less the cost of saying which.

    Measured on the leading principal axes, with Akaike's correction for the extra parameters.
    """
    both = np.concatenate([first, second])
    if min(len(first), len(second)) < POINTS_PER_AXIS:
        return -np.inf
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(both.T)))
    usable = int(np.count_nonzero(variances > 0.01 * variances[-1]))
    count = min(AXES, usable, min(len(first), len(second)) // POINTS_PER_AXIS)
    whiten = axes[:, len(axes) - count :] / np.sqrt(variances[len(axes) - count :])
    gain = -count * (count + 3) / 2 / len(both)
    for side in (first, second):
        share = len(side) / len(both)
        gain += share * (np.log(share) - np.linalg.slogdet(np.atleast_2d(np.cov((side @ whiten).T)))[1] / 2)
    return float(gain)


def _joined(groups: Groups, kept: int | np.intp, gone: int | np.intp) -> Groups:
    return np.unique(np.where(groups == gone, kept, groups), return_inverse=True)[1]
