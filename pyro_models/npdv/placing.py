"""The posterior of rows that the fit has not seen, with everything else held fixed.

A row's result must not depend on its batch. So the arithmetic is in float64, Adam scales each coordinate by
its own history alone, and all rows share the same random numbers.
"""

import copy
import math
from dataclasses import dataclass

import pyro
import torch
from pyro import poutine
from torch import Tensor
from torch.distributions import Distribution

from pyro_models.npdv.fitted import Fitted
from pyro_models.priors import MixturePrior
from pyro_models.runtime.parts import Batch
from pyro_models.runtime.seeding import seeded
from pyro_models.visualization import search
from pyro_models.visualization.affinities import log_affinities

STEPS = 40
LEARNING_RATE = 0.1
DRAWS = 32
SMALLEST_VARIANCE = 1e-4


@dataclass(frozen=True)
class Neighbourhood:
    """Each row's candidates among the fitted points, and its affinity for each, both (B, k)."""

    neighbours: Tensor
    affinities: Tensor


class Placer:
    def __init__(self, fitted: Fitted) -> None:
        self.fitted, self.model = fitted, fitted.program.model
        self.device = fitted.program.data.rows.device
        self.kernel = copy.deepcopy(self.model.kernel).double().requires_grad_(False)
        self.likelihood = copy.deepcopy(self.model.likelihood).double().requires_grad_(False).eval()
        with seeded(0, self.device), poutine.block(), torch.no_grad(), pyro.validation_enabled(False):
            drawn = poutine.trace(self.model.prior.guide).get_trace()
            self.prior: Distribution = poutine.replay(self.model.prior, trace=drawn)()
            half = torch.randn(STEPS + DRAWS, len(self.model.graph.scales), device=self.device).double()
        self.noise = torch.stack([half, -half], 1)

    def infer(self, batch: Batch, points: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and variance of q(x), each (B, Q). Rows whose entry in `points` is not -1 keep theirs."""
        mean, variance = (moment[points].double() for moment in self.fitted.moments)
        if (new := points < 0).any():
            mean[new], variance[new] = self._optimise(batch.take(new))
        return mean, variance

    def bound(self, batch: Batch, mean: Tensor, variance: Tensor) -> Tensor:
        """Each row's ELBO: a lower bound on log p(y | the fitted data), (B,)."""
        std = variance.clamp(min=SMALLEST_VARIANCE).sqrt()
        pairs = self.noise[STEPS : STEPS + DRAWS // 2]
        return torch.stack([self._elbo(batch, mean, std, pair) for pair in pairs]).mean(0)

    def draws(self, mean: Tensor, variance: Tensor, count: int = DRAWS) -> list[Tensor]:
        return [mean + variance.sqrt() * noise for noise in self.noise[STEPS:].flatten(0, 1)[:count]]

    def predictive(self, mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and variance of y, each (B, D'), over q(x), q(f) and the observation noise."""
        first = second = mean.new_zeros(())
        for x, noise in zip(
            self.draws(mean, variance), self.noise[: DRAWS // 2, :, 0].flatten(), strict=True
        ):
            f_mean, f_variance = self.likelihood.function(*self.likelihood.basis(self.kernel, x))
            cells = self.likelihood.observations(f_mean + f_variance.sqrt() * noise)
            first, second = first + cells.mean / DRAWS, second + (cells.variance + cells.mean**2) / DRAWS
        return first, second - first.square()

    def neighbourhood(self, batch: Batch, mean: Tensor) -> Neighbourhood:
        graph = self.model.graph
        rows = graph.place_rows(*self.likelihood.denoised(self.kernel, mean, batch))
        queries = torch.cat([graph.place_latents(mean), rows], 1)
        points = torch.cat([graph.anchors, graph.place_rows(*self.fitted.denoised)], 1)
        distances, neighbours = search.nearest(queries, points.double(), graph.neighbours.shape[1])
        return Neighbourhood(neighbours, log_affinities(distances, graph.usable_perplexity).exp())

    def position(self, mean: Tensor, near: Neighbourhood) -> Tensor:
        return self.model.visualization.place(mean, near.neighbours, near.affinities, self.model.graph)

    def logits(self, mean: Tensor, variance: Tensor, near: Neighbourhood) -> Tensor:
        if not isinstance(self.model.prior, MixturePrior):
            return self.model.clustering.logits[:1].expand(len(mean), -1)
        mixture_logits = self.model.prior.logits(mean, variance)
        return self.model.clustering.new_logits(mixture_logits, near.neighbours, near.affinities)

    def _optimise(self, batch: Batch) -> tuple[Tensor, Tensor]:
        assert batch.y is not None
        nearest = self._most_alike(batch)
        mean, variance = (moment[nearest].double().mean(1) for moment in self.fitted.moments)
        log_std = variance.clamp(min=SMALLEST_VARIANCE).log() / 2
        optimiser = torch.optim.Adam([mean.requires_grad_(), log_std.requires_grad_()], betas=(0.8, 0.95))
        with torch.enable_grad():
            for step in range(STEPS):
                optimiser.param_groups[0]["lr"] = LEARNING_RATE * math.cos(step / STEPS * math.pi / 2)
                elbo = self._elbo(batch, mean, log_std.exp(), self.noise[step]).sum()
                mean.grad, log_std.grad = torch.autograd.grad(-elbo, [mean, log_std])
                optimiser.step()
        return mean.detach(), (2 * log_std.detach()).exp()

    def _most_alike(self, batch: Batch) -> Tensor:
        """The three points nearest to each row in the cells that it has."""
        points = self.fitted.denoised[0].double()
        if batch.y is None or batch.y.shape != batch.features.shape or not batch.y.isnan().any():
            return search.nearest(batch.features, points, 3)[1]
        seen = (~batch.y.isnan()).double()
        scores = seen @ points.square().T - 2 * batch.features @ points.T
        return scores.topk(3, largest=False).indices

    def _elbo(self, batch: Batch, mean: Tensor, std: Tensor, noises: Tensor) -> Tensor:
        assert batch.y is not None
        x = (mean + std * noises[:, None]).flatten(0, 1)
        fit = self.likelihood.bound(*self.likelihood.basis(self.kernel, x), batch.y.repeat(len(noises), 1))
        entropy = (std.log() + math.log(2 * math.pi * math.e) / 2).sum(1)
        return (fit + self.prior.log_prob(x)).view(len(noises), -1).mean(0) + entropy
