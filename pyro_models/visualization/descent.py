"""A step of the map: momentum, with a gain per coordinate (Jacobs 1988)."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from pyro_models.runtime.compiled import loop, worth_compiling

MOMENTUM = 0.8
LONGEST_STEP = 5.0


def descend(points: Tensor, gradient: Tensor, velocity: Tensor, gains: Tensor, rate: float) -> None:
    """Update the last two in place, and move the points, whose mean stays where it is. All are (N, dims)."""
    tables = points, velocity, gains
    if (
        points.shape[1] == 2
        and worth_compiling(points, 128 * len(points))
        and all(t.is_contiguous() for t in tables)
    ):
        _accelerate(len(points), 0, gradient, velocity, gains, np.float32(rate))
        _move(len(points), len(points), velocity, torch.stack([axis.mean() for axis in velocity.T]), points)
        return
    gains.copy_(torch.where(gradient * velocity < 0, gains + 0.2, gains * 0.8 + 0.01))
    velocity.mul_(MOMENTUM).sub_(rate * gains * gradient)
    lengths = (velocity.square() @ points.new_ones(points.shape[1], 1)).sqrt()  # Faster than `norm`.
    velocity *= (LONGEST_STEP / lengths).clamp(max=1)
    points.add_(velocity - velocity.mean(0))


@loop
def _accelerate(start: int, stop: int, gradient: Any, velocity: Any, gains: Any, rate: Any) -> None:
    rise, decay, least = np.float32(0.2), np.float32(0.8), np.float32(0.01)
    slopes, speeds, factors = gradient.reshape(-1), velocity.reshape(-1), gains.reshape(-1)
    for i in range(np.uint64(2 * start), np.uint64(2 * stop)):
        factors[i] = factors[i] + rise if slopes[i] * speeds[i] < 0 else factors[i] * decay + least
        speeds[i] = np.float32(MOMENTUM) * speeds[i] - rate * factors[i] * slopes[i]
    for n in range(start, stop):
        x, y = velocity[n, 0], velocity[n, 1]
        factor = min(np.float32(1), np.float32(LONGEST_STEP) / np.sqrt(x * x + y * y))
        velocity[n, 0], velocity[n, 1] = factor * x, factor * y


@loop
def _move(start: int, stop: int, velocity: Any, drift: Any, points: Any) -> None:
    for n in range(start, stop):
        points[n, 0] += velocity[n, 0] - drift[0]
        points[n, 1] += velocity[n, 1] - drift[1]
