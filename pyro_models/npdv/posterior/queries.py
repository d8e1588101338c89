"""What a fitted model infers about given rows: positions, clusters, densities and missing cells."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import astuple, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse
from sklearn.utils import gen_batches
from torch import Tensor

from pyro_models.data.dataset import Matrix
from pyro_models.neighbours.distances import distances_to
from pyro_models.npdv.inputs.duplicates import fingerprints
from pyro_models.npdv.inputs.emptiness import Emptiness
from pyro_models.npdv.inputs.encoding import Floats
from pyro_models.npdv.inputs.initialisation import observed
from pyro_models.npdv.inputs.side.covariates import Covariates, for_new_rows
from pyro_models.npdv.inputs.validation import BLOCK_CELLS
from pyro_models.npdv.posterior.consensus import chain_weights
from pyro_models.npdv.posterior.fitted import Fitted
from pyro_models.npdv.posterior.imputation import Imputer
from pyro_models.npdv.posterior.new_rows import STEPS, Neighbourhood, Predictor
from pyro_models.npdv.posterior.partitions import Partitions
from pyro_models.npdv.posterior.pool import Pool, PooledPartitions
from pyro_models.priors import MixturePrior
from pyro_models.runtime.parts import Batch

BLOCK = 512
FARTHEST = 1e9
"""In standard deviations. A cell beyond it is taken to be there, so that its square cannot overflow."""


class RowBlock:
    """A block of the user's rows. Those that the model was fitted to get their fitted results."""

    def __init__(
        self, fitted: Fitted, predictor: Predictor, values: Matrix, covariates: Covariates | None = None
    ) -> None:
        self.predictor, self.fitted, self.model = predictor, fitted, fitted.program.model
        self.values = fitted.far_groups.move(values) if fitted.far_groups else values
        encoded = observed(self.values, self.fitted.encoding, self.model.likelihood, np.float64)
        features, y = (cells.clamp(-FARTHEST, FARTHEST).to(predictor.device) for cells in encoded)
        hashes, design = fingerprints(values), None
        if covariates:
            hashes = covariates.mixed_into(hashes)
            design = torch.from_numpy(covariates.design()).clamp(-FARTHEST, FARTHEST).to(predictor.device)
        points = torch.from_numpy(self.fitted.find(hashes)).to(predictor.device)
        batch = Batch(points, len(y), features, y, covariates=design)
        self.batch = replace(batch, rows=predictor.recognise(batch))
        self.points = self.batch.rows
        self.empty = torch.from_numpy(fitted.emptiness.rows(values)).to(predictor.device)

    @cached_property
    def predictive_moments(self) -> tuple[Tensor, Tensor]:
        """Of q(x) under the fitted prior, for densities and missing cells."""
        return self.predictor.infer(self.batch)

    @cached_property
    def moments(self) -> tuple[Tensor, Tensor]:
        """Of q(x) as the fitted points' was found, for the map and the clusters."""
        if self.model.clustering.moves_latents or not self.fitted.has_mixture:
            return self.predictive_moments
        return self.predictor.infer(self.batch, as_fitted=True)

    @cached_property
    def near(self) -> Neighbourhood:
        return self.predictor.neighbourhood(self.batch, self.moments[0])

    def positions(self) -> Floats:
        positions = self.model.visualization.embedding.detach()[self.points].double()
        if (new := self.points < 0).any():
            positions[new] = self.predictor.position(self.moments[0][new], self.near.take(new)).double()
        return _array(positions)

    def probabilities(self, partitions: Partitions) -> Floats:
        """Given a fitted cluster. An empty row gets the clusters' weights."""
        found, prior = partitions.probabilities(self.points.clamp(min=0).cpu().numpy()), self.model.prior
        if (new := self.points < 0).any() and isinstance(prior, MixturePrior):
            mean, variance = (moment[new] for moment in self.moments)
            logits = self.model.clustering.new_logits(
                prior, mean, variance, lambda: astuple(self.near.take(new))
            )
            found[new.cpu().numpy()] = partitions.probabilities_of(logits)
        if (unknown := new & self.empty).any():
            counted = self.fitted.emptiness is Emptiness.COUNTED
            weights = partitions.probabilities().mean(0) if counted else partitions.prior_probabilities()
            found[unknown.cpu().numpy()] = weights
        return found

    @cached_property
    def new_cluster(self) -> Floats:
        """The probability of a cluster that no fitted row is in."""
        chances, prior = np.zeros(len(self.points)), self.model.prior
        if (new := (self.points < 0) & ~self.empty).any() and isinstance(prior, MixturePrior):
            mean = self.moments[0][new]
            log_odds = self.model.clustering.new_cluster_log_odds(prior, mean)
            log_odds += self.predictor.log_noise_factor(self.batch.take(new), mean)
            chances[new.cpu().numpy()] = _array(log_odds.sigmoid())
        return chances

    def uncertainties(self) -> Floats:
        """An empty row, or one of a new cluster, could be anywhere: it is as uncertain as the map is wide."""
        graph, (means, variances) = self.model.graph, self.moments
        spreads = torch.zeros_like(means[:, 0])
        if (known := self.points >= 0).any():
            spreads[known] = _spread_of_points(self.fitted, self.predictor, self.points[known])
        assert self.batch.y is not None
        if (gapped := ~known & self.batch.y.isnan().any(1)).any():
            moments = means[gapped], variances[gapped]
            spreads[gapped] = self.predictor.map_spread_with_gaps(self.batch.take(gapped), *moments).double()
        if (new := ~known & ~gapped).any():
            mean, variance, count = means[new], variances[new], graph.neighbours.shape[1]
            distances, neighbours = self.predictor.nearest(self.batch.take(new), mean, count)
            by_row = distances - distances_to(graph.place_latents(mean), graph.anchors, neighbours)
            spreads[new] = self.predictor.map_spread(mean, variance, neighbours, by_row).double()
        lost = np.nan_to_num(self.new_cluster)
        if self.fitted.emptiness is not Emptiness.COUNTED:
            lost[self.empty.cpu().numpy()] = 1
        return np.sqrt((1 - lost) * _array(spreads) ** 2 + lost * _map_variance(self.fitted))

    def log_densities(self) -> Floats:
        bound = _array(self.predictor.bound(self.batch, *self.predictive_moments))
        likelihood = self.predictor.likelihood
        if likelihood.observes_features:
            assert self.batch.y is not None
            noise = float(likelihood.observations(self.batch.y.new_zeros(())).variance.mean())
            bound = bound + self.fitted.encoding.log_density_shift(self.values, _array(self.batch.y), noise)
        return np.where(self.empty.cpu().numpy(), 0, bound)

    def expected(self, imputer: Imputer | None) -> tuple[Floats, Floats]:
        """The predictive mean and standard deviation of every cell, of which the missing ones are of use."""
        encoding = self.fitted.encoding
        if imputer is None:
            mean, variance = self.predictor.predictive(*self.predictive_moments, self.batch)
        else:
            cells = torch.from_numpy(encoding.centred(self.values)).clamp(-FARTHEST, FARTHEST)
            mean, variance = imputer.impute(
                cells.to(self.batch.features), self.batch, *self.predictive_moments
            )
        if self.empty.any():
            mean[self.empty], variance[self.empty] = _column_moments(self.fitted)
        scale, offset = (1, 0) if imputer is None else (encoding.scale, encoding.offset[encoding.columns])
        std = np.tile(0 * encoding.offset, (len(mean), 1))
        std[:, encoding.columns] = _array(variance.sqrt()) * scale
        return encoding.widen(_array(mean) * scale + offset), std


class PooledBlock:
    """A block of the user's rows, in every chain. `lead` is the central chain's, which has the map."""

    def __init__(self, blocks: Sequence[RowBlock], lead: int) -> None:
        self.blocks, self.lead = blocks, blocks[lead]
        self.weights = chain_weights(len(blocks), lead)

    def probabilities(self, named: PooledPartitions) -> Floats:
        """Given a fitted cluster. So a chain that takes a row for a new cluster's has little say in it."""
        pairs = zip(self.blocks, named.members, strict=True)
        found = [named.widened(block.probabilities(partitions)) for block, partitions in pairs]
        if len(found) == 1:
            return found[0]
        fitted = np.stack([1 - np.nan_to_num(block.new_cluster) for block in self.blocks], 1)
        shares = self.weights * fitted.clip(min=1e-12)
        return np.asarray(np.einsum("nc,cnk->nk", shares / shares.sum(1, keepdims=True), found))

    def new_cluster(self) -> Floats:
        return np.asarray(self.weights @ np.stack([block.new_cluster for block in self.blocks])).clip(max=1)

    def log_densities(self) -> Floats:
        """The mixture of the chains' bounds is a bound on the mixture of their densities."""
        bounds = np.stack([block.log_densities() for block in self.blocks])
        highest = bounds.max(0)
        return np.asarray(highest + np.log(np.average(np.exp(bounds - highest), 0, self.weights)))


def in_blocks(pool: Pool, values: Matrix, covariates: Any = None) -> Iterator[PooledBlock]:
    coded = for_new_rows(pool.chains[0].side.covariates, covariates, values.shape[0])
    return coded_blocks(pool, values, coded)


def coded_blocks(
    pool: Pool, values: Matrix, coded: Covariates | None, steps: int = STEPS
) -> Iterator[PooledBlock]:
    predictors = [Predictor(chain, steps) for chain in pool.chains]
    emptiness = pool.chains[0].emptiness
    if count := emptiness.rows(values).sum():
        warnings.warn(f"{emptiness.described(count)}, so their places mean nothing", stacklevel=2)
    return (
        PooledBlock(
            [RowBlock(own.fitted, own, values[block], coded and coded.take(block)) for own in predictors],
            pool.lead,
        )
        for block in _blocks(pool.chains[0], values.shape[0])
    )


class _Answers(NamedTuple):
    embedding: Floats
    probabilities: Floats
    log_density: Floats
    uncertainty: Floats


class Placed(_Answers):
    """The result of `NPDV.place`: (N, n_components), (N, n_clusters_), (N,) and (N,).

    `new_cluster`, (N,), is an attribute and not a fifth item, so that the tuple unpacks into four.
    """

    new_cluster: Floats


def place(blocks: Iterator[PooledBlock], named: PooledPartitions) -> Placed:
    answers = [
        (
            b.lead.positions(),
            b.probabilities(named),
            b.log_densities(),
            b.lead.uncertainties(),
            b.new_cluster(),
        )
        for b in blocks
    ]
    *items, new_cluster = map(np.concatenate, zip(*answers, strict=True))
    placed = Placed(*items)
    placed.new_cluster = new_cluster
    return placed


def impute(fitted: Fitted, values: Matrix, covariates: Any = None) -> tuple[Matrix, Matrix]:
    """`values` with no NaN, and the standard deviation of each cell that was filled."""
    coded = for_new_rows(fitted.side.covariates, covariates, values.shape[0])
    if sparse.issparse(values):  # It has no NaN: `validation.checked` makes a matrix with any dense.
        return values, sparse.csr_array(values.shape)
    filled, std = np.array(values, dtype=np.float64), np.zeros(values.shape)
    gapped, predictor = np.flatnonzero(np.isnan(filled).any(1)), Predictor(fitted)
    gaussian = len(gapped) and predictor.likelihood.observes_features
    imputer = fitted.imputer(predictor, fitted.imputation_scale) if gaussian else None
    for block in _blocks(fitted, len(gapped)):
        rows = gapped[block]
        missing = np.isnan(filled[rows])
        mean, spread = RowBlock(fitted, predictor, filled[rows], coded and coded.take(rows)).expected(imputer)
        if fitted.far_groups:
            mean, spread = fitted.far_groups.restore_imputed(filled[rows], mean, spread)
        filled[rows], std[rows] = np.where(missing, mean, filled[rows]), np.where(missing, spread, 0)
    return filled, std


def map_uncertainty(fitted: Fitted) -> Floats:
    predictor, blocks = Predictor(fitted), fitted.program.data.rows.split(4 * BLOCK)
    spreads = fitted.by_row(torch.cat([_spread_of_points(fitted, predictor, points) for points in blocks]))
    return np.where(fitted.counted, spreads, _map_variance(fitted) ** 0.5)


def _map_variance(fitted: Fitted) -> float:
    return float(fitted.program.model.visualization.embedding.detach().var(0).sum())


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
    size = min(
        BLOCK * (16 if fitted.sample_size else 1), max(64, BLOCK_CELLS // len(fitted.encoding.columns))
    )
    return list(gen_batches(count, size)) if count else []


def _array(tensor: Tensor) -> Floats:
    return tensor.detach().cpu().double().numpy()
