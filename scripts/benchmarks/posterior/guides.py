"""Each guide, judged against MCMC on its own fit of a small generated table."""

import sys
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from gpytorch.kernels import RBFKernel
from numpy.typing import NDArray

from benchmarks.markdown import number, table
from pyro_models import NPDV
from pyro_models.cli.npdv.parts import build_part
from pyro_models.clustering import MeanField
from pyro_models.kernels import ARD
from pyro_models.npdv import Schedule, sample_reference
from pyro_models.visualization import NoVisualization

GUIDES = ("gaussian", "full", "flow", "auto-multivariate")
SCHEDULE = Schedule(warm_up=200, rounds=10, round_steps=20)
SAMPLER: dict[str, Any] = {"n_draws": 400, "warm_up": 100, "max_tree_depth": 4}
COLUMNS = {
    "std_ratio": ".2f",
    "mean_error": ".2f",
    "co_clustering_error": ".3f",
    "co_clustering_noise": ".3f",
    "r_hat": ".2f",
    "effective_draws": ".0f",
    "divergences": ".0f",
}


def warped_blobs(seed: int) -> NDArray[np.float64]:
    """45 rows of 12 columns: three touching blobs in a plane, through a random tanh layer, with noise.

    Both latents matter. Where one is weak, a blob can fold over, and chains stay in different modes.
    """
    rng, angles = np.random.default_rng(seed), 2 * np.pi / 3 * np.arange(45)
    latents = rng.normal(0, 0.4, (45, 2)) + np.stack([np.cos(angles), np.sin(angles)], 1)
    signal: NDArray[np.float64] = np.tanh(latents @ rng.normal(0, 0.5, (2, 12)))
    return signal + rng.normal(0, 0.15, (45, 12))


def against_mcmc(seeds: Sequence[int]) -> str:
    """Each cell is the mean over the seeds, which draw the table too."""
    rows = []
    for name in GUIDES:
        means = np.mean([_figures(name, seed) for seed in seeds], 0)
        rows.append([name, *map(number, means, COLUMNS.values())])
        print(*rows[-1], file=sys.stderr, flush=True)
    return table("Guides against MCMC", ["Guide", *COLUMNS], rows)


def _figures(guide: str, seed: int) -> list[float]:
    """With no map, and with `MeanField`, MCMC's target is the posterior that the guide was trained on."""
    model = NPDV(
        latent_dim=2,
        max_clusters=4,
        kernel=ARD(RBFKernel),
        guide=build_part("guide", guide),
        visualization=NoVisualization(),
        clustering=MeanField(),
        schedule=SCHEDULE,
        device="cpu",
        random_state=seed,
    )
    with warnings.catch_warnings(action="ignore"):  # The table shows the diagnostics.
        found = sample_reference(model.fit(warped_blobs(seed)), random_state=seed, **SAMPLER)
    return [getattr(found, name) for name in COLUMNS]
