"""An MCMC reference for a small fit, and how far the fit's guide is from it."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from pyro import poutine
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from pyro_models.errors import InputError
from pyro_models.npdv.inference.fit import seed_from
from pyro_models.npdv.mcmc.chain import Chain
from pyro_models.npdv.mcmc.judging import judge_assignments, judge_latents
from pyro_models.npdv.mcmc.target import Target, values_of
from pyro_models.npdv.program import Program
from pyro_models.runtime.options import check_whole
from pyro_models.runtime.seeding import seeded
from pyro_models.runtime.training.progress import progress_bar
from pyro_models.runtime.training.terms import validation

MAX_ROWS, MAX_NUMBERS = 500, 2**26
MAX_R_HAT = 1.1


@dataclass(frozen=True)
class Reference:
    """What `sample_reference` returns: S draws from each of C chains, and the guide judged against them.

    The latents can rotate, reflect or shift with little change in density. So they are judged by the
    distances, in the kernel's metric, between up to 1,000 random pairs of rows. The components can swap
    numbers, so they are judged by each pair's probability of sharing one.

    Attributes:
        latents: The draws of X, (C, S, N, Q).
        assignments: The draws of each row's component, (C, S, N). None if the prior is no mixture, or if
            the clustering does not pull on the latents.
        left_out: The factors, such as "map", that pulled on the guide but are not in MCMC's target.
        r_hat: The 95th percentile of the distances' split R-hat. It is near 1 if the chains agree.
        effective_draws: The 5th percentile of their effective sample size.
        divergences: The number of NUTS transitions that diverged after the warm-up.
        std_ratio: The median, over the distances, of the guide's standard deviation over the reference's.
            Below 1, the guide is too sure.
        mean_error: The median gap between their means, in the reference's standard deviations.
        co_clustering_error: The mean gap, over all pairs of rows, between their probabilities of sharing
            a component. NaN without `assignments`.
        co_clustering_noise: The same gap between the two halves of the draws, taken chain after chain. An
            error that is not well above this says nothing against the guide.
    """

    latents: NDArray[np.float64]
    assignments: NDArray[np.int64] | None
    left_out: tuple[str, ...]
    r_hat: float
    effective_draws: float
    divergences: int
    std_ratio: float
    mean_error: float
    co_clustering_error: float
    co_clustering_noise: float


def sample_reference(
    model: Any,
    n_draws: int = 300,
    *,
    warm_up: int = 200,
    n_chains: int = 2,
    max_tree_depth: int = 7,
    random_state: int | np.random.RandomState | None = 0,
    verbose: bool = False,
) -> Reference:
    """Sample a small fit's posterior by MCMC, and judge its guide against the draws.

    NUTS (Hoffman and Gelman 2014) draws X, and Gibbs steps draw the assignments and the prior's variables.
    The kernel, noise, inducing points and base measure stay as fitted, and the likelihood is the collapsed
    bound that the guide was trained on. The map's and the graph's factors are left out. Under `MeanField`
    and `NeighbourAgreement`, or a prior that is no mixture, the target is the joint posterior.
    `PartitionPosterior` fits the mixture after the latents, so only X is drawn, under the prior that the
    guide was trained on: one component, fitted to N(0, I).

    Args:
        model: A fitted `NPDV` with the Gaussian likelihood, and at most 500 distinct rows. Of a pooled
            fit, the most central one is sampled and judged.
        n_draws: The draws that each chain keeps, S.
        warm_up: The steps before them, in which NUTS adapts.
        n_chains: C. Each starts at a draw from the guide, so they explore the mode that the fit found.
        max_tree_depth: A step of NUTS takes fewer than 2 to this power gradients.
        random_state: The seed. None draws a new one.
        verbose: Whether to show a progress bar.

    Returns:
        The draws, their diagnostics and the comparison. A warning says if the chains disagree or diverge.
    """
    check_is_fitted(model)
    for name, value, least in (("n_draws", n_draws, 8), ("warm_up", warm_up, 0), ("n_chains", n_chains, 1)):
        check_whole(name, value, least)
    check_whole("max_tree_depth", max_tree_depth, 1, 12)
    program, point_of, seed = model.fitted_.program, model.fitted_.point_of, seed_from(random_state)
    if model.fitted_.side.groups or model.fitted_.side.known_labels:
        raise InputError("MCMC cannot sample a fit with groups or known_labels, or one that was extended")
    if model.fitted_.side.covariates:
        raise InputError("MCMC cannot sample a fit with covariates; fit without them")
    if program.data.total > MAX_ROWS:
        raise InputError(
            f"MCMC takes at most {MAX_ROWS} distinct rows, not {program.data.total:,}; fit a sample"
        )
    if n_chains * n_draws * model.latent_mean_.size > MAX_NUMBERS:
        raise InputError(f"the draws would exceed {MAX_NUMBERS:,} numbers; lower n_draws or n_chains")

    device, steps = program.data.rows.device, n_chains * (warm_up + n_draws)
    with poutine.block(), validation(False), torch.enable_grad(), seeded(seed, device):
        target, xs, zs, divergences = Target(program), [], [], 0
        with progress_bar("MCMC", steps, show=verbose) as advance:
            for number in range(n_chains):
                chain = Chain(target, *_start(program, target), warm_up, max_tree_depth)
                for step in range(warm_up + n_draws):
                    chain.step()
                    advance(f"chain {number + 1}")
                    if step >= warm_up:
                        xs.append(chain.x)
                        zs += [] if chain.z is None else [chain.z]
                divergences += chain.divergences()
        x = torch.stack(xs).unflatten(0, (n_chains, n_draws))
        z = torch.stack(zs).unflatten(0, (n_chains, n_draws)) if zs else None
        found = Reference(
            x.cpu().numpy()[:, :, point_of],
            None if z is None else z.cpu().numpy()[:, :, point_of],
            left_out=target.left_out,
            divergences=divergences,
            **judge_latents(program, x),
            **judge_assignments(program, z),
        )
    if not found.r_hat <= MAX_R_HAT:
        message = f"the chains have not mixed (R-hat {found.r_hat:.2f}); take more draws, or deeper trees"
        warnings.warn(message, stacklevel=2)
    if divergences:
        message = (
            f"{divergences} of NUTS's transitions diverged, which can bias the draws; warm up for longer"
        )
        warnings.warn(message, stacklevel=2)
    return found


@torch.no_grad()
def _start(program: Program, target: Target) -> tuple[Tensor, dict[str, Tensor]]:
    values = values_of(poutine.trace(program.guide).get_trace())
    return values["x"].double(), {name: values[name].double() for name in target.sites}
