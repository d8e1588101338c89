"""The posterior that a fit's guide approximates, as densities in float64."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from pyro import poutine
from pyro.poutine.util import prune_subsample_sites
from scipy import sparse
from torch import Tensor, nn
from torch.distributions import constraints

from pyro_models.errors import InputError
from pyro_models.likelihoods import GaussianLikelihood
from pyro_models.npdv.model import PENALTIES
from pyro_models.npdv.program import Program
from pyro_models.priors import MixturePrior
from pyro_models.priors.members import Members
from pyro_models.runtime.parts import Start
from pyro_models.runtime.training.terms import trace_pair

Values = dict[str, Tensor]
KNOWN_SITES = {"x", "z", "y", "inducing", "map_shared", "partition", "resolution", "links", *PENALTIES}
HELD_DRAWS = 256


class Target:
    """The densities of a fitted program, whose kernel, noise, inducing points and base measure are fixed.

    `theta` stands for the values of the prior's sites, such as the sticks and the components' parameters.

    Attributes:
        sites: The prior's sites that are sampled.
        assigns: Whether z is sampled. A clustering that does not pull on the latents is fitted after them,
            so their prior is the one component that the mixture starts with, at its mean parameters.
        left_out: The factors that pulled on the guide, and are not in these densities.
    """

    def __init__(self, program: Program) -> None:
        model, y = program.model, program.data.y
        if not isinstance(model.likelihood, GaussianLikelihood):
            raise InputError(
                f"MCMC needs the Gaussian likelihood: with {type(model.likelihood).__name__}, the GP's "
                "function values cannot be integrated out"
            )
        assert y is not None
        self.kernel, self.likelihood = _frozen(model.kernel), _frozen(model.likelihood)
        self.prior = _frozen(model.prior)
        self.likelihood.train()  # Each call then sets q(U) to its optimum, which collapses the bound.
        self.data = replace(program.data, y=y.double())
        self.assigns = isinstance(self.prior, MixturePrior) and model.clustering.moves_latents
        self.sites = _sample_sites(poutine.trace(self.prior).get_trace())
        trace = trace_pair(model, program.guide)[0]
        self._check(program, trace)
        pulls = ("map", "agreement") if self.assigns else ("map",)
        self.left_out = tuple(name for name in pulls if name in trace)
        self._held: Values = {}
        if self.assigns:
            self._updated: Any = copy.deepcopy(self.prior)
            self._updated.component_prior = self.prior.component_prior  # It must not follow the new counts.
        elif isinstance(self.prior, MixturePrior):
            self.sites, self._held = {}, self._restart_prior(values_of(trace)["x"].double())

    def log_likelihood(self, x: Tensor) -> Tensor:
        """Titsias's collapsed bound on log p(Y | X), which is what SVI trains on."""
        bound: Tensor = _log_density(poutine.trace(self.likelihood).get_trace(self.kernel, x, self.data))
        kl: Tensor = self.likelihood.kl()
        return bound - kl

    def given(self, theta: Values) -> Any:
        """p(x | theta)."""
        return poutine.condition(self.prior, self._held | theta)()

    def log_joint(self, theta: Values, x: Tensor, z: Tensor | None) -> Tensor:
        """log p(theta) + log p(z, X | theta). A z of None is summed out."""
        trace = poutine.trace(poutine.condition(self.prior, theta)).get_trace()
        p: Any = trace.nodes["_RETURN"]["value"]
        rows = p.log_prob(x) if z is None else by_component(p, x).gather(1, z[:, None])
        total: Tensor = _log_density(trace) + rows.sum()
        return total

    def conditional(self, x: Tensor, z: Tensor) -> Callable[[], None]:
        """The prior's own guide, updated for these points. For conjugate priors it is p(theta | z, X)."""
        prior = self._updated
        members = Members(sparse.eye_array(len(prior.counts), format="csr")[z.cpu().numpy()], x, 0 * x[0])
        prior.update(members.statistics(len(prior.counts)))
        if prior.given_components:
            prior.given_components.update(members)
        return prior.guide  # type: ignore[no-any-return]

    def is_conjugate(self, x: Tensor, z: Tensor) -> bool:
        """Whether `conditional` is exact: its density is then proportional to the declared one."""
        guide = self.conditional(x, z)
        traces = [poutine.trace(guide).get_trace() for _ in range(4)]
        gaps = torch.stack([self.log_joint(values_of(trace), x, z) - _log_density(trace) for trace in traces])
        return bool(gaps.std() < 1e-4)

    @torch.no_grad()
    def _restart_prior(self, x: Tensor) -> Values:
        """Put the mixture back to the one component that training saw, and return its parameters."""
        self.prior.setup(Start(self.data.features, self.data.features, x, x.std(0), 2, truncation=1))
        draws = [values_of(poutine.trace(self.prior.guide).get_trace()) for _ in range(HELD_DRAWS)]
        self.prior.requires_grad_(False)
        return {name: torch.stack([draw[name] for draw in draws]).mean(0) for name in draws[0]}

    def _check(self, program: Program, trace: Any) -> None:
        for name, site in self.sites.items():
            if site["fn"].support.is_discrete:
                raise InputError(f"NUTS cannot sample the prior's discrete site {name!r}")
        sites = _sample_sites(trace)
        if others := sorted({*sites, *trace.observation_nodes} - {*KNOWN_SITES, *self.sites}):
            raise InputError(f"MCMC cannot sample a model with the sites {others}")
        p: Any = poutine.replay(program.model.prior, trace=trace)()
        if self.assigns and not torch.allclose(sites["z"]["fn"].probs, p.mixture_distribution.probs):
            raise InputError("MCMC cannot sample a mixture whose weights differ from row to row")
        support = sites["x"]["fn"].support
        while hasattr(support, "base_constraint"):
            support = support.base_constraint
        if support is not constraints.real:
            raise InputError("MCMC needs a prior over all real latents")


def values_of(trace: Any) -> Values:
    return {name: site["value"].detach() for name, site in _sample_sites(trace).items()}


def by_component(mixture: Any, x: Tensor) -> Tensor:
    """log p(z_n = k, x_n | theta), (N, K)."""
    logits: Tensor = mixture.mixture_distribution.logits + mixture.component_distribution.log_prob(x[:, None])
    return logits


def _frozen(part: nn.Module) -> Any:
    return copy.deepcopy(part).double().requires_grad_(False)


def _sample_sites(trace: Any) -> dict[str, Any]:
    return dict(prune_subsample_sites(trace).iter_stochastic_nodes())


def _log_density(trace: Any) -> Any:
    return prune_subsample_sites(trace).log_prob_sum()
