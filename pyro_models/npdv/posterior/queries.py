"""What a fitted model infers about given rows: positions, clusters, densities and missing cells."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from sklearn.utils import gen_batches
from torch import Tensor

from pyro_models.data.dataset import Matrix
from pyro_models.neighbours.distances import distances_to
from pyro_models.npdv.inputs.duplicates import fingerprints
from pyro_models.npdv.inputs.encoding import Floats
from pyro_models.npdv.inputs.initialisation import observed
from pyro_models.npdv.inputs.validation import BLOCK_CELLS
from pyro_models.npdv.posterior.fitted import Fitted, cluster_probabilities
from pyro_models.npdv.posterior.imputation import Imputer
from pyro_models.npdv.posterior.new_rows import Neighbourhood, Predictor
from pyro_models.runtime.parts import Batch

BLOCK = 512
FARTHEST = 1e9
"""In standard deviations. A cell beyond it is taken to be there, so that its square cannot overflow."""


class RowBlock:
    """A block of the user's rows. Those that the model was fitted to get their fitted results."""

    def __init__(self, fitted: Fitted, predictor: Predictor, values: Matrix) -> None:
        self.predictor, self.fitted, self.model = predictor, fitted, fitted.program.model
        self.values = fitted.far_groups.move(values) if fitted.far_groups else values
        encoded = observed(self.values, self.fitted.encoding, self.model.likelihood, np.float64)
        features, y = (cells.clamp(-FARTHEST, FARTHEST).to(predictor.device) for cells in encoded)
        points = torch.from_numpy(self.fitted.find(fingerprints(values))).to(predictor.device)
        batch = Batch(points, len(y), features, y)
        self.batch = replace(batch, rows=predictor.recognise(batch))
        self.points = self.batch.rows
        self.empty = torch.from_numpy(_empty(values)).to(predictor.device)
        self.mean, self.variance = predictor.infer(self.batch)

    @cached_property
    def near(self) -> Neighbourhood:
        return self.predictor.neighbourhood(self.batch, self.mean)

    def positions(self) -> Floats:
        positions = self.model.visualization.embedding.detach()[self.points].double()
        if (new := self.points < 0).any():
            positions[new] = self.predictor.position(self.mean[new], self.near.take(new)).double()
        return _array(positions)

    def probabilities(self, membership: Tensor) -> Floats:
        """A new row with no cells gets each cluster's share of the points."""
        fitted = self.model.clustering.logits
        logits = fitted[self.points].double()
        if (new := self.points < 0).any():
            moments = self.mean[new], self.variance[new]
            logits[new] = self.predictor.logits(*moments, self.near.take(new)).double()
        if (unknown := new & self.empty).any():
            logits[unknown] = fitted.double().logsumexp(0)
        return _array(cluster_probabilities(logits, membership))

    def uncertainties(self) -> Floats:
        graph, spreads = self.model.graph, torch.zeros_like(self.mean[:, 0])
        if (known := self.points >= 0).any():
            spreads[known] = _spread_of_points(self.fitted, self.predictor, self.points[known])
        assert self.batch.y is not None
        if (gapped := ~known & self.batch.y.isnan().any(1)).any():
            moments = self.mean[gapped], self.variance[gapped]
            spreads[gapped] = self.predictor.map_spread_with_gaps(self.batch.take(gapped), *moments).double()
        if (new := ~known & ~gapped).any():
            mean, variance, count = self.mean[new], self.variance[new], graph.neighbours.shape[1]
            distances, neighbours = self.predictor.nearest(self.batch.take(new), mean, count)
            by_row = distances - distances_to(graph.place_latents(mean), graph.anchors, neighbours)
            spreads[new] = self.predictor.map_spread(mean, variance, neighbours, by_row).double()
        return _array(spreads)

    def log_densities(self) -> Floats:
        bound = _array(self.predictor.bound(self.batch, self.mean, self.variance))
        likelihood = self.predictor.likelihood
        if likelihood.observes_features:
            assert self.batch.y is not None
            noise = float(likelihood.observations(self.mean.new_zeros(())).variance.mean())
            bound = bound + self.fitted.encoding.log_density_shift(self.values, _array(self.batch.y), noise)
        return np.where(self.empty.cpu().numpy(), 0, bound)

    def expected(self, imputer: Imputer | None) -> tuple[Floats, Floats]:
        """The predictive mean and standard deviation of every cell, of which the missing ones are of use."""
        encoding = self.fitted.encoding
        if imputer is None:
            mean, variance = self.predictor.predictive(self.mean, self.variance)
        else:
            cells = torch.from_numpy(encoding.centred(self.values)).clamp(-FARTHEST, FARTHEST)
            mean, variance = imputer.impute(cells.to(self.mean), self.batch, self.mean, self.variance)
        if self.empty.any():
            mean[self.empty], variance[self.empty] = _column_moments(self.fitted)
        scale, offset = (1, 0) if imputer is None else (encoding.scale, encoding.offset[encoding.columns])
        std = np.tile(0 * encoding.offset, (len(mean), 1))
        std[:, encoding.columns] = _array(variance.sqrt()) * scale
        return encoding.widen(_array(mean) * scale + offset), std


def in_blocks(fitted: Fitted, values: Matrix) -> Iterator[RowBlock]:
    if count := _empty(values).sum():
        warnings.warn(f"{count} rows have only missing cells, so their places mean nothing", stacklevel=2)
    predictor = Predictor(fitted)
    return (RowBlock(fitted, predictor, values[block]) for block in _blocks(fitted, values.shape[0]))


class Placed(NamedTuple):
    """The result of `NPDV.place`: (N, n_components), (N, n_clusters_), (N,) and (N,)."""

    embedding: Floats
    probabilities: Floats
    log_density: Floats
    uncertainty: Floats


def place(blocks: Iterator[RowBlock], membership: Tensor) -> Placed:
    answers = [
        (b.positions(), b.probabilities(membership), b.log_densities(), b.uncertainties()) for b in blocks
    ]
    return Placed(*map(np.concatenate, zip(*answers, strict=True)))


def impute(fitted: Fitted, values: Matrix) -> tuple[Matrix, Matrix]:
    """`values` with no NaN, and the standard deviation of each cell that was filled."""
    if sparse.issparse(values):  # It has no NaN: `validation.checked` makes a matrix with any dense.
        return values, sparse.csr_array(values.shape)
    filled, std = np.array(values, dtype=np.float64), np.zeros(values.shape)
    gapped, predictor = np.flatnonzero(np.isnan(filled).any(1)), Predictor(fitted)
    gaussian = len(gapped) and predictor.likelihood.observes_features
    imputer = fitted.imputer(predictor, fitted.imputation_scale) if gaussian else None
    for block in _blocks(fitted, len(gapped)):
        rows = gapped[block]
        missing = np.isnan(filled[rows])
        mean, spread = RowBlock(fitted, predictor, filled[rows]).expected(imputer)
        if fitted.far_groups:
            mean, spread = fitted.far_groups.restore_imputed(filled[rows], mean, spread)
        filled[rows], std[rows] = np.where(missing, mean, filled[rows]), np.where(missing, spread, 0)
    return filled, std


def map_uncertainty(fitted: Fitted) -> Floats:
    predictor, blocks = Predictor(fitted), fitted.program.data.rows.split(4 * BLOCK)
    return fitted.by_row(torch.cat([_spread_of_points(fitted, predictor, points) for points in blocks]))


def _spread_of_points(fitted: Fitted, predictor: Predictor, points: Tensor) -> Tensor:
    graph, (mean, variance) = predictor.model.graph, fitted.moments
    near = graph.neighbours[points], graph.data_distances[points]
    return predictor.map_spread(mean[points].double(), variance[points].double(), *near).double()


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
