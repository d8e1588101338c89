"""t-SNE's normaliser Z = sum_{i != j} 1 / (1 + |v_i - v_j|^2) and its gradient, in time linear in N.

Points are spread on a mesh by cubic B-splines, and the mesh is convolved with the kernel by FFT. Where the
map is too wide for a fine mesh, the mesh carries a softened kernel and near pairs add the difference.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from scipy.fft import next_fast_len
from torch import Tensor

from pyro_models.neighbours.near_pairs import pairs_within
from pyro_models.runtime.compiled import loop, worth_compiling
from pyro_models.runtime.shards import Shard
from pyro_models.visualization.mesh import stencil

EXACT_LIMIT = {1: 600, 2: 2000, 3: 2000}
MAX_NODES = {1: 2**16, 2: 1024, 3: 48}
NODES_PER_POINT = 16
"""With many points the mesh may outgrow MAX_NODES, which keeps the near pairs in proportion to N."""
SPACING = 0.5
NEAR = 2.0
"""The radius, in mesh cells, within which a coarse mesh is corrected."""


def log_normaliser(points: Tensor) -> Tensor:
    """log Z, differentiable in `points` (N, 1 to 3)."""
    value: Tensor = _LogNormaliser.apply(points)  # type: ignore[no-untyped-call]
    return value


def normaliser(points: Tensor, shard: Shard | None = None) -> tuple[Tensor, Tensor]:
    """Z, and dZ / dV of shape (N, dims), or the `shard`'s rows of that."""
    dims, shard = points.shape[1], shard or Shard(len(points))
    if len(points) <= EXACT_LIMIT[dims]:
        total, gradient = _exact(points)
        return total, gradient[shard.own]
    most = max(MAX_NODES[dims], 16 * math.ceil((NODES_PER_POINT * len(points)) ** (1 / dims) / 16))
    axes = points.T.contiguous()
    corner, opposite = axes.amin(1, keepdim=True), axes.amax(1, keepdim=True)
    extent = float((opposite - corner).max())
    # Spacings and sizes come from short lists, so that the kernel's transform can be reused.
    fine = SPACING / 2 ** min(6, max(0, math.floor(math.log2(32 / max(extent, 1e-6)))))
    coarse = 1.1 ** math.ceil(math.log(max(extent, 1e-6) / (most - 4), 1.1))
    spacing = max(fine, coarse)
    radius = NEAR * spacing if spacing > SPACING else 0.0
    nodes = min(next_fast_len(8 * math.ceil((extent / spacing + 4) / 8), real=True), most)
    total, gradient = _on_mesh((axes[:, shard.own] - corner).div_(spacing).T, nodes, spacing, radius, shard)
    if radius:
        near_total, near_gradient = _near_pairs(points, radius)
        return total + near_total, gradient + near_gradient[shard.own]
    return total, gradient


class _LogNormaliser(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, points: Tensor) -> Tensor:
        total, gradient = normaliser(points)
        ctx.save_for_backward(gradient / total)
        return total.log()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        return grad * ctx.saved_tensors[0]


def _exact(points: Tensor) -> tuple[Tensor, Tensor]:
    """From differences. Matrix products would cancel, which TF32's ten bits cannot bear."""
    axes = points.T.contiguous()
    if len(axes) == 2 and worth_compiling(points, len(points) ** 2):
        sums = points.new_empty(len(points), 3)
        _plane_pairs(len(points), len(points) ** 2 // 4, *axes, sums)
        return sums[:, 0].sum(), -4 * sums[:, 1:]
    gaps = axes[:, :, None] - axes[:, None]
    w = gaps.square().sum(0).add_(1).reciprocal_().fill_diagonal_(0)
    return w.sum(), -4 * gaps.mul_(w.square()).sum(2).T


@loop
def _plane_pairs(start: int, stop: int, x: Any, y: Any, sums: Any) -> None:
    for i in range(start, stop):
        total = across = down = np.float32(0)
        for j in range(len(x)):
            dx, dy = x[i] - x[j], y[i] - y[j]
            w = np.float32(i != j) / (np.float32(1) + dx * dx + dy * dy)
            total, across, down = total + w, across + w * w * dx, down + w * w * dy
        sums[i, 0], sums[i, 1], sums[i, 2] = total, across, down


def _on_mesh(cells: Tensor, nodes: int, spacing: float, radius: float, shard: Shard) -> tuple[Tensor, Tensor]:
    """`cells` are the positions of the shard's points, in units of the spacing."""
    dims = cells.shape[1]
    points, padded = stencil(cells, nodes), [2 * nodes] * dims
    spectrum = torch.fft.rfftn(shard.ranks.add_up(points.spread()), padded)
    spectrum *= _kernel_spectrum(nodes, dims, spacing, radius, cells.device, cells.dtype)
    fields = points.read(torch.fft.irfftn(spectrum, padded)[(slice(nodes),) * dims])
    own = _softened(cells.new_zeros(()), radius)[0]
    total = shard.ranks.add_up(fields[:, 0].sum()) - shard.total * own
    return total.clamp(min=1e-3), 2 / spacing * fields[:, 1:]


@lru_cache(maxsize=4)
def _kernel_spectrum(
    nodes: int, dims: int, spacing: float, radius: float, device: torch.device, dtype: torch.dtype
) -> Tensor:
    """The kernel's transform, divided by the splines' twice: once for spreading and once for reading."""
    frequencies = torch.fft.fftfreq(2 * nodes, device=device, dtype=dtype)
    offsets, spline = 2 * nodes * spacing * frequencies, (2 + torch.cos(2 * math.pi * frequencies)) / 3
    squared, blur = offsets.square(), spline
    for _ in range(dims - 1):
        squared, blur = squared[..., None] + offsets.square(), blur[..., None] * spline
    spectrum: Tensor = torch.fft.rfftn(_softened(squared, radius)[0]).real
    return spectrum / blur[..., : nodes + 1].square()


def _softened(squared: Tensor, radius: float) -> tuple[Tensor, Tensor]:
    """1 / (1 + s) and its derivative in s, continued inside `radius` by the Taylor polynomial there."""
    edge = 1 / (1 + squared.clamp(min=radius**2))
    t = (radius**2 - squared).clamp(min=0) * edge
    return edge * (1 + t + t * t), -edge.square() * (1 + 2 * t)


def _near_pairs(points: Tensor, radius: float) -> tuple[Tensor, Tensor]:
    i, j = pairs_within(points, radius)
    offsets = points[i] - points[j]
    squared = offsets.square().sum(1)
    w, (soft, soft_slope) = 1 / (1 + squared), _softened(squared, radius)
    forces = 4 * (-w.square() - soft_slope)[:, None] * offsets
    gradient = torch.zeros_like(points).index_add_(0, i, forces).index_add_(0, j, -forces)
    return 2 * (w - soft).sum(), gradient
