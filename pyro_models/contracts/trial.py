"""A small fit with the part in question, which all clauses examine."""

import math
import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from gpytorch.kernels import RBFKernel
from numpy.typing import NDArray
from torch import Tensor

from pyro_models.kernels import ARD
from pyro_models.likelihoods import GaussianLikelihood
from pyro_models.npdv import NPDV, Schedule
from pyro_models.npdv.program import Program
from pyro_models.priors import GroupedPrior
from pyro_models.visualization import NoVisualization

SCHEDULE = Schedule(warm_up=20, rounds=1, round_steps=2, round_map_steps=2)
STANDARD_ERRORS = 6


@dataclass(eq=False)
class Trial:
    role: str
    part: Any
    rows: NDArray[Any]

    @cached_property
    def model(self) -> NPDV:
        """The other parts are chosen for speed. Two latents let a prior be integrated on a grid."""
        options: dict[str, Any] = {"likelihood": GaussianLikelihood(12), "visualization": NoVisualization()}
        options["kernel"] = ARD(RBFKernel)
        model = NPDV(max_clusters=8, schedule=SCHEDULE, device="cpu", **(options | {self.role: self.part}))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*reached the cap")
            model.set_params(latent_dim=2 if self.role == "prior" else None)
            groups = np.arange(5, len(self.rows)) % 6 if isinstance(self.part, GroupedPrior) else None
            return model.fit(self.rows[5:], groups=groups)

    @property
    def new_rows(self) -> NDArray[Any]:
        return self.rows[:5]

    @property
    def program(self) -> Program:
        return self.model.fitted_.program

    @property
    def trained(self) -> Any:
        return self.program.parts()[self.role]

    @property
    def latents(self) -> Tensor:
        return self.program.moments()[0]


def generated_rows() -> NDArray[np.float64]:
    """Three groups of 22 rows in 5 columns."""
    rng = np.random.default_rng(0)
    return 2 * rng.normal(size=(3, 5))[np.arange(66) % 3] + 0.5 * rng.normal(size=(66, 5))


def require(condition: Any, complaint: str) -> None:
    """`assert`, which `python -O` would remove."""
    if not condition:
        raise AssertionError(complaint)


def close(first: Tensor, second: Tensor) -> bool:
    return first.shape == second.shape and torch.allclose(first, second.to(first), rtol=1e-3, atol=1e-4)


def sampling_error(draws: Tensor) -> Tensor:
    """How far the mean over the first dimension may be from the truth."""
    return STANDARD_ERRORS * draws.std(0) / math.sqrt(len(draws)) + 1e-4 * (1 + draws.mean(0).abs())
