"""The posterior of rows that the fit has not seen, with everything else held fixed.

A row's result must not depend on its batch. So the arithmetic is in float64, Adam scales each coordinate by
its own history alone, and all rows share the same random numbers. Those come from the CPU on any device.

A fit that warmed up on a sample places new rows as it did its own: in a few steps, in float32, and with an
inverted file. There the batch may change a result by rounding.
"""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import torch
from gpytorch.kernels import Kernel
from pyro import poutine
from torch import Tensor
from torch.distributions import Distribution, Normal, StudentT

from pyro_models.likelihoods import SparseGP
from pyro_models.neighbours import search
from pyro_models.neighbours.affinities import log_affinities
from pyro_models.neighbours.distances import distances_to
from pyro_models.priors import MixturePrior, Prior
from pyro_models.runtime.parts import Batch
from pyro_models.runtime.seeding import seeded
from pyro_models.runtime.training.terms import validation

if TYPE_CHECKING:
    from pyro_models.npdv.posterior.fitted import Fitted

STEPS, QUICK_STEPS = 40, 6
LEARNING_RATE = 0.1
DRAWS = 32
MAP_DRAWS = 8
SMALLEST_VARIANCE = 1e-4
NOISE_SPREAD = 0.5
CPU = torch.device("cpu")
LogPrior = Callable[[Tensor, Tensor, Tensor], Tensor]
GP = tuple[Kernel, SparseGP]


@dataclass(frozen=True)
class Neighbourhood:
    """Each row's candidates among the fitted points, and its affinity for each, both (B, k)."""

    neighbours: Tensor
    affinities: Tensor

    def take(self, rows: Tensor) -> "Neighbourhood":
        return Neighbourhood(self.neighbours[rows], self.affinities[rows])


class Predictor:
    """Infers q(x) for new rows, and from it their neighbours, positions, clusters and predictions."""

    def __init__(self, fitted: "Fitted", steps: int = STEPS) -> None:
        self.fitted, self.model, self.steps = fitted, fitted.program.model, steps
        self.device = fitted.program.data.rows.device
        self.kernel = copy.deepcopy(self.model.kernel).double().requires_grad_(False)
        self.likelihood = copy.deepcopy(self.model.likelihood).double().requires_grad_(False).eval()
        self.log_prior = _log_prior(self.model.prior, self.device)
        generator = torch.Generator().manual_seed(0)
        shape = (STEPS + DRAWS, len(self.model.graph.scales))
        half = torch.randn(shape, generator=generator, dtype=torch.float64, device=CPU).to(self.device)
        self.noise = torch.stack([half, -half], 1)

    def recognise(self, batch: Batch) -> Tensor:
        """`batch.rows`, in which -1 marks a new row, with the points that new rows equal but for rounding."""
        assert batch.y is not None
        points = batch.rows.clone()
        if (new := (points < 0) & ~batch.y.isnan().any(1)).any():
            points[new] = self.fitted.twins.of(batch.take(new))
        return points

    def infer(self, batch: Batch, *, as_fitted: bool = False) -> tuple[Tensor, Tensor]:
        """The mean and variance of q(x), each (B, Q). Fitted rows keep theirs. See `optimise`."""
        mean, variance = (moment[batch.rows].double() for moment in self.fitted.moments)
        if (new := batch.rows < 0).any():
            mean[new], variance[new] = self.optimise(batch.take(new), as_fitted=as_fitted)
        return mean, variance

    def bound(self, batch: Batch, mean: Tensor, variance: Tensor) -> Tensor:
        """Each row's ELBO: a lower bound on log p(y | the fitted data), (B,)."""
        std, twice = variance.clamp(min=SMALLEST_VARIANCE).sqrt(), _twice(batch)
        pairs = self.noise[STEPS : STEPS + DRAWS // 2]
        gp = self.kernel, self.likelihood
        return torch.stack([_elbo(gp, twice, mean, std, pair, self.log_prior) for pair in pairs]).mean(0)

    def log_noise_factor(self, batch: Batch, mean: Tensor) -> Tensor:
        """(B,): the log Bayes factor for a new cluster, from what the latents leave unexplained in each row.

        The log of that variance, over the model's noise, is normal in a fitted cluster and Student's t in a
        new one. So a row that is far out in a direction that no latent measures is new, too.
        """
        if not self.likelihood.observes_features:
            return torch.zeros_like(mean[:, 0])
        features, reconstruction = self.likelihood.denoised(self.kernel, mean, batch)
        usual = self.likelihood.observations(mean.new_zeros(())).variance.mean()
        excess = ((features - reconstruction).square().mean(1) / usual).clamp(min=1).log() / NOISE_SPREAD
        zero = excess.new_zeros(())
        return StudentT(zero + 2).log_prob(excess) - Normal(zero, zero + 1).log_prob(excess)  # type: ignore[no-any-return]

    def draws(self, mean: Tensor, variance: Tensor, count: int = DRAWS) -> list[Tensor]:
        return [mean + variance.sqrt() * noise.to(mean) for noise in self.noise[STEPS:].flatten(0, 1)[:count]]

    def predictive(self, mean: Tensor, variance: Tensor, batch: Batch | None = None) -> tuple[Tensor, Tensor]:
        """The mean and variance of y, each (B, D'), over q(x), q(f) and the observation noise.

        The rows have the covariates and size factors of `batch`, or without one the average.
        """
        first = second = mean.new_zeros(())
        covariates, sizes = batch.covariates if batch else None, self.likelihood.sizes
        log_size = sizes.posterior(batch.y) if sizes and batch and batch.y is not None else None
        for x, noise in zip(
            self.draws(mean, variance), self.noise[: DRAWS // 2, :, 0].flatten(), strict=True
        ):
            f_mean, f_variance = self.likelihood.function(
                *self.likelihood.basis_at(self.kernel, x, covariates)
            )
            if log_size:
                f_mean, f_variance = f_mean + log_size.mean[:, None], f_variance + log_size.variance[:, None]
            cells = self.likelihood.observations(f_mean + f_variance.sqrt() * noise)
            first, second = first + cells.mean / DRAWS, second + (cells.variance + cells.mean**2) / DRAWS
        return first, (second - first.square()).clamp(min=0)

    def nearest(self, batch: Batch, mean: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """The squared distances and indices of the nearest points, as the graph measures them."""
        graph = self.model.graph
        rows = graph.place_rows(*self.likelihood.denoised(self.kernel, mean, batch))
        if self.fitted.sample_size:
            return self.fitted.index.nearest(graph.place_latents(mean), rows, count)
        return search.nearest(torch.cat([graph.place_latents(mean), rows], 1), self._points, count)

    def most_alike(self, batch: Batch, count: int) -> tuple[Tensor, Tensor]:
        """As `nearest`, but by the cells that each row has, with no latent. No point is its own neighbour."""
        assert batch.y is not None
        points = self._features
        seen = ~batch.y.isnan() if batch.y.shape == batch.features.shape else torch.ones_like(batch.features)
        # Whole numbers tie, and rounding, which varies with the batch, must not be what decides.
        numbers = self.model.data.rows
        tie_break = numbers.double() * 1e-6 / len(points)
        size, squares, found = max(1, search.BLOCK // len(points)), points.square(), []
        blocks = (part.split(size) for part in (self._roughly_adjusted(batch), seen.double(), batch.rows))
        for rows, mask, own in zip(*blocks, strict=True):
            scores = mask @ squares.T - 2 * rows @ points.T + rows.square().sum(1, keepdim=True) + tie_break
            found.append(scores.masked_fill_(own[:, None] == numbers, torch.inf).topk(count, largest=False))
        distances, numbers = (torch.cat(parts) for parts in zip(*found, strict=True))
        return distances, numbers

    def neighbourhood(self, batch: Batch, mean: Tensor) -> Neighbourhood:
        graph = self.model.graph
        distances, neighbours = self.nearest(batch, mean, graph.neighbours.shape[1])
        return Neighbourhood(neighbours, log_affinities(distances, graph.usable_perplexity).exp())

    def map_spread(self, mean: Tensor, variance: Tensor, neighbours: Tensor, by_row: Tensor) -> Tensor:
        """The root mean square distance by which each row moves in the map over draws from q(x).

        `by_row` is the part of its distances to its `neighbours` that does not depend on x.
        """
        graph, positions = self.model.graph, []
        for x in self.draws(mean, variance, MAP_DRAWS):
            distances = distances_to(graph.place_latents(x), graph.anchors, neighbours) + by_row
            affinities = log_affinities(distances, graph.usable_perplexity).exp()
            positions.append(self.position(x, Neighbourhood(neighbours, affinities)))
        return _spread(positions)

    def map_spread_with_gaps(self, batch: Batch, mean: Tensor, variance: Tensor) -> Tensor:
        """Each draw fills the gaps in its own way, and so may have quite other neighbours."""
        return _spread(
            [self.position(x, self.neighbourhood(batch, x)) for x in self.draws(mean, variance, MAP_DRAWS)]
        )

    def position(self, mean: Tensor, near: Neighbourhood) -> Tensor:
        return self.model.visualization.place(mean, near.neighbours, near.affinities, self.model.graph)

    @cached_property
    def _features(self) -> Tensor:
        return self.fitted.denoised[0].double()

    def _roughly_adjusted(self, batch: Batch) -> Tensor:
        """Before a row has a latent, its covariates get the effect that they have at the latents' centre."""
        if batch.covariates is None or batch.y is None:
            return batch.features
        centre = self.model.graph.centre.double().expand(len(batch.rows), -1)
        adjusted = self.likelihood.adjusted(self.kernel, centre, batch)
        return adjusted * ~batch.y.isnan() if batch.y.shape == adjusted.shape else adjusted

    @cached_property
    def _points(self) -> Tensor:
        graph = self.model.graph
        return torch.cat([graph.anchors, graph.place_rows(*self.fitted.denoised)], 1).double()

    def optimise(self, batch: Batch, *, as_fitted: bool = False) -> tuple[Tensor, Tensor]:
        """The mean and variance of q(x), by gradient steps from those of the most similar other points.

        `as_fitted` is for components that did not move the fitted latents, which were trained under N(0, I).
        New latents must be found likewise, or the components' pull would make them too sure of their cluster.
        The steps are too few to reach a far row, so the start is then carried along a linear regression.
        """
        mean, variance = self._start(batch, as_fitted)
        log_prior = _log_standard_normal if as_fitted else self.log_prior
        quick = as_fitted and self.fitted.sample_size is not None
        steps, dtype = (min(self.steps, QUICK_STEPS), torch.float32) if quick else (self.steps, torch.float64)
        mean, log_std = mean.to(dtype), (variance.clamp(min=SMALLEST_VARIANCE).log() / 2).to(dtype)
        twice, gp = _twice(batch, dtype), self._in_float32 if quick else (self.kernel, self.likelihood)
        optimiser = torch.optim.Adam([mean.requires_grad_(), log_std.requires_grad_()], betas=(0.8, 0.95))
        with torch.enable_grad():
            for step in range(steps):
                optimiser.param_groups[0]["lr"] = LEARNING_RATE * math.cos(step / steps * math.pi / 2)
                elbo = _elbo(gp, twice, mean, log_std.exp(), self.noise[step].to(dtype), log_prior).sum()
                mean.grad, log_std.grad = torch.autograd.grad(-elbo, [mean, log_std])
                optimiser.step()
        return mean.detach().double(), (2 * log_std.detach().double()).exp()

    def _start(self, batch: Batch, as_fitted: bool) -> tuple[Tensor, Tensor]:
        """In a large fit a whole row starts from the regression alone, much as the fitted rows did."""
        assert batch.y is not None
        if not self.fitted.sample_size:
            return self._start_from_alike(batch, as_fitted)
        mean = self._roughly_adjusted(batch) @ self.fitted.regression + self.model.graph.centre
        variance = self.fitted.moments[1][:: -(-len(self.fitted.fingerprints) // 4096)].double().mean(0)
        variance = variance.repeat(len(mean), 1)
        if (gapped := batch.y.isnan().any(1)).any():
            mean[gapped], variance[gapped] = self._start_from_alike(batch.take(gapped), as_fitted)
        return mean, variance

    def _start_from_alike(self, batch: Batch, as_fitted: bool) -> tuple[Tensor, Tensor]:
        assert batch.y is not None
        nearest = self.most_alike(batch, min(3, len(self._features) - 1))[1]
        mean, variance = (moment[nearest].double().mean(1) for moment in self.fitted.moments)
        if as_fitted:
            offsets = self.likelihood.adjusted(self.kernel, mean, batch) - self._features[nearest].mean(1)
            known = ~batch.y.isnan() if batch.y.shape == offsets.shape else 1
            mean += (offsets * known) @ self.fitted.regression
        return mean, variance

    @cached_property
    def _in_float32(self) -> GP:
        return copy.deepcopy(self.kernel).float(), copy.deepcopy(self.likelihood).float()


def _elbo(gp: GP, twice: Batch, mean: Tensor, std: Tensor, noises: Tensor, log_prior: LogPrior) -> Tensor:
    """From a pair of opposite `noises`, (2, Q). `twice` is the rows stacked on themselves."""
    assert twice.y is not None
    (kernel, likelihood), x = gp, mean + std * noises[:, None]
    phi, residual = likelihood.basis_at(kernel, x.flatten(0, 1), twice.covariates)
    fit = likelihood.bound(phi, residual, twice.y).view(2, -1)
    entropy = (std.log() + math.log(2 * math.pi * math.e) / 2).sum(1)
    return fit.mean(0) + log_prior(mean, std, x) + entropy


def _twice(batch: Batch, dtype: torch.dtype = torch.float64) -> Batch:
    """Only what the likelihood reads."""
    y, covariates = (
        None if rows is None else rows.to(dtype).repeat(2, 1) for rows in (batch.y, batch.covariates)
    )
    return replace(batch, y=y, covariates=covariates)


def _spread(positions: list[Tensor]) -> Tensor:
    return torch.stack(positions).var(0).sum(1).sqrt()


def _log_standard_normal(mean: Tensor, std: Tensor, x: Tensor) -> Tensor:
    return -(mean.square() + std.square() + math.log(2 * math.pi)).sum(1) / 2


def _log_prior(prior: Prior, device: torch.device) -> LogPrior:
    """A bound on E log p(x), from q(x)'s mean, its standard deviation and draws x, (S, B, Q).

    A mixture has a closed form, with q(z) at its optimum. Any other prior's global variables are drawn once.
    """
    if isinstance(prior, MixturePrior):
        with torch.no_grad():
            log_density, log_weights = prior.family.log_density(len(prior.counts)), prior.log_weights()
        return lambda mean, std, x: (log_density(mean, std.square()) + log_weights).logsumexp(1)
    with seeded(0, CPU), poutine.block(), torch.no_grad(), validation(False):
        sites = poutine.trace(copy.deepcopy(prior).to(CPU).guide).get_trace().iter_stochastic_nodes()
        drawn = {name: torch.as_tensor(site["value"], device=device) for name, site in sites}
        distribution: Distribution = poutine.condition(copy.deepcopy(prior).double(), drawn)()
    return lambda mean, std, x: distribution.log_prob(x).mean(0)
