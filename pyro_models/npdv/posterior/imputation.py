"""Missing cells under Gaussian noise: the GP's prediction, corrected by what the row's neighbours show.

The GP treats its errors in different cells as independent, and they are not. So a row is taken to be Gaussian
with a covariance estimated from its neighbours, and the missing cells are conditioned on the others.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pyro_models.neighbours.affinities import log_affinities
from pyro_models.npdv.inputs.encoding import Encoding
from pyro_models.npdv.posterior.new_rows import Neighbourhood, Predictor
from pyro_models.runtime.parts import Batch

NEIGHBOURS = 64
PERPLEXITY = 25.0
FEW_COLUMNS = 50
TRIAL_CELLS = 2**15
TRIAL_ROWS = (64, 512)
TRIAL_HIDDEN = 0.2
NINETY_PERCENT = 1.645
BLOCK_CELLS = 2**20


@dataclass(frozen=True)
class LocalGaussian:
    """y ~ N(centre, s (factors^T factors + ridge diag(noise))). Shapes: (B, D), (B, k, D), (B, D)."""

    centre: Tensor
    factors: Tensor
    noise: Tensor

    def given(self, y: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and variance of each cell, given those of y that are not NaN.

        Each row has its own s, which is inverse-gamma a priori, and its own ridge, which is log-normal.
        The first is integrated out, and the second summed over a grid.
        """
        seen = ~y.isnan()
        count, whiten = seen.sum(1, keepdim=True), seen * self.noise.rsqrt()
        factors, gap = self.factors * whiten[:, None], (y.nan_to_num() - self.centre) * whiten
        spectrum, axes = torch.linalg.eigh(factors @ factors.mT)
        along = (axes.mT @ (factors @ gap[..., None])).mT
        ridges = torch.logspace(-2, 3, 21, dtype=y.dtype, device=y.device)
        inverse = 1 / (spectrum.clamp(min=0)[:, None] + ridges[:, None])

        misfit = gap.square().sum(1, keepdim=True) - (along.square() * inverse).sum(-1)
        scatter, freedom = 4 + misfit.clamp(min=0) / ridges, 4 + count
        log_determinant = count * ridges.log() - (ridges[:, None] * inverse).log().sum(-1)
        log_prior = -((2 * ridges).log() / 1.5).square() / 2
        posterior = (log_prior - (log_determinant + freedom * scatter.log()) / 2).softmax(1)[:, None]

        turned = axes.mT @ self.factors
        scales = posterior * (ridges * scatter / (freedom - 2))[:, None]
        mean = self.centre + ((posterior @ inverse * along) @ turned)[:, 0]
        return mean, scales.sum(-1) * self.noise + (scales @ inverse @ turned.square())[:, 0]


class Imputer:
    """Works in the centred and scaled columns, also where the model sees their principal components.

    Args:
        predictor: Infers q(x) of a row, and finds its neighbours.
        data: The fitted points.
        encoding: Their map from columns to features.
        denoised: Their features with gaps filled, and the GP's reconstruction, each (N, D).
        scale: The factor on every standard deviation, as `calibrate` finds it.
    """

    def __init__(
        self,
        predictor: Predictor,
        data: Batch,
        encoding: Encoding,
        denoised: tuple[Tensor, Tensor],
        scale: float,
    ) -> None:
        self.predictor, self.data, self.scale = predictor, data, scale
        self.features, self.reconstruction = denoised
        self.basis = torch.tensor(encoding.basis, dtype=torch.float64, device=predictor.device)
        self.leftover = float(encoding.leftover)
        assert data.y is not None
        # The GP filled the fitted rows' own gaps, so their residuals are zero there.
        self.seen_share = (~data.y.isnan()).double().mean(0) if not self.basis.numel() else 1.0
        self.column_noise = self._in_columns(
            (self.features - self.reconstruction).square().mean(0).double(), variance=True
        )

    def impute(self, cells: Tensor, batch: Batch, mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and variance of `cells`, (B, D), which are those of `batch`, from q(x)'s moments."""
        filled, spread = self._conditioned(cells, batch, mean, variance)
        return filled, spread * self.scale**2

    def calibrate(self) -> float:
        """Hide cells of fitted rows, and return the `scale` at which 90% intervals cover 90% of them.

        Where errors have heavy tails, it is not lowered below what their mean square calls for.
        Principal components do not keep the cells, but then each row has enough to find its own scale.
        """
        data, random = self.data, np.random.default_rng(0)
        if self.basis.numel():
            return 1.0
        count = np.clip(TRIAL_CELLS // data.features.shape[1], *TRIAL_ROWS)
        rows = data.take(torch.from_numpy(random.permutation(data.total)[:count]).to(data.rows))
        assert rows.y is not None
        hidden = torch.from_numpy(random.random(rows.y.shape) < TRIAL_HIDDEN).to(rows.y.device)
        cells = rows.y.double().masked_fill(hidden, torch.nan)
        trial = Batch(rows.rows, rows.total, cells.nan_to_num(), cells, covariates=rows.covariates)
        mean, variance = self._conditioned(cells, trial, *self.predictor.optimise(trial))
        counted = hidden & ~rows.y.isnan() & ~cells.isnan().all(1, keepdim=True)
        errors = ((mean - rows.y).abs() / variance.sqrt())[counted]
        if len(errors) < 50:
            return 1.0
        return max(
            float(errors.quantile(0.9)) / NINETY_PERCENT, min(1.0, float(errors.square().mean().sqrt()))
        )

    def _conditioned(
        self, cells: Tensor, batch: Batch, mean: Tensor, variance: Tensor
    ) -> tuple[Tensor, Tensor]:
        count = min(NEIGHBOURS, len(self.features) - 1)
        in_model = _weighted(*_without_self(batch.rows, *self.predictor.nearest(batch, mean, count + 1)))
        in_cells = _weighted(*self.predictor.most_alike(batch, count))
        centre = self.predictor.predictive(mean, variance)[0]
        size = max(1, BLOCK_CELLS // (count * cells.shape[1]))
        answers, effect = [], cells.new_zeros(())
        if batch.covariates is not None:  # The neighbours and `centre` are without it.
            likelihood, kernel = self.predictor.likelihood, self.predictor.kernel
            effect = self._in_columns(likelihood.covariate_effect(kernel, mean, batch.covariates))
            cells = cells - effect
        for rows in torch.arange(len(cells), device=cells.device).split(size):
            first = self._about_the_gp(in_model.take(rows), centre[rows]).given(cells[rows])
            second = self._about_the_neighbours(in_cells.take(rows)).given(cells[rows])
            answers.append(_mixed(first, second))
        means, variances = zip(*answers, strict=True)
        return torch.cat(means) + effect, torch.cat(variances)

    def _about_the_gp(self, near: Neighbourhood, prediction: Tensor) -> LocalGaussian:
        """The factors are the neighbours' residuals, and at half weight their offsets from the prediction."""
        rows, residuals, weights = self._gather(near)
        centre = self._in_columns(prediction)
        factors = torch.cat([(rows - centre[:, None]) * weights / 2, residuals * weights], 1)
        return LocalGaussian(centre, factors, self._noise(residuals * weights))

    def _about_the_neighbours(self, near: Neighbourhood) -> LocalGaussian:
        rows, residuals, weights = self._gather(near)
        centre = (weights.square() * rows).sum(1)
        return LocalGaussian(centre, (rows - centre[:, None]) * weights, self._noise(residuals * weights))

    def _gather(self, near: Neighbourhood) -> tuple[Tensor, Tensor, Tensor]:
        rows = self.features[near.neighbours].double()
        residuals = rows - self.reconstruction[near.neighbours]
        return self._in_columns(rows), self._in_columns(residuals), near.affinities.sqrt()[..., None]

    def _noise(self, weighted_residuals: Tensor) -> Tensor:
        noise = (weighted_residuals.square().sum(1) + self.column_noise) / 2 / self.seen_share
        return noise + 0.02 * self.column_noise.mean() + 1e-12

    def _in_columns(self, values: Tensor, *, variance: bool = False) -> Tensor:
        if not self.basis.numel():
            return values
        return values @ self.basis.square().T + self.leftover if variance else values @ self.basis.T


def _without_self(points: Tensor, distances: Tensor, neighbours: Tensor) -> tuple[Tensor, Tensor]:
    """One neighbour fewer. A fitted row would otherwise confirm its own filled cells."""
    kept = (neighbours == points[:, None]).to(torch.uint8).argsort(dim=1, stable=True)[:, :-1]
    return distances.gather(1, kept), neighbours.gather(1, kept)


def _weighted(distances: Tensor, neighbours: Tensor) -> Neighbourhood:
    perplexity = min(PERPLEXITY, max(1.0, neighbours.shape[1] / 2))
    return Neighbourhood(neighbours, log_affinities(distances, perplexity).exp())


def _mixed(first: tuple[Tensor, Tensor], second: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
    """With few columns q(x) can fit any of them and sits in one mode of several, so the GP counts less."""
    share = first[0].shape[1] / (first[0].shape[1] + FEW_COLUMNS)
    mean, variance = (b.lerp(a, share) for a, b in zip(first, second, strict=True))
    return mean, variance + share * (1 - share) * (first[0] - second[0]).square()
