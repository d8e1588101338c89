"""Rows that a fitted model generates: posterior predictive draws, and means at positions in the map."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from pyro import poutine
from torch import Tensor

from pyro_models.errors import InputError
from pyro_models.neighbours import search
from pyro_models.npdv.inputs.encoding import Floats
from pyro_models.npdv.inputs.validation import MAX_DENSE_CELLS
from pyro_models.npdv.posterior.fitted import Fitted
from pyro_models.npdv.posterior.pool import Pool
from pyro_models.priors import MixturePrior
from pyro_models.runtime.parts import Batch
from pyro_models.runtime.seeding import seeded


@torch.no_grad()
def from_map(fitted: Fitted, positions: Floats) -> Floats:
    """The GP's mean at the latents of the nearest points in the map, weighted by inverse distance."""
    model = fitted.program.model
    embedding = model.visualization.embedding.detach().double()
    queries = torch.tensor(positions, dtype=embedding.dtype, device=embedding.device)
    distances, nearest = search.nearest(queries, embedding, min(10, len(embedding)))
    weights = 1 / (distances + 1e-9 * embedding.var())
    x = (weights[..., None] * fitted.moments[0][nearest]).sum(1) / weights.sum(1, keepdim=True)
    f = model.likelihood.bases(model.kernel, x.float()) @ model.likelihood.weights
    return _in_columns(fitted, model.likelihood.observations(f).mean)


@torch.no_grad()
def generate(pool: Pool, count: int, seed: int) -> tuple[Floats, NDArray[np.intp]]:
    """Rows from the posterior predictive distribution, and the cluster of each: -1 for a new one.

    The rows share one draw of the global variables, and so one chain.
    """
    named = pool.named_partitions()
    chain = np.random.default_rng(seed).choice(len(pool.chains), p=named.weights)
    fitted = pool.chains[chain]
    model, data = fitted.program.model, fitted.program.data
    blank = Batch(torch.arange(count, device=data.rows.device), count, data.features, None)
    with seeded(seed, data.rows.device), poutine.block():
        drawn = poutine.trace(model.prior.guide).get_trace()
        sites = poutine.trace(poutine.replay(model.bare, trace=drawn)).get_trace(blank).nodes
    components: Any = sites["z"]["value"] if "z" in sites else torch.zeros_like(blank.rows)
    clusters = np.full(len(model.clustering.cluster_of), -1)
    membership = named.members[chain].membership
    clusters[: len(membership)] = np.where(membership.any(1), membership.argmax(1), -1)
    if isinstance(model.prior, MixturePrior):  # A component with no point is a fresh draw from the prior.
        clusters[model.prior.counts.cpu().numpy() < 0.5] = -1
    return _in_columns(fitted, sites["y"]["value"]), clusters[components.cpu().numpy()]  # type: ignore[arg-type]


def to_rows(fitted: Fitted, y: Any) -> Floats:
    """Values of the site "y", (..., points, D'), as the user's rows, (..., N, n_features)."""
    observed, rows, columns = fitted.program.data.y, len(fitted.point_of), len(fitted.encoding.offset)
    assert observed is not None
    y = y.detach() if isinstance(y, Tensor) else torch.from_numpy(np.array(y, dtype=np.float64))
    if y.shape[-2:] != observed.shape:
        raise InputError(
            f'values of the site "y" have the shape (..., {len(observed)}, {observed.shape[1]}), '
            f"not {tuple(y.shape)}"
        )
    draws = y.reshape(-1, *observed.shape)
    if len(draws) * rows * columns > MAX_DENSE_CELLS:
        raise InputError(
            f"{len(draws):,} draws would have over {MAX_DENSE_CELLS:,} cells; pass a few at a time"
        )
    found = np.empty((len(draws), rows, columns))
    for place, draw in enumerate(draws):
        found[place] = _in_columns(fitted, draw)[fitted.point_of]
    return found.reshape(*y.shape[:-2], rows, columns)


def _in_columns(fitted: Fitted, y: Tensor) -> Floats:
    """What the likelihood observes, turned back into the user's columns."""
    values, scaled = y.cpu().double().numpy(), fitted.program.model.likelihood.observes_features
    rows = fitted.encoding.decode(values) if scaled else fitted.encoding.widen(values)
    return fitted.far_groups.restore(rows) if fitted.far_groups else rows
