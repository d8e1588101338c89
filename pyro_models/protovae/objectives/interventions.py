"""Algorithm 1, vectorised: change one latent of each example to another example's value."""

from typing import NamedTuple

import torch
from torch import Tensor

MIN_BATCH = 3
"""An example, its support donor and its query donor."""


class Episode(NamedTuple):
    support: Tensor
    """(d, B, d): `support[k, i]` is example i with latent k swapped."""
    query: Tensor
    """(B, d): example i with latent `labels[i]` swapped, from another donor than in the support."""
    labels: Tensor
    """(B,)"""


def intervene(z: Tensor) -> Episode:
    """An episode for `z` (B, d). Donors are a random non-zero cyclic shift of the batch away."""
    size, dim = z.shape
    examples, latents = torch.arange(size, device=z.device), torch.arange(dim, device=z.device)
    one_hot = latents[:, None] == latents

    shifts = torch.randint(1, size, (dim,), device=z.device)
    donated = z.gather(0, (examples[:, None] + shifts) % size)
    support = torch.where(one_hot[:, None], donated, z)

    labels = torch.randint(dim, (size,), device=z.device)
    query_shifts = torch.randint(1, size - 1, (size,), device=z.device)
    query_shifts = query_shifts + (query_shifts >= shifts[labels])  # step over the support's shift
    query = torch.where(one_hot[labels], z.index_select(0, (examples + query_shifts) % size), z)
    return Episode(support, query, labels)


def intervene_on_several(z: Tensor, count: int) -> Tensor:
    """(B, d): each example with `count` of its latents, chosen at random, taken from one other example."""
    size = len(z)
    donors = (torch.arange(size, device=z.device) + torch.randint(1, size, (size,), device=z.device)) % size
    return torch.where(torch.rand_like(z).argsort(dim=1) < count, z.index_select(0, donors), z)


def enlarged(z: Tensor, intervened: Tensor, least: float) -> Tensor:
    """`intervened`, with each change that is smaller than `least` stretched to that size."""
    change = intervened - z
    return z + change.sign() * change.abs().clamp(min=least)


def swap_one_latent(z: Tensor) -> Tensor:
    """The discriminator's other class as eq. 9 has it."""
    return intervene(z).query


def permute_latents(z: Tensor) -> Tensor:
    """Every latent shuffled across the batch on its own: a draw from the product of the marginals."""
    return z.gather(0, torch.rand_like(z).argsort(dim=0))
