"""The contract of a family of components, and variational inference for any such family."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

import pyro
import pyro.distributions as dist
import torch
from pyro import poutine
from scipy import sparse
from torch import Tensor
from torch.distributions import Distribution, biject_to

from pyro_models.errors import InputError
from pyro_models.priors.members import Members, Pairs, Unions
from pyro_models.runtime.parts import Part, Start
from pyro_models.runtime.seeding import seeded
from pyro_models.runtime.training.terms import validation

LogDensity = Callable[[Tensor, Tensor], Tensor]
"""From the mean, (B, Q), and variance of q(x) to E log p(x | k), (B, K'), in float64."""
Chooser = Callable[[Tensor], Distribution]
"""From the numbers of components, of any shape, to their distributions, with that batch shape."""

BLOCK_CELLS = 2**19
DRAWS = 4
MOST_STEPS, PATIENCE, TOLERANCE = 200, 4, 0.05
"""A fit ends when no component's bound has risen by TOLERANCE nats in PATIENCE steps."""
START_DRAWS, START_LOG_SCALE = 256, -2.0


class Family(Protocol):
    """What a mixture prior and its clusterings ask of the components. `Components` says what each is."""

    def draw(self) -> Chooser: ...
    def guide(self) -> None: ...
    def fit(self, members: Members) -> None: ...
    def log_density(self, count: int) -> LogDensity: ...
    def log_evidences(self, members: Members, unions: Unions) -> Tensor: ...
    def separations(self, members: Members) -> Tensor: ...


class Components(Part):
    """The base class of a mixture's components. A subclass writes `forward`: the story of one component.

    The guide is a mean-field normal over its sites, in unconstrained space. It is fitted by gradient, with
    the bound's expectations taken over four fixed draws that have the right means and variances. A family
    with closed forms replaces `make_posterior`, `guide`, `update`, `log_density` and `log_evidences`.

    `zero`, of shape (Q,), gives the size, device and dtype.
    """

    zero: Tensor
    posterior: Tensor
    """(2, K, size): the guide's loc and log scale, for all the sites side by side."""
    signs: Tensor
    centres: Tensor

    def forward(self) -> Distribution:
        """Sample one component's parameters, and return its distribution, of event shape (Q,).

        It runs in a plate, so the samples have leading dimensions: index them from the right.
        """
        raise NotImplementedError

    def setup(self, start: Start) -> None:
        """The first component is fitted to N points of N(0, I), and the others to none."""
        self.register_buffer("zero", start.latents.new_zeros(start.latents.shape[1]), persistent=False)
        self.truncation = start.truncation
        self.make_base_measure()
        with seeded(0, self.zero.device), poutine.block(), torch.no_grad():
            with self.plate(START_DRAWS):
                sites: Any = dict(poutine.trace(self).get_trace().iter_stochastic_nodes())
            self.event_shapes = {name: self._event_shape(name, site["fn"]) for name, site in sites.items()}
            self.make_posterior(sites)
        everyone = sparse.csr_array([[float(len(start.latents))]])
        self.update(Members(everyone, self.zero[None], self.zero + 1))

    def make_base_measure(self) -> None:
        """Create any parameters and buffers that `forward` uses."""

    def make_posterior(self, sites: dict[str, Any]) -> None:
        """Create the posterior's buffers. `sites` have draws from the prior, at whose median it starts."""
        self.transforms = {name: biject_to(site["fn"].support) for name, site in sites.items()}
        draws = [self.transforms[name].inv(site["value"]) for name, site in sites.items()]
        self.free_shapes = [values.shape[1:] for values in draws]
        loc = torch.cat([self.zero[:0], *(values.quantile(0.5, 0).flatten() for values in draws)])
        start = torch.stack([loc, torch.full_like(loc, START_LOG_SCALE)]).to(self.zero)
        self.register_buffer("posterior", start[:, None].repeat(1, self.truncation, 1))
        signs = 2 * self.zero.new_empty(2, len(self.zero) + len(loc)).bernoulli_() - 1
        self.register_buffer("signs", signs)
        self.register_buffer("centres", self.zero.repeat(self.truncation, 1))

    def plate(self, size: int | None = None) -> pyro.plate:
        return pyro.plate("components", size or self.truncation, dim=-1, device=str(self.zero.device))

    def draw(self) -> Chooser:
        """The model's sites: the parameters of all K components."""
        with self.plate():
            sites: Any = poutine.trace(self).get_trace().nodes
        # Predictive gives the values leading dimensions of size 1, which are dropped here.
        values = {name: sites[name]["value"].reshape(-1, *shape) for name, shape in self.event_shapes.items()}
        return partial(self.chosen, values)

    def chosen(self, values: dict[str, Tensor], z: Tensor) -> Distribution:
        """The distributions of the components `z`, given the `values` of all K at each site."""
        chosen: Distribution = self._given({name: value[z] for name, value in values.items()}).expand(z.shape)
        return chosen

    def guide(self) -> None:
        """The same sites, from their posterior."""
        parts = zip(self.transforms.items(), *map(self._split, self.posterior), strict=True)
        with self.plate():
            for (name, transform), loc, log_scale in parts:
                normal = dist.Normal(loc, log_scale.exp()).to_event(loc.ndim - 1)
                pyro.sample(name, dist.TransformedDistribution(normal, [transform.with_cache()]))

    def fit(self, members: Members) -> None:
        """Fit the posterior, and the base measure if it is learnt. Components past the K' hold no point."""
        self.update(members)

    def update(self, members: Members) -> None:
        """Fit the posterior under the base measure as it is."""
        count = min(members.count + 1, self.truncation)  # One empty component stands for all.
        posterior, centres, _ = self._optimise(replace(members.pruned().pairs, count=count))
        places = torch.arange(self.truncation, device=self.zero.device).clamp(max=count - 1)
        self.posterior, self.centres = posterior[:, places], centres[places]

    @torch.no_grad()
    def log_density(self, count: int) -> LogDensity:
        """E log p(x | k) for the first `count` components, over q(x) and their posterior."""
        unconstrained = self._draws(*self.posterior[:, :count])[:, None]
        components = self._given(self._constrained(unconstrained))

        def expected(mean: Tensor, variance: Tensor) -> Tensor:
            blocks = self._points(mean, variance)[:, :, None].split(
                1 + BLOCK_CELLS // count // mean.shape[1], 1
            )
            with validation(False):
                found = [components.log_prob(x).expand(DRAWS, x.shape[1], count).mean(0) for x in blocks]
            return torch.cat(found).double()

        return expected

    def log_evidences(self, members: Members, unions: Unions) -> Tensor:
        """(M,): a lower bound on the log evidence of each union's points, were they one component."""
        return self._optimise(members.pruned().pooled(unions).pairs)[2]

    @torch.no_grad()
    def separations(self, members: Members) -> Tensor:
        """(K', K'): how far apart each two components are, in standard deviations.

        It is the harmonic mean of sqrt(2 KL) both ways, which for Gaussians of one covariance is the
        Mahalanobis distance. Each KL is a mean over the component's points.
        """
        log_density, variance = self.log_density(members.count), members.variance.expand_as(members.mean)
        sums = sum(
            members.weights[rows].T @ log_density(members.mean[rows], variance[rows]).cpu().numpy()
            for rows in (slice(first, first + 4096) for first in range(0, len(variance), 4096))
        )
        means = torch.from_numpy(sums / members.weights.sum(0).clip(min=1e-300)[:, None])
        one_way = (2 * (means.diagonal()[:, None] - means)).clamp(1e-12, 1e12).sqrt()
        return 2 / (1 / one_way + 1 / one_way.T)

    @torch.enable_grad()
    def _optimise(self, pairs: Pairs) -> tuple[Tensor, Tensor, Tensor]:
        """Each component's best `posterior`, its points' centre, and its bound.

        It starts from the fitted component with the nearest centre. Rprop uses only the gradient's signs, so
        components of any size share a run.
        """
        centres = (pairs.totals(pairs.mean) / pairs.counts[:, None].clamp(min=1e-9)).to(self.zero)
        nearest = torch.cdist(centres, self.centres).argmin(1).where(pairs.counts > 0, self.truncation - 1)
        state = self.posterior[:, nearest].requires_grad_()
        x, optimiser = (
            self._points(pairs.mean, pairs.variance),
            torch.optim.Rprop([state], 0.05, step_sizes=(1e-6, 1)),
        )
        best, record, history = state.detach().clone(), torch.full_like(pairs.counts, -math.inf), []
        for _ in range(MOST_STEPS):
            bound = self._bound(state[0], state[1], x, pairs)
            best = state.detach().where((bound > record)[:, None], best)
            record = record.fmax(bound.detach())
            history.append(record)
            if not bound.requires_grad or (
                len(history) > PATIENCE and (record - history[-1 - PATIENCE] < TOLERANCE).all()
            ):
                break
            state.grad = torch.autograd.grad(-bound.sum(), state)[0].nan_to_num()
            optimiser.step()
        if not record.isfinite().all():
            raise InputError(f"the components {type(self).__name__} give some latents no finite log density")
        return best, centres, record

    def _bound(self, loc: Tensor, log_scale: Tensor, x: Tensor, pairs: Pairs) -> Tensor:
        """E log p(parameters) + the entropy of their posterior + sum_n q(z_n = k) E log p(x_n | k), (K',)."""
        unconstrained = self._draws(loc, log_scale)
        values = self._constrained(unconstrained)
        bound = (log_scale + math.log(2 * math.pi * math.e) / 2).sum(1).double()
        with poutine.block(), validation(False):
            sites: Any = poutine.trace(poutine.condition(self, values)).get_trace().nodes
            for site in (site for site in sites.values() if site["type"] == "sample"):
                bound = bound + site["fn"].log_prob(site["value"]).expand(DRAWS, len(loc)).mean(0)
            for (name, transform), free in zip(
                self.transforms.items(), self._split(unconstrained), strict=True
            ):
                jacobian = transform.log_abs_det_jacobian(free, values[name])
                bound = bound + jacobian.reshape(DRAWS, len(loc), -1).sum(2).mean(0)
            own = self._given({k: v.index_select(1, pairs.components) for k, v in values.items()})
            return bound + pairs.totals(own.log_prob(x).mean(0))

    def _draws(self, loc: Tensor, log_scale: Tensor) -> Tensor:
        """(DRAWS, K', size): two draws of the unconstrained parameters, and their mirror images."""
        first, second = log_scale.exp() * self.signs[:, None, len(self.zero) :]
        return loc + torch.stack([first, -first, second, -second])

    def _points(self, mean: Tensor, variance: Tensor) -> Tensor:
        """(DRAWS, B, Q): a draw from q(x) and its mirror image, uncorrelated with `_draws`."""
        offsets = variance.clamp(min=1e-30).sqrt() * self.signs[0, : len(self.zero)]
        return torch.stack([mean + offsets] * 2 + [mean - offsets] * 2).to(self.zero)

    def _split(self, flat: Tensor) -> list[Tensor]:
        pieces = flat.split([shape.numel() for shape in self.free_shapes], -1) if self.free_shapes else ()
        return [p.reshape(flat.shape[:-1] + shape) for p, shape in zip(pieces, self.free_shapes, strict=True)]

    def _constrained(self, flat: Tensor) -> dict[str, Tensor]:
        return {
            name: f(free) for (name, f), free in zip(self.transforms.items(), self._split(flat), strict=True)
        }

    def _given(self, values: dict[str, Tensor]) -> Distribution:
        with poutine.block():
            component: Distribution = poutine.condition(self, values)()
        return component

    def _event_shape(self, name: str, site: Any) -> torch.Size:
        if site.support.is_discrete:
            raise InputError(f"the site {name!r} of {type(self).__name__} is discrete; sum it out")
        if site.batch_shape != (START_DRAWS,):
            raise InputError(
                f"the site {name!r} of {type(self).__name__} is a batch; is .to_event(1) missing?"
            )
        return torch.Size(site.event_shape)
