"""Where added points start in a map that is already laid out."""

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from pyro_models.neighbours.graph import NeighbourGraph

SMOOTHINGS = 100
STRANGE = 0.9
"""A point is a stranger if this much of its affinity is for added points, after two steps of a walk."""
FEWEST_STRANGERS, CLOSEST = 10, 5
SITES, SAMPLE, DENSITY_NEIGHBOURS = 2000, 5000, 10


@torch.no_grad()
def settle(positions: Tensor, graph: NeighbourGraph, old: int) -> None:
    """Move the points after the first `old`. A group of strangers gets free ground, to split no other."""
    neighbours, weights = graph.neighbours[old:], graph.affinities()[old:]
    weights = weights / weights.sum(1, keepdim=True)
    for _ in range(SMOOTHINGS):
        positions[old:] = (weights[..., None] * positions[neighbours]).sum(1)
    placed = positions[torch.randperm(old, device=positions.device)[:SAMPLE]]
    count, dims = min(DENSITY_NEIGHBOURS, len(placed) - 1), positions.shape[1]
    reach = torch.cdist(placed, placed).topk(count + 1, largest=False).values[:, -1].median()
    clearances = placed.new_zeros(len(placed))
    for group in _strangers(neighbours, weights, old):
        radius = reach * (len(group) * len(placed) / old / count) ** (1 / dims)
        low, high = (placed - clearances[:, None]).amin(0), (placed + clearances[:, None]).amax(0)
        sites = low - 2 * radius + (high - low + 4 * radius) * torch.rand(SITES, dims, device=low.device)
        lacking = (radius - (torch.cdist(sites, placed) - clearances).amin(1)).clamp(min=0)
        centre = positions[group].mean(0)
        site = sites[(sites - centre).norm(dim=1).where(lacking == lacking.min(), torch.inf).argmin()]
        offsets = positions[group] - centre
        positions[group] = site + offsets * (
            radius / 3 / offsets.square().sum(1).mean().sqrt().clamp(min=1e-6)
        )
        placed, clearances = torch.cat([placed, site[None]]), torch.cat([clearances, radius[None]])


def _strangers(neighbours: Tensor, weights: Tensor, old: int) -> list[Tensor]:
    """The connected groups of strangers, largest first."""
    added = torch.cat([weights.new_zeros(old), (weights * (neighbours >= old)).sum(1)])
    strange = ((weights * added[neighbours]).sum(1) >= STRANGE).nonzero()[:, 0]
    closest = (
        neighbours.gather(1, weights.topk(min(CLOSEST, weights.shape[1])).indices)[strange].cpu().numpy()
    )
    starts = np.arange(len(closest) + 1) * closest.shape[1]
    links = sparse.csr_array((np.ones(closest.size), closest.ravel(), starts), (len(closest), len(added)))
    labels = connected_components(links[:, strange.cpu().numpy() + old], directed=False)[1]
    sizes = np.bincount(labels)
    large = np.argsort(-sizes)[: np.count_nonzero(sizes >= FEWEST_STRANGERS)]
    return [old + strange[torch.from_numpy(labels == k).to(strange.device)] for k in large]
