"""The default components: Gaussians with diagonal precisions, whose posterior the mixture itself holds."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pyro.distributions as dist
import torch
from torch import Tensor

from pyro_models.priors.components import Statistics, powers
from pyro_models.priors.family import Chooser, LogDensity
from pyro_models.priors.members import Members, Unions

if TYPE_CHECKING:
    from pyro_models.priors.mixture import MixturePrior


@dataclass(frozen=True)
class DiagonalNormals:
    """The `Family` of a mixture with no `components`: a view of its `statistics` and `component_prior`."""

    prior: "MixturePrior"

    def draw(self) -> Chooser:
        prior = self.prior
        means, precisions = (value.reshape_as(prior.sums) for value in prior.component_prior().sample())
        means, scales = means.to(prior.zero), precisions.rsqrt().to(prior.zero)
        return lambda z: dist.Normal(means[z], scales[z]).to_event(1)

    def guide(self) -> None:
        self.prior.components().sample()

    def fit(self, members: Members) -> None:
        self.prior.learn_base_measure()

    def log_density(self, count: int) -> LogDensity:
        natural = self.prior.components().natural_parameters()[:count].T
        return lambda mean, variance: powers(mean, variance) @ natural

    def log_evidences(self, members: Members, unions: Unions) -> Tensor:
        """Each union has the first component's prior. The constant -log(2 pi) / 2 a cell is left out."""
        pooling, measure = (
            torch.from_numpy(unions).to(self.prior.counts),
            self.prior.component_prior().take(slice(1)),
        )
        seen = Statistics(*(pooling @ sums[: members.count] for sums in vars(self.prior.statistics).values()))
        return measure.updated(seen).log_normaliser() - measure.log_normaliser()

    def separations(self, members: Members) -> Tensor:
        """The standard deviations between each two components, along the line that best parts them."""
        found = self.prior.components().take(slice(members.count))
        means, variances = found.loc.cpu().numpy(), (found.rate / found.shape).cpu().numpy()
        separations = np.zeros((len(means),) * 2)
        for k, (mean, variance) in enumerate(zip(means, variances, strict=True)):
            axes = (means - mean) / (variances + variance)  # Fisher's discriminant.
            spreads = np.sqrt(axes**2 @ variance) + np.sqrt((axes**2 * variances).sum(1))
            separations[k] = 2 * (axes * (means - mean)).sum(1) / (spreads + 1e-300)
        return torch.from_numpy(separations)
