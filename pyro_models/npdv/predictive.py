"""What the model and guide do under `pyro.infer.Predictive`: they simulate the data instead of scoring it.

`Predictive` runs them under `poutine.mask(mask=False)`, which is Pyro's sign that no density is wanted.
The site "y" is then a draw, and the factors are left out. Three things that a fit holds outside its sites
need care, or the data would leak into a draw from the prior:

- The GP's function is drawn from q(U) if any site was given, by a guide or as posterior samples, and from
  the GP's prior if none was. So are the rows' size factors, from their q or their prior.
- A site that was not given is drawn under the prior's own base measure, not the learnt one.
- The partition is of all the components, not of those that the fit has used.

The GP's prior is exact on up to 512 rows. What has no prior keeps its fitted value: the kernel's parameters,
the noise, and the columns' means and scales. With groups, so do their concentration and the clusters of
components.
"""

import copy
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import replace
from functools import wraps
from typing import Any, TypeVar, cast

import pyro.distributions as dist
import torch
from pyro import poutine
from pyro.poutine.messenger import Messenger
from torch import Tensor

from pyro_models.clustering import PartitionPosterior
from pyro_models.clustering.distributions import Draws
from pyro_models.priors import MixturePrior
from pyro_models.runtime.parts import Batch

Method = TypeVar("Method", bound=Callable[..., Any])
_simulating = ContextVar("simulating", default=False)


def simulates(method: Method) -> Method:
    """For a method of the model that takes a batch. Outside `Predictive` it changes nothing."""

    @wraps(method)
    def run(model: Any, batch: Batch | None = None) -> Any:
        if poutine.get_mask() is not False or _simulating.get():
            return method(model, batch)
        unfitted, token = _without_estimates(model), _simulating.set(True)
        try:
            with _Simulation(unfitted, batch or model.data):
                return method(unfitted, replace(batch or model.data, y=None))
        finally:
            _simulating.reset(token)

    return cast(Method, run)


def guides_simulation(method: Method) -> Method:
    """For the guide's `forward`, whose partition must have the size of the simulated model's."""

    @wraps(method)
    def run(guide: Any, batch: Batch | None = None) -> Any:
        if poutine.get_mask() is not False:
            return method(guide, batch)
        with _AllComponents(len(guide.clustering.cluster_of)):
            return method(guide, batch)

    return cast(Method, run)


class _Simulation(Messenger):
    """Hides the factors, notes whether a site is given, and draws one function for all rows at "f"."""

    def __init__(self, model: Any, batch: Batch) -> None:
        super().__init__()
        self.model, self.batch, self.given = model, batch, False
        self.latent: dict[str, Any] = {}
        self.values: dict[str, Tensor] = {}

    def _pyro_sample(self, site: Any) -> None:
        if isinstance(site["fn"], dist.Unit):
            site["stop"] = True
        elif not site["is_observed"]:
            self.latent[site["name"]] = site["infer"]
        if site["name"] == "f":
            likelihood = self.model.likelihood
            draw = likelihood.posterior_function if self.given else likelihood.prior_function
            mean, variance = draw(self.model.kernel, self.values["x"], self.batch.covariates)
            site["fn"] = dist.Normal(mean, variance.clamp(min=1e-12).sqrt()).to_event(1)
        if site["name"] == "log_size" and self.given and self.batch.y is not None:
            site["fn"] = self.model.likelihood.sizes.posterior(self.batch.y)

    def _pyro_post_sample(self, site: Any) -> None:
        if (name := site["name"]) not in self.latent:
            return
        # `condition` marks a site as observed, and `replay` gives it the guide's `infer`.
        self.given |= site["is_observed"] or site["infer"] is not self.latent[name]
        self.values[name] = value = site["value"]
        # A prior keeps a hyperparameter's posterior mean under the site's name, and the partition reads it.
        estimate = dict(self.model.prior.named_buffers(recurse=False)).get(name)
        if estimate is not None and estimate.numel() == value.numel():
            setattr(self.model.prior, name, value.reshape_as(estimate))


class _AllComponents(Messenger):
    """A component that no fitted point has joined touches no other, so it is a cluster of its own."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size

    def _pyro_sample(self, site: Any) -> None:
        if site["name"] == "partition":
            draws = site["fn"].draws
            unused = torch.arange(1, 1 + self.size - draws.shape[1], device=draws.device)
            site["fn"] = Draws(torch.cat([draws, draws.amax(1, keepdim=True) + unused], 1))


def _without_estimates(model: Any) -> Any:
    """A copy of the model that shares its data and all its parts but the prior, which is small."""
    shared = [model.data, *(part for part in model.children() if part is not model.prior)]
    clustering = copy.copy(model.clustering)
    if isinstance(clustering, PartitionPosterior) and clustering.used:
        clustering.used = len(clustering.cluster_of)
    unfitted = copy.deepcopy(model, {id(part): part for part in shared} | {id(model.clustering): clustering})
    if isinstance(unfitted.prior, MixturePrior):
        unfitted.prior.learnt_measure = None
        if components := unfitted.prior.given_components:
            # Parameters have no prior, and the components' density may read them, so they stay as fitted.
            parameters = dict(components.named_parameters())
            components.make_base_measure()
            components.load_state_dict(parameters, strict=False)
    return unfitted
