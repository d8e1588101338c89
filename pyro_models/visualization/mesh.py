"""Between points and a square mesh, by cubic B-splines. `cells` are positions in units of the spacing."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from pyro_models.runtime.compiled import loop, subroutine, worth_compiling


class Stencil:
    """Each point's 4 nodes along each axis. Arrays keep the points last, where they vectorise."""

    def __init__(self, cells: Tensor, nodes: int) -> None:
        self.shape = [nodes] * cells.shape[1]
        first = cells.T.floor().clamp(max=nodes - 4)
        self.weights, self.slopes = _splines(cells.T - first)
        self.index = first.new_zeros(1, len(cells), dtype=torch.long)
        for along in first.long()[:, None] + torch.arange(4, device=cells.device)[:, None]:
            self.index = (self.index[:, None] * nodes + along).flatten(0, 1)

    def spread(self) -> Tensor:
        """The mesh, with a unit of charge from each point."""
        shares = self.weights[0]
        for weights in self.weights[1:]:
            shares = (shares[:, None] * weights).flatten(0, 1)
        charge = shares.new_zeros(self.shape)
        charge.view(-1).scatter_add_(0, self.index.flatten(), shares.flatten())
        return charge

    def read(self, potential: Tensor) -> Tensor:
        """The potential at each point, then its derivative along each axis: (N, 1 + dims)."""
        count = self.index.shape[1]
        fields = potential.flatten().index_select(0, self.index.flatten()).view(1, -1, count)
        for weights, slopes in zip(self.weights, self.slopes, strict=True):
            fields = fields.view(len(fields), 4, -1, count)
            derivative = (fields[:1] * slopes[:, None]).sum(1)
            fields = torch.cat([(fields * weights[:, None]).sum(1), derivative])
        return fields[:, 0].T


class PlaneStencil:
    """`Stencil` in two dimensions, compiled. Finding a point's weights twice is quicker than storing them."""

    def __init__(self, cells: Tensor, nodes: int) -> None:
        self.cells, self.nodes = cells.T.contiguous(), nodes

    def spread(self) -> Tensor:
        charge = self.cells.new_zeros(self.nodes, self.nodes)
        _plane_spread(self.cells.shape[1], 0, self.cells, charge)  # Points share nodes: one thread.
        return charge

    def read(self, potential: Tensor) -> Tensor:
        fields = potential.new_empty(3, count := self.cells.shape[1])
        _plane_read(count, 16 * count, self.cells, potential, fields)
        return fields.T


def stencil(cells: Tensor, nodes: int) -> Stencil | PlaneStencil:
    compiled = cells.shape[1] == 2 and worth_compiling(cells, 64 * len(cells))
    return (PlaneStencil if compiled else Stencil)(cells, nodes)


def _splines(t: Tensor) -> tuple[Tensor, Tensor]:
    """The weights of four nodes for offsets t in [0, 1), and their slopes: (dims, 4, N)."""
    s = 1 - t
    tt, ss = t * t, s * s
    weights = [ss * s / 6, 2 / 3 - tt * (1 - t / 2), 2 / 3 - ss * (1 - s / 2), tt * t / 6]
    slopes = [-ss / 2, 1.5 * tt - 2 * t, 2 * s - 1.5 * ss, tt / 2]
    return torch.stack(weights, 1), torch.stack(slopes, 1)


@subroutine
def _spline(cell: Any, last: int) -> Any:
    """A position's first node, and the weights and slopes of four nodes, in float32."""
    node = np.uint32(min(cell, last) if cell > 0 else 0)  # In bounds, even for NaN.
    one, half, sixth = np.float32(1), np.float32(1 / 2), np.float32(1 / 6)
    t = cell - np.float32(node)
    s = one - t
    before, after = sixth * s * s * s, sixth * t * t * t
    falling, rising = -half * s * s, half * t * t
    near, near_slope = s - before - before + after, rising - falling - falling - one
    weights = before, near, one - before - near - after, after
    return node, weights, (falling, near_slope, -falling - near_slope - rising, rising)


@loop
def _plane_spread(start: int, stop: int, cells: Any, charge: Any) -> None:
    last = len(charge) - 4
    for n in range(start, stop):
        (row, down, _), (column, across, _) = _spline(cells[0, n], last), _spline(cells[1, n], last)
        for i in range(4):
            for j in range(4):
                charge[row + i, column + j] += down[i] * across[j]


@loop
def _plane_read(start: int, stop: int, cells: Any, potential: Any, fields: Any) -> None:
    last = len(potential) - 4
    for n in range(start, stop):
        row, row_weights, row_slopes = _spline(cells[0, n], last)
        column, weights, slopes = _spline(cells[1, n], last)
        value = down = across = np.float32(0)
        for i in range(4):
            level = slope = np.float32(0)
            for j in range(4):
                level += weights[j] * potential[row + i, column + j]
                slope += slopes[j] * potential[row + i, column + j]
            value += row_weights[i] * level
            down += row_slopes[i] * level
            across += row_weights[i] * slope
        fields[0, n], fields[1, n], fields[2, n] = value, down, across
