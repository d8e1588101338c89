"""What each kind of part promises. Each clause is named for the property that it tests."""

import copy
import tempfile
from collections.abc import Callable

import numpy as np
import torch
from linear_operator import to_dense
from pyro import poutine

from pyro_models.contracts.trial import Trial, close, require, sampling_error
from pyro_models.guides.draws import RANDOM_DRAWS, closed_form_moments
from pyro_models.npdv import NPDV
from pyro_models.npdv.saving.part_specs import describe
from pyro_models.priors import MixturePrior
from pyro_models.runtime.parts import Part

DRAWS = 2000


def training_raises_the_elbo(trial: Trial) -> None:
    elbo = trial.model.history_["elbo"]
    require(np.mean(elbo[14:20]) > np.mean(elbo[:3]), f"it went from {elbo[0]:.0f} to {elbo[19]:.0f}")


def answers_survive_saving(trial: Trial) -> None:
    part = trial.part
    by_class = isinstance(part, Part) and describe(part)["settings"] is not None
    own = {trial.role: type(part) if by_class else part}
    if by_class and isinstance(part, MixturePrior) and part.given_components:
        own["components"] = part.given_components
    with tempfile.TemporaryDirectory() as folder:
        trial.model.save(folder)
        loaded = NPDV.load(folder, "cpu", **own)
    before, after = (
        (model.latent_mean_, model.latent_std_, *model.place(trial.new_rows), model.sample(5)[0])
        for model in (trial.model, loaded)
    )
    require(all(np.isfinite(answer).all() for answer in before), "new rows get answers that are not finite")
    require(all(map(np.allclose, before, after)), "keep all state in parameters and buffers")


def arguments_are_kept_as_attributes(trial: Trial) -> None:
    type(trial.part)(**trial.part.settings())


@torch.no_grad()
def density_matches_samples(trial: Trial) -> None:
    """The mass of a box by quadrature, against the share of draws in it."""
    with poutine.block():
        p = poutine.replay(trial.trained, trace=poutine.trace(trial.trained.guide).get_trace())()
    draws = p.sample((5 * DRAWS,))
    low, high = draws.quantile(0.05, 0), draws.quantile(0.95, 0)
    steps = torch.linspace(0.5 / 400, 1 - 0.5 / 400, 400, device=draws.device)
    mass = (
        p.log_prob(low + (high - low) * torch.cartesian_prod(steps, steps)).exp().mean() * (high - low).prod()
    )
    share = ((draws > low) & (draws < high)).all(1).float().mean()
    require(abs(mass - share) < 0.03, f"a box with {share:.2f} of the draws has mass {mass:.2f}")


@torch.no_grad()
def assignments_follow_the_declared_density(trial: Trial) -> None:
    """The mixture's logits, against the mean of the declared log p(z, x) over the guide's draws."""
    if not isinstance(prior := trial.trained, MixturePrior):
        return
    x, used, draws = trial.latents, prior.counts > 1, []
    for _ in range(DRAWS // 10):
        with poutine.block():
            p = poutine.replay(prior, trace=poutine.trace(prior.guide).get_trace())()
        draws.append(p.mixture_distribution.logits + p.component_distribution.log_prob(x[:, None]))
    declared, ours = torch.stack(draws).mean(0)[:, used], prior.logits(x, 0 * x)[:, used]
    gap = (declared.softmax(1) * (declared - ours).abs()).sum(1).mean()
    require(gap < 0.3, f"the log densities that they use differ from the declared ones by {gap:.2g} nats")


@torch.no_grad()
def moments_match_samples(trial: Trial) -> None:
    batch = trial.program.data.take(slice(4))
    draws, (mean, variance) = trial.trained(batch).rsample((DRAWS,)), trial.trained.moments(batch)
    for name, values, claimed in (("mean", draws, mean), ("variance", (draws - mean).square(), variance)):
        require(((values.mean(0) - claimed).abs() <= sampling_error(values)).all(), f"the {name} differs")


def posterior_ignores_the_rest_of_the_batch(trial: Trial) -> None:
    data = trial.program.data
    rows = data.rows.flip(0)[::7]
    pairs = zip(trial.trained.moments(data.take(rows)), trial.trained.moments(data), strict=True)
    if closed_form_moments(trial.trained(data)) is None:  # Then they agree only up to sampling error.
        (some, every), (_, variance) = pairs
        error = 8 * (variance[rows] / RANDOM_DRAWS).sqrt() + 1e-4
        require(((some - every[rows]).abs() <= error).all(), "select the rows by batch.rows")
    else:
        require(all(close(some, every[rows]) for some, every in pairs), "select the rows by batch.rows")


def gradients_reach_the_guide(trial: Trial) -> None:
    q = trial.trained(trial.program.data)
    draw = q.rsample()
    require(draw.requires_grad, "its draws depend on no parameter")
    named = {name: p for name, p in trial.trained.named_parameters() if p.requires_grad}
    slopes = torch.autograd.grad(draw.square().sum(), list(named.values()), allow_unused=True)
    idle = [name for name, slope in zip(named, slopes, strict=True) if slope is None]
    require(not idle, f"its draws do not depend on {', '.join(idle)}")


@torch.no_grad()
def blocks_and_diagonal_match_the_matrix(trial: Trial) -> None:
    kernel, x = trial.trained, trial.latents[:20]
    whole = to_dense(kernel(x))
    require(close(whole, whole.T), "it is not symmetric")
    require(close(to_dense(kernel(x[:5], x[5:])), whole[:5, 5:]), "k(a, b) depends on the other points")
    require(close(kernel(x, diag=True), whole.diagonal()), "diag=True is not the diagonal")


@torch.no_grad()
def bound_matches_the_observations(trial: Trial) -> None:
    """It must be below the Monte Carlo expectation, and within a twentieth of a nat for each cell."""
    likelihood, y = trial.trained, trial.program.data.y
    assert y is not None
    rows = (~y.isnan().any(1)).nonzero()[:8, 0]
    require(len(rows), "the data needs some rows with no missing cell")
    basis = likelihood.basis(trial.program.model.kernel, trial.latents[rows])
    mean, variance = likelihood.function(*basis)
    f = mean + variance.sqrt() * torch.randn(DRAWS, *mean.shape, device=mean.device)
    divergence = f.new_zeros(())
    if likelihood.sizes:
        log_size = likelihood.sizes.posterior(y[rows])
        f = f + log_size.sample((DRAWS,))[..., None]
        divergence = torch.distributions.kl_divergence(log_size, likelihood.sizes.prior())
    draws = likelihood.observations(f).log_prob(y[rows]).sum(-1) - divergence
    slack, error = draws.mean(0) - likelihood.bound(*basis, y[rows]), sampling_error(draws)
    require((slack >= -error).all(), f"it is too high by {-slack.min():.3g}")
    require((slack <= error + 0.05 * y.shape[1]).all(), f"it is too low by {slack.max():.3g}")


def missing_cells_are_left_out(trial: Trial) -> None:
    likelihood, y, x = trial.trained, trial.program.data.y, trial.latents.clone().requires_grad_()
    assert y is not None
    if likelihood.sizes:  # A size factor ties a row's cells together, so they add up only without it.
        likelihood = copy.deepcopy(likelihood)
        likelihood.sizes = None
    basis, hidden = likelihood.basis(trial.program.model.kernel, x), torch.rand_like(y) < 0.5
    first, second = (likelihood.bound(*basis, y.masked_fill(mask, torch.nan)) for mask in (hidden, ~hidden))
    halves = first + second
    require(
        close(halves, likelihood.bound(*basis, y)), "the bounds of a row's halves do not sum to the row's"
    )
    require(torch.autograd.grad(halves.sum(), x)[0].isfinite().all(), "they make the gradient NaN")


@torch.no_grad()
def layout_lowers_the_loss(trial: Trial) -> None:
    graph, rows = trial.program.model.graph, trial.program.data.rows
    shuffled = copy.deepcopy(trial.trained)
    shuffled.embedding.copy_(shuffled.embedding[torch.randperm(len(rows), device=rows.device)])
    laid_out, by_chance = (
        part.point_loss(trial.latents, rows, graph).mean() + part.shared_loss()
        for part in (trial.trained, shuffled)
    )
    require(laid_out < by_chance - 0.05 * abs(by_chance), "a shuffled map does about as well")


def point_loss_is_per_row_and_reaches_the_latents(trial: Trial) -> None:
    graph, rows, x = (
        trial.program.model.graph,
        trial.program.data.rows,
        trial.latents.clone().requires_grad_(),
    )
    every, some = trial.trained.point_loss(x, rows, graph), rows.flip(0)[::7]
    require(close(trial.trained.point_loss(x[some], some, graph), every[some]), "it depends on the batch")
    slope = torch.autograd.grad(every.sum(), x, allow_unused=True)[0] if every.requires_grad else None
    require(slope is not None and slope.isfinite().all() and slope.any(), "it has no usable gradient in x")


Clause = Callable[[Trial], None]
_ALL: list[Clause] = [training_raises_the_elbo, answers_survive_saving]
_PARTS = [arguments_are_kept_as_attributes, *_ALL]
CLAUSES: dict[str, list[Clause]] = {
    "kernel": [*_ALL, blocks_and_diagonal_match_the_matrix],
    "prior": [*_PARTS, density_matches_samples, assignments_follow_the_declared_density],
    "guide": [
        *_PARTS,
        moments_match_samples,
        posterior_ignores_the_rest_of_the_batch,
        gradients_reach_the_guide,
    ],
    "likelihood": [*_PARTS, bound_matches_the_observations, missing_cells_are_left_out],
    "visualization": [*_PARTS, layout_lowers_the_loss, point_loss_is_per_row_and_reaches_the_latents],
    "graph": _PARTS,
    "clustering": _PARTS,
}
