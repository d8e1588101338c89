"""All pairs of points within a radius, in a few dimensions."""

import torch
from scipy.spatial import KDTree
from torch import Tensor


def pairs_within(points: Tensor, radius: float) -> Tensor:
    """(2, P): each pair once. A tree is the quicker on a CPU, but a GPU would have to send it the points."""
    if not points.is_cpu:
        return pairs_by_cells(points, radius)
    return torch.from_numpy(KDTree(points.numpy()).query_pairs(radius, output_type="ndarray")).long().T


def pairs_by_cells(points: Tensor, radius: float) -> Tensor:
    """Sort the points into cubes as wide as the radius; compare each cube with later ones that touch it."""
    cells = ((points - points.amin(0)) / radius).long() + 1
    width, keys, shifts = cells.max() + 2, cells[:, 0], cells.new_zeros(1)
    for along in cells.T[1:]:
        keys = keys * width + along
        shifts = ((shifts[:, None] + torch.arange(-1, 2, device=points.device)) * width).flatten()
    keys, order = keys.sort()
    # Three cubes in a line along the last axis are one run of the sorted points.
    lines = keys + shifts[len(shifts) // 2 :, None]
    places = torch.arange(len(points), device=points.device)
    first = torch.searchsorted(keys, lines - 1).maximum(places + 1).flatten()
    counts = torch.searchsorted(keys, lines + 1, right=True).flatten() - first
    runs = torch.repeat_interleave(counts)
    others = (first + counts - counts.cumsum(0))[runs] + torch.arange(len(runs), device=points.device)
    pairs = order[torch.stack([runs % len(points), others])]
    return pairs[:, (points[pairs[0]] - points[pairs[1]]).square().sum(1) <= radius**2]
