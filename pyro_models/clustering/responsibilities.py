"""q(z) as a few responsibilities for each point."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pyro_models.neighbours.edges import listed_matrix
from pyro_models.priors import MixturePrior
from pyro_models.runtime.compiled import loop, worth_compiling
from pyro_models.runtime.products import inner_products
from pyro_models.runtime.shards import row_blocks

CANDIDATES = 8
"""A point's responsibilities are kept for this many components, its likeliest."""
BLOCK_CELLS = 2**20
LANES = 32
LARGEST_TERM = 3e4
"""A log density is a difference of terms. Up to this size, float32 gives it to a hundredth of a nat."""


class Coarsening(NamedTuple):
    """q(z_n = k) is the softmax of mixture logit / temperature + agreement * n's neighbours' share in k."""

    temperature: float = 1.0
    agreement: float = 0.0


class Responsibilities(NamedTuple):
    """Each point's likeliest components, log q(z) for them, and its neighbours' share in them, (N, m)."""

    components: Tensor
    logits: Tensor
    shares: Tensor


class Neighbours(NamedTuple):
    """SciPy matrices of the points' `affinities` for others, and of those others' q(z)."""

    affinities: Any
    weights: Any


EXACT = Coarsening()


@torch.no_grad()
def responsibilities(
    prior: MixturePrior,
    mean: Tensor,
    smoothing: Tensor,
    coarsening: Coarsening = EXACT,
    near: Neighbours | None = None,
) -> Responsibilities:
    """The optimal q(z) over the components in use, in the dtype of `mean`."""
    used = int(prior.counts.count_nonzero())
    compiled, shape = worth_compiling(mean, len(mean) * used), (len(mean), min(CANDIDATES, used))
    tempered = _tempered_logits(prior, used, smoothing, coarsening.temperature, in_float32=compiled)
    found = Responsibilities(
        mean.new_zeros(shape, dtype=torch.long), mean.new_empty(shape), mean.new_zeros(shape)
    )
    lists = [a for m in near for a in (m.indptr, m.indices, m.data)] if near else []
    for rows in row_blocks(
        len(mean), BLOCK_CELLS * (64 if mean.is_cuda else 1) >> max(used, 127).bit_length()
    ):
        logits = tempered(mean[rows])
        if compiled:
            logits, shares = logits.float(), None
            if near:
                shares = torch.empty_like(logits)
                _add_shares(
                    len(logits), logits.numel(), rows.start, *lists, coarsening.agreement, logits, shares
                )
            _likeliest(len(logits), logits.numel(), logits, found.components[rows], found.logits[rows])
            best = found.logits[rows]
        else:
            shares = (
                torch.from_numpy((near.affinities[rows] @ near.weights).toarray()).to(logits)
                if near
                else None
            )
            logits = logits if shares is None else logits.add_(shares, alpha=coarsening.agreement)
            best, found.components[rows] = logits.topk(shape[1])
        found.logits[rows] = best.log_softmax(1)
        if shares is not None:
            found.shares[rows] = shares.gather(1, found.components[rows])
    return found


def as_matrix(components: Tensor, logits: Tensor, count: int) -> Any:
    """q(z) as a SciPy matrix, (N, `count`)."""
    return listed_matrix(
        components.to(torch.int32, copy=True), logits.to(torch.float64, copy=True).exp_(), count
    )


def _tempered_logits(
    prior: MixturePrior, used: int, smoothing: Tensor, temperature: float, *, in_float32: bool
) -> Callable[[Tensor], Tensor]:
    """From the latents' means, (B, Q), to (E log pi_k + E log p(x | k)) / temperature, (B, used)."""
    log_weights = prior.log_weights()[:used]
    if in_float32 and not prior.given_components:
        natural = prior.components().take(slice(used)).natural_parameters()
        if natural[:, 0].abs().max() < LARGEST_TERM:
            natural[:, 0] += log_weights + natural[:, -len(smoothing) :] @ smoothing.double()
            natural = natural.div_(temperature).float()
            return lambda x: inner_products(torch.cat([torch.ones_like(x[:, :1]), x, x * x], 1), natural)
    log_density = prior.family.log_density(used)
    return lambda x: log_density(x, smoothing).add_(log_weights).div_(temperature)


@loop
def _add_shares(
    start: int,
    stop: int,
    first: int,
    edges: Any,
    others: Any,
    affinities: Any,
    entries: Any,
    components: Any,
    weights: Any,
    agreement: float,
    logits: Any,
    shares: Any,
) -> None:
    """`shares` gets the product of the two matrices, from row `first` on."""
    for i in range(start, stop):
        for k in range(shares.shape[1]):
            shares[i, k] = 0
        for edge in range(np.uint64(edges[first + i]), np.uint64(edges[first + i + 1])):
            j, affinity = np.uint32(others[edge]), np.float32(affinities[edge])
            for entry in range(np.uint64(entries[j]), np.uint64(entries[j + 1])):
                shares[i, np.uint32(components[entry])] += affinity * np.float32(weights[entry])
        for k in range(shares.shape[1]):
            logits[i, k] += np.float32(agreement) * shares[i, k]


@loop
def _likeliest(start: int, stop: int, logits: Any, components: Any, best: Any) -> None:
    """`topk`, by insertion. The maxima of interleaved lanes, which vectorise, first rule most columns out."""
    last, width, lanes = best.shape[1] - 1, logits.shape[1], np.empty(LANES, np.float32)
    for i in range(start, stop):
        lanes[:] = -np.inf
        for first in range(0, width - LANES + 1, LANES):
            for lane in range(LANES):
                value = logits[i, np.uint64(first + lane)]
                lanes[lane] = value if value > lanes[lane] else lanes[lane]
        least = np.float32(-np.inf)
        for lane in range(LANES):
            as_large = 0
            for other in range(LANES):
                as_large += lanes[other] >= lanes[lane]
            least = max(least, lanes[lane] if as_large > last else least)
        for place in range(last + 1):
            best[i, place] = -np.inf
        for k in range(np.uint64(width)):
            if logits[i, k] >= least and logits[i, k] > best[i, last]:
                place = last
                while place > 0 and best[i, place - 1] < logits[i, k]:
                    best[i, place], components[i, place] = best[i, place - 1], components[i, place - 1]
                    place -= 1
                best[i, place], components[i, place] = logits[i, k], k
