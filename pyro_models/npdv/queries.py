"""Questions to a fitted model, in the user's own columns."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from pyro import poutine
from scipy import sparse
from sklearn.utils import gen_batches
from torch import Tensor

from pyro_models.data.dataset import Matrix
from pyro_models.npdv.encoding import Floats
from pyro_models.npdv.fitted import Fitted, cluster_probabilities
from pyro_models.npdv.placing import Neighbourhood, Placer
from pyro_models.npdv.rows import fingerprints
from pyro_models.npdv.starting import observed
from pyro_models.runtime.parts import Batch
from pyro_models.runtime.seeding import seeded
from pyro_models.visualization import search
from pyro_models.visualization.affinities import log_affinities
from pyro_models.visualization.graph import distances_to

BLOCK = 1024
MAP_DRAWS = 8


@dataclass(eq=False)
class Rows:
    """A block of the user's rows. Those that the model was fitted to get their fitted results."""

    placer: Placer
    values: Matrix

    def __post_init__(self) -> None:
        self.fitted, self.model, device = self.placer.fitted, self.placer.model, self.placer.device
        features, y = observed(self.values, self.fitted.encoding, self.model.likelihood, np.float64)
        self.points = torch.from_numpy(self.fitted.find(fingerprints(self.values))).to(device)
        self.batch = Batch(self.points, len(y), features.to(device), y.to(device))
        self.mean, self.variance = self.placer.infer(self.batch, self.points)

    @cached_property
    def near(self) -> Neighbourhood:
        return self.placer.neighbourhood(self.batch, self.mean)

    def positions(self) -> Tensor:
        known = self.model.visualization.embedding.detach()[self.points].double()
        if (self.points >= 0).all():
            return known
        return known.where(self.points[:, None] >= 0, self.placer.position(self.mean, self.near))

    def probabilities(self, membership: Tensor) -> Tensor:
        logits = self.model.clustering.logits[self.points].double()
        if (self.points < 0).any():
            new = self.placer.logits(self.mean, self.variance, self.near)
            logits = logits.where(self.points[:, None] >= 0, new)
        return cluster_probabilities(logits, membership)

    def log_densities(self) -> Floats:
        bound = _array(self.placer.bound(self.batch, self.mean, self.variance))
        likelihood = self.placer.likelihood
        if not likelihood.observes_features:
            return bound
        assert self.batch.y is not None
        noise = float(likelihood.observations(self.mean.new_zeros(())).variance.mean())
        return bound + self.fitted.encoding.log_density_shift(self.values, _array(self.batch.y), noise)

    def imputed(self) -> tuple[Floats, Floats]:
        values = self.values.toarray() if sparse.issparse(self.values) else self.values
        mean, variance = self.placer.predictive(self.mean, self.variance)
        encoding = self.fitted.encoding
        if self.model.likelihood.observes_features:
            # What the GP leaves unexplained is partly shared with a row's neighbours.
            features, reconstruction = self.fitted.denoised
            residuals = (features - reconstruction)[self.near.neighbours].double()
            shared = (self.near.affinities[..., None] * residuals).sum(1)
            mean = mean + self.model.graph.residual_share * shared
            std = encoding.decode_std(_array(variance.sqrt()))
        else:
            std = encoding.widen(_array(variance.sqrt())) * np.isin(
                np.arange(values.shape[1]), encoding.columns
            )
        missing = np.isnan(values)
        return np.where(missing, in_columns(self.fitted, mean), values), np.where(missing, std, 0)


def in_blocks(fitted: Fitted, values: Matrix) -> Iterator[Rows]:
    placer = Placer(fitted)
    for block in gen_batches(values.shape[0], BLOCK):
        yield Rows(placer, values[block])


class Placed(NamedTuple):
    embedding: Floats
    probabilities: Floats
    log_density: Floats


def place(blocks: Iterator[Rows], membership: Tensor) -> Placed:
    answers = [
        (_array(b.positions()), _array(b.probabilities(membership)), b.log_densities()) for b in blocks
    ]
    return Placed(*map(np.concatenate, zip(*answers, strict=True)))


def in_columns(fitted: Fitted, y: Tensor) -> Floats:
    """What the likelihood observes, turned back into the user's columns."""
    scaled = fitted.program.model.likelihood.observes_features
    return fitted.encoding.decode(_array(y)) if scaled else fitted.encoding.widen(_array(y))


def map_uncertainty(fitted: Fitted) -> Floats:
    """The root mean square distance by which each point moves in the map over draws from q(x)."""
    placer, graph = Placer(fitted), fitted.program.model.graph
    (mean, variance), spreads = fitted.moments, []
    for rows in fitted.program.data.rows.split(4 * BLOCK):
        positions, neighbours = [], graph.neighbours[rows]
        for x in placer.draws(mean[rows], variance[rows], MAP_DRAWS):
            latent = distances_to(graph.place_latents(x.float()), graph.anchors, neighbours)
            affinities = log_affinities(latent + graph.data_distances[rows], graph.usable_perplexity).exp()
            positions.append(placer.position(x.float(), Neighbourhood(neighbours, affinities)))
        spreads.append(torch.stack(positions).var(0).sum(1).sqrt())
    return fitted.by_row(torch.cat(spreads))


def from_map(fitted: Fitted, positions: Floats) -> Floats:
    """The GP's mean at the latents of the nearest points in the map, weighted by inverse distance."""
    model = fitted.program.model
    embedding = model.visualization.embedding.detach().double()
    queries = torch.tensor(positions, dtype=embedding.dtype, device=embedding.device)
    distances, nearest = search.nearest(queries, embedding, min(10, len(embedding)))
    weights = 1 / (distances + 1e-9 * embedding.var())
    x = (weights[..., None] * fitted.moments[0][nearest]).sum(1) / weights.sum(1, keepdim=True)
    f = model.likelihood.bases(model.kernel, x.float()) @ model.likelihood.weights
    return in_columns(fitted, model.likelihood.observations(f).mean)


def generate(fitted: Fitted, count: int, seed: int) -> tuple[Floats, Tensor]:
    """Rows from the posterior predictive distribution, and the component of each."""
    model, data = fitted.program.model, fitted.program.data
    blank = replace(data, rows=torch.arange(count, device=data.rows.device), total=count, y=None)
    with seeded(seed, data.rows.device), poutine.block():
        drawn = poutine.trace(model.prior.guide).get_trace()
        sites = poutine.trace(poutine.replay(model.bare, trace=drawn)).get_trace(blank).nodes
    components = sites["z"]["value"] if "z" in sites else torch.zeros_like(blank.rows)
    return in_columns(fitted, sites["y"]["value"]), components  # type: ignore[arg-type, return-value]


def _array(tensor: Tensor) -> Floats:
    return tensor.detach().cpu().double().numpy()
