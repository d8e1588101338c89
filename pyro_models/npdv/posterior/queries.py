"""Questions to a fitted model, in the user's own columns."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from pyro import poutine
from scipy import sparse
from sklearn.utils import gen_batches
from torch import Tensor

from pyro_models.data.dataset import Matrix
from pyro_models.neighbours import search
from pyro_models.neighbours.distances import distances_to
from pyro_models.npdv.inputs.encoding import Floats
from pyro_models.npdv.inputs.initialisation import observed
from pyro_models.npdv.inputs.validation import BLOCK_CELLS, fingerprints
from pyro_models.npdv.posterior.fitted import Fitted, cluster_probabilities
from pyro_models.npdv.posterior.imputation import Imputer
from pyro_models.npdv.posterior.new_rows import Neighbourhood, Placer
from pyro_models.runtime.parts import Batch
from pyro_models.runtime.seeding import seeded

BLOCK = 512
FARTHEST = 1e9
"""In standard deviations. A cell beyond it is taken to be there, so that its square cannot overflow."""


class Rows:
    """A block of the user's rows. Those that the model was fitted to get their fitted results."""

    def __init__(self, placer: Placer, values: Matrix) -> None:
        self.placer, self.values, self.fitted, self.model = placer, values, placer.fitted, placer.model
        encoded = observed(values, self.fitted.encoding, self.model.likelihood, np.float64)
        features, y = (cells.clamp(-FARTHEST, FARTHEST).to(placer.device) for cells in encoded)
        points = torch.from_numpy(self.fitted.find(fingerprints(values))).to(placer.device)
        batch = Batch(points, len(y), features, y)
        self.batch = replace(batch, rows=placer.recognise(batch))
        self.points = self.batch.rows
        self.empty = torch.from_numpy(_empty(values)).to(placer.device)
        self.mean, self.variance = placer.infer(self.batch)

    @cached_property
    def near(self) -> Neighbourhood:
        return self.placer.neighbourhood(self.batch, self.mean)

    def positions(self) -> Floats:
        positions = self.model.visualization.embedding.detach()[self.points].double()
        if (new := self.points < 0).any():
            positions[new] = self.placer.position(self.mean[new], self.near.take(new)).double()
        return _array(positions)

    def probabilities(self, membership: Tensor) -> Floats:
        """A new row with no cells gets each cluster's share of the points."""
        fitted = self.model.clustering.logits
        logits = fitted[self.points].double()
        if (new := self.points < 0).any():
            logits[new] = self.placer.logits(self.mean[new], self.variance[new], self.near.take(new)).double()
        if (unknown := new & self.empty).any():
            logits[unknown] = fitted.double().logsumexp(0)
        return _array(cluster_probabilities(logits, membership))

    def uncertainties(self) -> Floats:
        graph, spreads = self.model.graph, torch.zeros_like(self.mean[:, 0])
        if (known := self.points >= 0).any():
            spreads[known] = _spread_of_points(self.placer, self.points[known])
        assert self.batch.y is not None
        if (gapped := ~known & self.batch.y.isnan().any(1)).any():
            moments = self.mean[gapped], self.variance[gapped]
            spreads[gapped] = self.placer.map_spread_with_gaps(self.batch.take(gapped), *moments).double()
        if (new := ~known & ~gapped).any():
            mean, variance = self.mean[new], self.variance[new]
            distances, neighbours = self.placer.nearest(self.batch.take(new), mean, graph.neighbours.shape[1])
            by_row = distances - distances_to(graph.place_latents(mean), graph.anchors, neighbours)
            spreads[new] = self.placer.map_spread(mean, variance, neighbours, by_row).double()
        return _array(spreads)

    def log_densities(self) -> Floats:
        bound = _array(self.placer.bound(self.batch, self.mean, self.variance))
        likelihood = self.placer.likelihood
        if likelihood.observes_features:
            assert self.batch.y is not None
            noise = float(likelihood.observations(self.mean.new_zeros(())).variance.mean())
            bound = bound + self.fitted.encoding.log_density_shift(self.values, _array(self.batch.y), noise)
        return np.where(self.empty.cpu().numpy(), 0, bound)

    def expected(self, imputer: Imputer | None) -> tuple[Floats, Floats]:
        """The predictive mean and standard deviation of every cell, of which the missing ones are of use."""
        encoding = self.fitted.encoding
        if imputer is None:
            mean, variance = self.placer.predictive(self.mean, self.variance)
        else:
            cells = torch.from_numpy(encoding.centred(self.values)).clamp(-FARTHEST, FARTHEST)
            mean, variance = imputer.impute(cells.to(self.mean), self.batch, self.mean, self.variance)
        if self.empty.any():
            mean[self.empty], variance[self.empty] = _column_moments(self.fitted)
        scale, offset = (1, 0) if imputer is None else (encoding.scale, encoding.offset[encoding.columns])
        std = np.tile(0 * encoding.offset, (len(mean), 1))
        std[:, encoding.columns] = _array(variance.sqrt()) * scale
        return encoding.widen(_array(mean) * scale + offset), std


def in_blocks(fitted: Fitted, values: Matrix) -> Iterator[Rows]:
    if count := _empty(values).sum():
        warnings.warn(f"{count} rows have only missing cells, so their places mean nothing", stacklevel=2)
    placer = Placer(fitted)
    return (Rows(placer, values[block]) for block in _blocks(fitted, values.shape[0]))


class Placed(NamedTuple):
    embedding: Floats
    probabilities: Floats
    log_density: Floats
    uncertainty: Floats


def place(blocks: Iterator[Rows], membership: Tensor) -> Placed:
    answers = [
        (b.positions(), b.probabilities(membership), b.log_densities(), b.uncertainties()) for b in blocks
    ]
    return Placed(*map(np.concatenate, zip(*answers, strict=True)))


def impute(fitted: Fitted, values: Matrix) -> tuple[Matrix, Matrix]:
    """`values` with no NaN, and the standard deviation of each cell that was filled."""
    if sparse.issparse(values):  # It has no NaN: `rows.checked` makes a matrix with any dense.
        return values, sparse.csr_array(values.shape)
    filled, std = np.array(values, dtype=np.float64), np.zeros(values.shape)
    gapped, placer = np.flatnonzero(np.isnan(filled).any(1)), Placer(fitted)
    imputer = Imputer(placer) if len(gapped) and placer.likelihood.observes_features else None
    for block in _blocks(fitted, len(gapped)):
        rows = gapped[block]
        missing, (mean, spread) = np.isnan(filled[rows]), Rows(placer, filled[rows]).expected(imputer)
        filled[rows], std[rows] = np.where(missing, mean, filled[rows]), np.where(missing, spread, 0)
    return filled, std


def in_columns(fitted: Fitted, y: Tensor) -> Floats:
    """What the likelihood observes, turned back into the user's columns."""
    scaled = fitted.program.model.likelihood.observes_features
    return fitted.encoding.decode(_array(y)) if scaled else fitted.encoding.widen(_array(y))


def map_uncertainty(fitted: Fitted) -> Floats:
    placer, blocks = Placer(fitted), fitted.program.data.rows.split(4 * BLOCK)
    return fitted.by_row(torch.cat([_spread_of_points(placer, points) for points in blocks]))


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
    return in_columns(fitted, model.likelihood.observations(f).mean)


@torch.no_grad()
def generate(fitted: Fitted, count: int, seed: int) -> tuple[Floats, NDArray[np.intp]]:
    """Rows from the posterior predictive distribution, and the cluster of each: -1 for a new one."""
    model, data = fitted.program.model, fitted.program.data
    blank = replace(data, rows=torch.arange(count, device=data.rows.device), total=count, y=None)
    with seeded(seed, data.rows.device), poutine.block():
        drawn = poutine.trace(model.prior.guide).get_trace()
        sites = poutine.trace(poutine.replay(model.bare, trace=drawn)).get_trace(blank).nodes
    components = sites["z"]["value"] if "z" in sites else torch.zeros_like(blank.rows)
    membership = fitted.membership()
    # A component that no point belongs to is a fresh draw from the prior, whatever group it was left in.
    in_use = membership.any(1) & (model.clustering.responsibilities().sum(0) > 0.5)
    clusters = membership.argmax(1).where(in_use, -1)[components]
    return in_columns(fitted, sites["y"]["value"]), clusters.cpu().numpy()  # type: ignore[arg-type]


def _spread_of_points(placer: Placer, points: Tensor) -> Tensor:
    graph, (mean, variance) = placer.model.graph, placer.fitted.moments
    near = graph.neighbours[points], graph.data_distances[points]
    return placer.map_spread(mean[points].double(), variance[points].double(), *near).double()


def _column_moments(fitted: Fitted) -> tuple[Tensor, Tensor]:
    """Of the fitted rows, in the varying columns, on the likelihood's scale."""
    y, encoding = fitted.program.data.y, fitted.encoding
    assert y is not None
    mean = y.nanmean(0)
    variance = (y - mean).square().nanmean(0).double()
    if encoding.basis.size and fitted.program.model.likelihood.observes_features:
        basis = torch.from_numpy(encoding.basis).to(variance)
        return basis @ mean.double(), basis.square() @ variance + float(encoding.leftover)
    return mean.double(), variance


def _blocks(fitted: Fitted, count: int) -> list[slice]:
    size = min(BLOCK, max(64, BLOCK_CELLS // len(fitted.encoding.columns)))
    return list(gen_batches(count, size)) if count else []


def _empty(values: Matrix) -> np.ndarray:
    return np.zeros(values.shape[0], bool) if sparse.issparse(values) else np.isnan(values).all(1)


def _array(tensor: Tensor) -> Floats:
    return tensor.detach().cpu().double().numpy()
