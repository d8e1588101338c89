"""Between points and a square mesh, by cubic B-splines. `cells` are positions in units of the spacing."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from pyro_models.runtime.loops import loop, worth_compiling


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
    """`Stencil` in two dimensions, compiled."""

    def __init__(self, cells: Tensor, nodes: int) -> None:
        self.nodes, self.first = nodes, torch.empty(cells.shape, dtype=torch.int32, device=cells.device)
        self.splines = cells.new_empty(len(cells), 2, 8)
        _plane_splines(len(cells), 16 * len(cells), cells, nodes, self.first, self.splines)

    def spread(self) -> Tensor:
        charge = self.splines.new_zeros(self.nodes, self.nodes)
        _plane_spread(len(self.first), 0, self.first, self.splines, charge)  # Points share nodes: one thread.
        return charge

    def read(self, potential: Tensor) -> Tensor:
        fields = potential.new_empty(len(self.first), 3)
        _plane_read(len(fields), 16 * len(fields), self.first, self.splines, potential, fields)
        return fields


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


@loop
def _plane_splines(start: int, stop: int, cells: Any, nodes: int, first: Any, splines: Any) -> None:
    """For each point and axis, four weights and then four slopes."""
    for n in range(start, stop):
        for axis in range(2):
            cell = cells[n, axis]
            first[n, axis] = node = int(min(cell, nodes - 4)) if cell > 0 else 0  # In bounds, even for NaN.
            t = cell - node
            s = 1 - t
            splines[n, axis, 0], splines[n, axis, 1] = s * s * s / 6, 2 / 3 - t * t * (1 - t / 2)
            splines[n, axis, 3], splines[n, axis, 2] = t * t * t / 6, 2 / 3 - s * s * (1 - s / 2)
            splines[n, axis, 4], splines[n, axis, 5] = -s * s / 2, t * (1.5 * t - 2)
            splines[n, axis, 7], splines[n, axis, 6] = t * t / 2, -s * (1.5 * s - 2)


@loop
def _plane_spread(start: int, stop: int, first: Any, splines: Any, charge: Any) -> None:
    for n in range(start, stop):
        row, column = np.uint32(first[n, 0]), np.uint32(first[n, 1])
        for i in range(4):
            for j in range(4):
                charge[row + i, column + j] += splines[n, 0, i] * splines[n, 1, j]


@loop
def _plane_read(start: int, stop: int, first: Any, splines: Any, potential: Any, fields: Any) -> None:
    for n in range(start, stop):
        row, column = np.uint32(first[n, 0]), np.uint32(first[n, 1])
        value = down = across = np.float32(0)
        for i in range(4):
            level = slope = np.float32(0)
            for j in range(4):
                level += splines[n, 1, j] * potential[row + i, column + j]
                slope += splines[n, 1, 4 + j] * potential[row + i, column + j]
            value += splines[n, 0, i] * level
            down += splines[n, 0, 4 + i] * level
            across += splines[n, 0, i] * slope
        fields[n, 0], fields[n, 1], fields[n, 2] = value, down, across
