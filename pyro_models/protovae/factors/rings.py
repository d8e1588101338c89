"""Planes of the latent space in which the images lie round a ring, as they do for a hue or a pose."""

import math
from itertools import combinations

import numpy as np
import torch
from sklearn.metrics import mutual_info_score
from torch import Tensor

STARTS, SEARCH_STEPS, SEARCH_POINTS = 16, 60, 2000
DISC = math.log(2) - 1
"""The hollowness of a uniform disc. A ring has more, up to 0, and a Gaussian has -0.58."""
MIN_DEPENDENCE = 0.1
"""In nats. The axes of a ring depend on each other at every rotation; two factors' axes do not at one."""
MIN_CORRELATION = 0.9
MIN_FIFTH = 0.05
"""Each fifth of a ring holds at least this share of the images, where an arc has an empty one."""
MAX_EXPLAINED = 0.5
"""A plane is no new ring if earlier rings' angles explain more than this share of its variance."""
HARMONICS, CUT_SHARPNESS = 5, 100


def find_rings(z: Tensor, weights: Tensor) -> Tensor:
    """The planes (R, d, 2) of the rings in centred latents `z` (N, d), in which each has unit variance.

    The rings whose angles explain most of the latents, weighed by `weights` (d,), come first. That prefers
    a factor to its harmonics.
    """
    z, rings = z[:SEARCH_POINTS], z.new_zeros(0, z.shape[1], 2)
    candidates = [plane for plane in _hollowest_planes(z) if _is_ring(z @ plane)]
    candidates.sort(key=lambda plane: -float(_explained(z, angles(z, plane[None])) @ weights))
    for plane in candidates:
        if _explained(z @ plane, angles(z, rings)).max() < MAX_EXPLAINED:
            rings = torch.cat([rings, _cut_at_widest_gap(plane, z)[None]])
    return rings


def angles(z: Tensor, planes: Tensor) -> Tensor:
    """(N, R), in radians from -pi to pi."""
    across, up = (z @ planes).permute(2, 1, 0)
    return torch.atan2(up, across)


def hollowness(points: Tensor) -> Tensor:
    """E log r^2 - log E r^2 of points (..., N, 2)."""
    squared = points.square().sum(-1) + 1e-6
    return squared.log().mean(-1) - squared.mean(-1).log()


@torch.enable_grad()
def _hollowest_planes(z: Tensor) -> list[Tensor]:
    """Projection pursuit, from the pairs of latents that depend on each other most."""
    dim = z.shape[1]
    pairs = sorted(combinations(range(dim), 2), key=lambda pair: -_dependence(z[:, pair]))[:STARTS]
    pairs = [pair for pair in pairs if _inseparable(z[:, pair])]
    if not pairs:
        return []
    starts = torch.eye(dim)[torch.tensor(pairs)].mT
    planes = starts.clone().requires_grad_()
    optimiser = torch.optim.Adam([planes], lr=0.02)
    for _ in range(SEARCH_STEPS):
        optimiser.zero_grad()
        (-hollowness(z @ _whitened(planes, z)).sum()).backward()
        optimiser.step()
    found = _whitened(planes.detach(), z)
    # Far from its start, the search can bend two factors into a ring with latents that depend on both.
    near = torch.linalg.svdvals((z @ found).mT @ z @ _whitened(starts, z) / len(z))[:, -1] > MIN_CORRELATION
    return list(found[near])


def _cut_at_widest_gap(plane: Tensor, z: Tensor) -> Tensor:
    """The plane turned so that its angle jumps from pi to -pi where the fewest images are."""
    turns = torch.linspace(-math.pi, math.pi, 180)
    emptiest = turns[(CUT_SHARPNESS * (angles(z, plane[None]) - turns).cos()).logsumexp(0).argmin()]
    cos, sin = -emptiest.cos(), -emptiest.sin()
    return plane @ torch.stack([cos, -sin, sin, cos]).view(2, 2)


def _whitened(planes: Tensor, z: Tensor) -> Tensor:
    covariance = planes.mT @ (z.T @ z / len(z)) @ planes + 1e-4 * torch.eye(2)
    whitened: Tensor = planes @ torch.linalg.inv(torch.linalg.cholesky(covariance)).mT
    return whitened


def _is_ring(points: Tensor) -> bool:
    offsets = torch.atan2(*points.T)[:, None] - torch.linspace(-math.pi, math.pi, 72)
    fifths = (offsets.cos() > math.cos(math.pi / 5)).float().mean(0)
    return bool(hollowness(points) > DISC and fifths.min() > MIN_FIFTH) and _inseparable(points)


def _inseparable(points: Tensor) -> bool:
    plane = torch.complex(*points.T)
    turns = torch.linspace(0, math.pi / 2, 19)[:-1]
    return all(_dependence(torch.view_as_real(plane * (1j * t).exp())) > MIN_DEPENDENCE for t in turns)


def _dependence(points: Tensor) -> float:
    """The mutual information of two columns, in bins of equal width, less its bias (Miller and Madow)."""
    bins = int(np.clip(math.sqrt(len(points) / 5), 5, 12))
    counts = np.histogramdd(points.numpy(), bins)[0]
    return float(mutual_info_score(None, None, contingency=counts)) - (bins - 1) ** 2 / (2 * len(points))


def _explained(columns: Tensor, around: Tensor) -> Tensor:
    """The share of each centred column's variance that a Fourier series in the angles (N, R) explains."""
    phases = (around[..., None] * torch.arange(1, HARMONICS + 1)).flatten(1)
    basis = torch.linalg.qr(torch.cat([phases.cos(), phases.sin()], 1)).Q
    share: Tensor = (basis.T @ columns).square().sum(0) / columns.square().sum(0)
    return share
