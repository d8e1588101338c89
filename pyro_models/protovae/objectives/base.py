"""An objective is the ELBO plus a penalty. This file holds what all objectives share."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import NamedTuple

from torch import nn

from pyro_models.data.images.image_set import Shape
from pyro_models.errors import InputError
from pyro_models.protovae.model import VAEPass
from pyro_models.protovae.networks.architecture import Architecture
from pyro_models.runtime.options import check_not_negative


class Sizes(NamedTuple):
    """What a penalty needs to know to build its networks."""

    image: Shape
    latent_dim: int
    architecture: Architecture


@dataclass(frozen=True)
class Objective:
    """The base class of objectives: the ELBO, and whatever `factors` adds to it.

    A subclass is a frozen dataclass with its hyperparameters as fields. It writes `factors`; the other
    methods serve the built-in objectives and are private.
    """

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if field.type is bool and value not in (True, False):
                raise InputError(f"{field.name} must be True or False, not {value!r}")
            if field.type in (int, float) or isinstance(value, int | float):
                check_not_negative(field.name, value)

    @property
    def scheduled(self) -> bool:
        """Whether the terms read `vae.progress`, which a CUDA graph cannot replay."""
        return False

    def factors(self, vae: VAEPass) -> None:
        """Add the objective's terms to the Pyro model, each by `pyro.factor(name, -weight * loss)`.

        Each loss is a scalar, the mean over the batch. It is recorded in `history_` under its name.

        Args:
            vae: The batch's forward pass, with its posterior, latents and reconstruction.
        """

    def penalty(self, sizes: Sizes) -> nn.Module:
        """The module that adds the terms. Objectives with networks of their own override this."""
        return _Stateless(self)

    def decoder(self, build: Callable[[int], nn.Module], latent_dim: int) -> nn.Module:
        """The decoder, given a way to build one for a number of inputs."""
        return build(latent_dim)


class _Stateless(nn.Module):
    def __init__(self, objective: Objective) -> None:
        super().__init__()
        self.objective = objective

    def forward(self, vae: VAEPass) -> None:
        self.objective.factors(vae)
