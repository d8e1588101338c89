"""The Pyro guide: an amortised posterior for each image, and normals for the prior's own sites."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from contextlib import ExitStack
from typing import Any

import pyro
import pyro.distributions as dist
import torch
from pyro import poutine
from pyro.poutine.util import prune_subsample_sites
from torch import Tensor, nn
from torch.distributions import Distribution, biject_to

from pyro_models.errors import InputError
from pyro_models.protovae.model import Batch


class AmortisedGuide(nn.Module, ABC):
    """The base class of ProtoVAE's guides. A subclass writes `posterior`."""

    @abstractmethod
    def posterior(self, images: Tensor) -> Distribution:
        """q(z|x) for a batch of images.

        Args:
            images: Pixels in [0, 1] at the model's size, (B, C, H, W).

        Returns:
            A reparameterised Pyro distribution with a mean and a variance, of batch shape (B,) and event
            shape (d,).
        """

    def forward(self, batch: Batch) -> None:
        with batch.plate():
            pyro.sample("z", self.posterior(batch.images))  # type: ignore[arg-type]


class DiagonalGuide(AmortisedGuide):
    """q(z|x) = Normal(encoder(x)), independent across latents."""

    def __init__(self, encoder: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder

    def posterior(self, images: Tensor) -> Distribution:
        return _normals(*self.encoder(images))

    def forward(self, batch: Batch) -> None:
        with batch.plate():
            pyro.sample("z", _normals(*batch.run(self.encoder, batch.images)))  # type: ignore[arg-type]


def _normals(loc: Tensor, scale: Tensor) -> Distribution:
    return dist.Normal(loc, scale).to_event(1)  # type: ignore[no-any-return]


class PriorSitesGuide(nn.Module):
    """Mean-field normals, in unconstrained space, over what `prior()` samples, `covered` sites apart.

    Pyro's `AutoNormal` does the same, but keeps its state in the global parameter store.
    """

    def __init__(self, prior: nn.Module, covered: Collection[str]) -> None:
        super().__init__()
        self.locs, self.log_scales = nn.ParameterList(), nn.ParameterList()
        self.sites = []
        for name, site in prune_subsample_sites(poutine.trace(prior).get_trace()).iter_stochastic_nodes():
            if name in covered:
                continue
            support = site["fn"].support  # type: ignore[attr-defined]
            if support.is_discrete:
                raise InputError(f"the prior samples the discrete site {name!r}; sum it out of the prior")
            start = biject_to(support).inv(_starting_value(site)).detach()
            self.locs.append(start.clone())
            self.log_scales.append(torch.full_like(start, -2.0))
            self.sites.append((name, support, len(site["fn"].batch_shape), site["cond_indep_stack"]))  # type: ignore[attr-defined]

    def forward(self) -> None:
        plates: dict[str, pyro.plate] = {}
        for site, loc, log_scale in zip(self.sites, self.locs, self.log_scales, strict=True):
            name, support, batch_dims, frames = site
            with ExitStack() as stack:
                for frame in frames:
                    if frame.name not in plates:
                        plates[frame.name] = pyro.plate(
                            frame.name, frame.size, dim=frame.dim, device=loc.device
                        )
                    stack.enter_context(plates[frame.name])
                normal = dist.Normal(loc, log_scale.exp()).to_event(loc.ndim - batch_dims)
                pyro.sample(name, dist.TransformedDistribution(normal, [biject_to(support).with_cache()]))


def _starting_value(site: Any) -> Tensor:
    """A draw from the prior, to break a mixture's symmetry; the mean for sticks, so that all have weight."""
    is_stick = isinstance(getattr(site["fn"], "base_dist", None), dist.Beta)
    value: Tensor = site["fn"].mean if is_stick else site["value"]
    return value


class VAEGuide(nn.Module):
    """The whole guide: the prior's sites, if it has any, and then the images' latents."""

    def __init__(self, prior_sites: PriorSitesGuide, local: AmortisedGuide) -> None:
        super().__init__()
        self.prior_sites, self.local = prior_sites, local

    def forward(self, batch: Batch) -> None:
        self.prior_sites()
        self.local(batch)
