"""A generated colour scene with the six factors of 3DShapes (Burgess and Kim 2018)."""

import colorsys
import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import normalize

from pyro_models.data.images.image_set import FactorGrid, ImageSet

GRID = FactorGrid(
    ("floor hue", "wall hue", "object hue", "scale", "shape", "orientation"), (10, 10, 10, 8, 4, 15)
)
FLOOR, WALL, OBJECT, SKY = range(4)
_COLOURS = [*(colorsys.hsv_to_rgb(hue / 10, 0.9, 1.0) for hue in range(10)), (0.65, 0.85, 0.95)]

Solid = Callable[[Tensor], Tensor]
"""The signed distance from points (..., 3) to a solid that reaches from height -1 to 1."""


class Rooms(ImageSet):
    """Generated rooms: a cube, cylinder, ball or capsule in a walled yard, with 3DShapes' six factors."""

    shape = (3, 64, 64)
    description = "generated rooms (not the 3DShapes images)"
    generated = True
    grid = GRID

    def __init__(self) -> None:
        self._scenes: dict[torch.device, tuple[Tensor, Tensor]] = {}

    def __len__(self) -> int:
        return len(GRID)

    def batch(self, indices: Tensor, device: torch.device) -> Tensor:
        # Only 480 geometries exist. They are traced once, and a batch merely colours them in.
        if device not in self._scenes:
            self._scenes[device] = _trace_scenes(device)
        regions, shades = self._scenes[device]
        indices = indices.to(device)
        hues, geometry = indices // len(regions), indices % len(regions)
        colour_of_region = torch.stack(
            [hues // 100, hues // 10 % 10, hues % 10, torch.full_like(hues, 10)], 1
        )
        palettes = torch.tensor(_COLOURS, device=device)[colour_of_region].mT.contiguous()
        colours = palettes.gather(2, regions.index_select(0, geometry).long()[:, None].expand(-1, 3, -1))
        return colours.mul_(shades.index_select(0, geometry)[:, None]).reshape(-1, *self.shape)


def _trace_scenes(device: torch.device) -> tuple[Tensor, Tensor]:
    """Each pixel's region and brightness, (480, 4096), for every scale, shape and orientation."""
    eye, rays = _cameras(device)
    region, shade = _trace_yard(eye, rays)
    sizes = torch.linspace(0.75, 1.25, 8, device=device)[:, None, None, None]
    up = torch.tensor([0.0, 1.0, 0.0], device=device)
    regions, shades = [], []
    for solid, views in ((_cube, 15), (_cylinder, 1), (_ball, 1), (_capsule, 1)):
        # A round solid looks the same from every side.
        hit, light = _trace_solid(solid, eye[:views] / sizes - up, rays[:views])
        regions.append(torch.where(hit, OBJECT, region))
        shades.append(torch.where(hit, light, shade))
    return torch.stack(regions, 1).flatten(0, 2).byte(), torch.stack(shades, 1).flatten(0, 2)


def _cameras(device: torch.device) -> tuple[Tensor, Tensor]:
    """Positions (15, 1, 3) and unit rays (15, 4096, 3), from 30 degrees left of a corner to 30 right."""
    azimuth = torch.linspace(math.radians(15), math.radians(75), 15, device=device)[:, None]
    zero = torch.zeros_like(azimuth)
    ahead = normalize(torch.stack([azimuth.sin(), zero - 0.3, azimuth.cos()], -1), dim=-1)
    right = torch.stack([azimuth.cos(), zero, -azimuth.sin()], -1)
    film = torch.linspace(-0.42, 0.42, 64, device=device)
    down, across = torch.cartesian_prod(film, film).T[..., None]
    rays = normalize(ahead + across * right - down * torch.linalg.cross(ahead, right), dim=-1)
    return torch.tensor([0.0, 1.2, 0.0], device=device) - 6.5 * ahead, rays


def _trace_yard(eye: Tensor, rays: Tensor) -> tuple[Tensor, Tensor]:
    to_wall, wall = ((4 - eye[..., ::2]) / rays[..., ::2].clamp(min=1e-6)).min(-1)
    height = eye[..., 1] + to_wall * rays[..., 1]
    region = torch.where(height < 0, FLOOR, torch.where(height < 3.4, WALL, SKY))
    return region, torch.where(region == WALL, 0.6 + 0.2 * wall, 0.95)


def _trace_solid(solid: Solid, eye: Tensor, rays: Tensor) -> tuple[Tensor, Tensor]:
    """Sphere tracing. Returns where the solid is hit, and its brightness under a lamp above the camera."""
    points = eye + rays * (eye.norm(dim=-1, keepdim=True) - 2)
    for _ in range(16):
        points = points + rays * solid(points)[..., None].clamp(max=2)
    distance = solid(points)
    nudges = 0.01 * torch.eye(3, device=eye.device)
    normal = normalize(torch.stack([solid(points + nudge) - distance for nudge in nudges], -1), dim=-1)
    lamp = normalize(normalize(eye, dim=-1) + 60 * nudges[1], dim=-1)
    return distance < 0.03, 0.35 + 0.65 * (normal * lamp).sum(-1).clamp(0, 1)


def _cube(p: Tensor) -> Tensor:
    return p.abs().amax(-1) - 1


def _cylinder(p: Tensor) -> Tensor:
    return torch.maximum(p[..., 0].hypot(p[..., 2]), p[..., 1].abs()) - 1


def _ball(p: Tensor) -> Tensor:
    return p[..., 0].hypot(p[..., 2]).hypot(p[..., 1]) - 1


def _capsule(p: Tensor) -> Tensor:
    return p[..., 0].hypot(p[..., 2]).hypot((p[..., 1].abs() - 0.4).clamp(min=0)) - 0.6
