"""A start near the optimum: probabilistic PCA's posterior, at the rank and smoothness with the best ELBO.

Given a noise variance s, probabilistic PCA (Tipping and Bishop 1999) explains the share 1 - s / v of a
principal component of variance v. That share gives the latent's posterior mean and variance and its length
scale. PCA would keep every component above the noise, those too that are curved functions of the others. So
each candidate prunes the components beyond a gap in the spectrum, and the model's own ELBO judges whether its
GP makes up for them. No latent is removed: a pruned one starts near its prior, and SVI may bring it back.

The ranks are compared on a sample, with a short fit to settle a close call. The start is taken if the best
rank is below Q and leaves under a quarter of the variance as noise. It needs four columns, `GaussianGuide`,
`GaussianLikelihood` with its usual `start_noise`, and a free length scale for each latent.
"""

import math
from copy import deepcopy
from dataclasses import replace
from typing import NamedTuple

import torch
from scipy.sparse.csgraph import connected_components
from sklearn.neighbors import kneighbors_graph
from torch import Tensor, nn

from pyro_models.guides import GaussianGuide
from pyro_models.guides.gaussian import LR_MULTIPLIER
from pyro_models.kernels.relevance import LONGEST, LengthscaleSteps, free_lengthscales, scaled_kernels
from pyro_models.likelihoods.gaussian import START_NOISE, GaussianLikelihood
from pyro_models.npdv.inference.schedule import CONVERGING_BETAS
from pyro_models.npdv.program import Program
from pyro_models.runtime.distributed import Ranks

GAPS, GROWTH = 3, 1.5
NOISE_UPDATES = 3
SMOOTHNESSES = (75.0, 40.0, 20.0)
"""Factors on all the length scales. The longer they are, the nearer the GP is to linear. A rougher start
would thread separate clusters on one curve, and close the gaps between them."""
ROWS, ROWS_PER_COLUMN = 512, 2
"""The ELBO is that of a sample of this many rows. Given all of many rows, it would spend a latent on any
small misfit of the inducing points or of the one noise variance."""
PRUNED_SHARES = (0.02, 0.1)
"""The least and the most of a pruned component that its latent explains at the start."""
LEAST_NOISE = 0.005
"""Below this, q(x) would be narrower than Adam's steps."""
FULL_RANK_NOISE = 0.05
MOST_NOISE = 0.25
"""As a share of the data's variance."""
NEIGHBOURS = 10
NOISE_CEILING = 2.0
"""A rank is refused if its noise is this many times what the rows' nearest neighbours allow. Many tight
clusters have the covariance of one Gaussian, and the ELBO would take them for noise."""
TRIAL_REACH, TRIAL_STEPS, TRIAL_RATE = 0.08, 40, 0.03
"""Training gains more from a lower rank, whose GP has more to learn, and seldom prunes a latent in use. So
a rank at a gap gets a short fit against the best, if it trails by under this many nats a row and latent."""
TRIAL_MARGIN = 0.25
"""It must then lead by this many nats a row, over its rank: the fewer latents, the more each is needed."""


class Candidate(NamedTuple):
    elbo: float
    rank: int
    smoothness: float
    noise: Tensor


def applies(program: Program) -> bool:
    """Whether q(x) and the noise are Gaussian and free, each latent has a length scale, and a rank fits."""
    likelihood, kernel = program.model.likelihood, program.model.kernel
    free = free_lengthscales(kernel)
    return (
        _is_identifiable(1, program.data.features.shape[1])
        and type(program.guide.latents) is GaussianGuide
        and isinstance(likelihood, GaussianLikelihood)
        and likelihood.start_noise == START_NOISE
        and all(parameter.requires_grad for parameter in likelihood.parameters())
        and len(free) == 1
        and free == scaled_kernels(kernel)
        and free[0].lengthscale.shape == (1, len(program.model.graph.scales))
    )


@torch.no_grad()
def take(program: Program, ranks: Ranks) -> bool:
    """Move the kernel, the likelihood and q(x) to the start, if the data suits it. Returns whether it does.

    It suits one connected cloud that a few latents explain well. The ELBO under one Gaussian would thread
    separate clusters on a curve, and take weak directions that only the clusters need for noise.
    """
    search = _Search(program)
    parts = nn.ModuleList([search.kernel, search.likelihood])
    untouched, latents = deepcopy(parts.state_dict()), len(search.variances)
    best = search.best() if search.linear_noise(latents) < MOST_NOISE and search.is_connected() else None
    declined = ranks.any(best is None or best.rank == latents or bool(best.noise > MOST_NOISE))[0]
    if declined or best is None:
        parts.load_state_dict(untouched)
        return False
    shares, guide = search.shares(best.rank, best.noise), program.guide.latents
    search.place(shares, best.smoothness, best.noise)
    assert isinstance(guide, GaussianGuide)
    guide.loc.mul_(shares.sqrt() / search.spreads)
    guide.raw_scale.copy_((1 - shares).log() / (2 * LR_MULTIPLIER))
    program.synchronise(ranks)
    return True


def _is_identifiable(rank: int, columns: int) -> bool:
    """Whether enough directions are left to tell the noise from the signal: Ledermann's bound.

    Below it, the warm-up's single Gaussian would take the data's shape for noise.
    """
    return rank < columns and (columns - rank) ** 2 > columns + rank


class _Search:
    """The principal components of a program that has not been trained, and a sample of its rows."""

    def __init__(self, program: Program) -> None:
        data, scores = program.data, program.moments().mean
        assert isinstance(program.model.likelihood, GaussianLikelihood)
        self.kernel, self.likelihood = program.model.kernel, program.model.likelihood
        self.columns = data.features.shape[1]
        self.spreads = scores.square().mean(0).sqrt().clamp(min=1e-6)
        self.variances = (data.features.T @ scores / (len(scores) * self.spreads)).square().sum(0)
        self.variances.clamp_(min=1e-9)
        self.total = torch.linalg.vector_norm(data.features, dim=1).square().mean()
        self.inducing = self.likelihood.inducing / self.spreads
        (self.scaled,) = free_lengthscales(self.kernel)
        self.lengthscales = self.scaled.lengthscale.clone()
        rows = torch.randperm(len(scores), device=scores.device)[: max(ROWS, ROWS_PER_COLUMN * self.columns)]
        self.sample = replace(data.take(rows), total=len(rows))
        self.scores = scores[rows] / self.spreads
        self.draw = torch.randn_like(self.scores)

    def is_connected(self) -> bool:
        """Whether the sample's graph of nearest neighbours is in one piece."""
        rows = self.sample.features[:ROWS].cpu().numpy()
        graph = kneighbors_graph(rows, min(NEIGHBOURS, len(rows) - 1))
        return bool(connected_components(graph, directed=False)[0] == 1)

    def best(self) -> Candidate:
        """Try the ranks at the spectrum's widest gaps, then higher ones while the ELBO rises, and Q."""
        columns, latents = self.columns, len(self.variances)
        ranks = [rank for rank in range(1, latents) if _is_identifiable(rank, columns)]
        falls = self.variances.clamp(min=LEAST_NOISE).log().diff().tolist()
        found = [self.best_at(rank) for rank in sorted(ranks, key=lambda rank: falls[rank - 1])[:GAPS]]
        while found and (higher := math.ceil(GROWTH * max(found).rank)) in ranks:
            if any(candidate.rank == higher for candidate in found):
                break
            found.append(self.best_at(higher))
        ceiling = NOISE_CEILING * self._neighbours_noise()
        found = [c._replace(elbo=-math.inf) if c.noise > ceiling else c for c in found]
        found.append(self.best_at(latents))
        best, reach = max(found), TRIAL_REACH * min(latents, columns)
        lower = [c for c in found[:GAPS] if c.rank < best.rank and c.elbo > best.elbo - reach]
        if not lower:
            return best
        lead = self.trained_elbo(rival := max(lower)) - self.trained_elbo(best)
        return rival if lead > TRIAL_MARGIN / rival.rank else best

    def best_at(self, rank: int) -> Candidate:
        """From the smoothest kernel to rougher ones, for as long as the ELBO rises."""
        best = Candidate(-math.inf, rank, SMOOTHNESSES[0], self.linear_noise(rank))
        for smoothness in SMOOTHNESSES:
            found = best
            for _ in range(NOISE_UPDATES):
                before, found = found.noise, self.judge(rank, smoothness, found.noise)
                if found.noise > 0.8 * before:
                    break
            if found.elbo <= best.elbo:
                break
            best = found
        return best

    def shares(self, rank: int, noise: Tensor) -> Tensor:
        """(Q,): the share of each component that its latent explains."""
        shares = (1 - noise / self.variances).clamp(PRUNED_SHARES[0], 1 - 1e-5)
        shares[rank:].clamp_(max=PRUNED_SHARES[1])
        return shares

    def place(self, shares: Tensor, smoothness: float, noise: Tensor) -> None:
        """A latent that explains the share s of its component has the loading sqrt(noise s / (1 - s))."""
        loadings = (noise * shares / (1 - shares)).minimum(self.variances * shares)
        stretch = smoothness * (self.variances / loadings).sqrt()
        self.scaled.lengthscale = (self.lengthscales * stretch).clamp(max=10 * LONGEST)
        self.likelihood.inducing.copy_(self.inducing * shares.sqrt())
        self.likelihood.set_noise(noise)
        self.likelihood.calibrate(self.kernel)

    def judge(self, rank: int, smoothness: float, noise: Tensor) -> Candidate:
        """The ELBO a row under N(0, I) for x, with q(U) and then the noise at their optima."""
        likelihood, sample = self.likelihood, self.sample
        assert sample.y is not None
        shares = self.shares(rank, noise)
        self.place(shares, smoothness, noise)
        fit, divergence = self._terms(self.scores * shares.sqrt(), 1 - shares, self.draw)
        cells = (~sample.y.isnan()).sum()
        # The mean squared error over the noise variance. Moving the second to the first has a closed form.
        excess = -2 * fit / cells - (2 * torch.pi * likelihood.noise).log()
        better = (noise * excess).clamp(min=LEAST_NOISE) / noise
        fit += cells * (excess - excess / better - better.log()) / 2
        elbo = ((fit - divergence) / sample.total).nan_to_num(-torch.inf)
        return Candidate(float(elbo), rank, smoothness, noise * better.clamp(max=1))

    def trained_elbo(self, candidate: Candidate) -> float:
        """The sample's ELBO after a short fit from this start. The fit is then undone."""
        shares = self.shares(candidate.rank, candidate.noise)
        self.place(shares, candidate.smoothness, candidate.noise)
        mean = (self.scores * shares.sqrt()).requires_grad_()
        raw_scale = ((1 - shares).log() / (2 * LR_MULTIPLIER)).expand_as(mean).clone().requires_grad_()
        parts = nn.ModuleList([self.kernel, self.likelihood])
        untrained, lengthscales = deepcopy(parts.state_dict()), LengthscaleSteps(self.kernel)
        optimiser = torch.optim.Adam([mean, raw_scale, *parts.parameters()], TRIAL_RATE, CONVERGING_BETAS)

        def elbo(draw: Tensor) -> Tensor:
            fit, divergence = self._terms(mean, (2 * LR_MULTIPLIER * raw_scale).exp(), draw)
            return (fit - divergence) / self.sample.total

        for _ in range(TRIAL_STEPS):
            with torch.enable_grad():
                (-elbo(torch.randn_like(mean))).backward()
            with lengthscales.relative():
                optimiser.step()
            optimiser.zero_grad()
        reached = float((elbo(self.draw) + elbo(-self.draw)) / 2)
        parts.load_state_dict(untrained)
        return reached

    def _terms(self, mean: Tensor, variance: Tensor, draw: Tensor) -> tuple[Tensor, Tensor]:
        """The sample's expected log likelihood at the optimal q(U), and the divergences of q(x) and q(U)."""
        likelihood, sample = self.likelihood, self.sample
        assert sample.y is not None
        phi, residual = likelihood.basis_at(self.kernel, mean + variance.sqrt() * draw, sample.covariates)
        likelihood.update_inducing(phi.detach(), residual.detach(), sample)
        divergence = (mean.square() + variance - variance.log() - 1).sum() / 2 + likelihood.kl()
        return likelihood.bound(phi, residual, sample.y).sum(), divergence

    def _neighbours_noise(self) -> Tensor:
        """The variance at which noise alone would keep nearest neighbours as far apart as they are."""
        rows = self.sample.features
        ours, of_noise = (
            torch.cdist(points[:ROWS], points).kthvalue(2).values.median()
            for points in (rows, torch.randn_like(rows))
        )
        return (ours / of_noise).square().clamp(min=LEAST_NOISE)

    def linear_noise(self, rank: int) -> Tensor:
        """The mean variance of the directions left out. If there are none, any noise below the least fits."""
        if rank < self.columns:
            noise = (self.total - self.variances[:rank].sum()) / (self.columns - rank)
        else:
            noise = (self.variances[: self.columns].min() / 2).clamp(max=FULL_RANK_NOISE)
        return torch.clamp(noise, min=LEAST_NOISE)
