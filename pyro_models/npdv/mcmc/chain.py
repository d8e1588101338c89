"""One Markov chain over the latents, the assignments and the prior's variables: NUTS within Gibbs."""

from collections.abc import Callable
from typing import Any

from pyro import poutine
from pyro.infer import NUTS
from torch import Tensor
from torch.distributions import Categorical, biject_to

from pyro_models.npdv.mcmc.target import Target, Values, by_component, values_of

SWEEPS = 3
"""Of the assignments and a conjugate prior's variables, for each draw of X. They cost little beside it."""


class Chain:
    """Each step draws X by NUTS, and then z and theta in turn from their conditionals.

    X is drawn with z summed out, so z is drawn afresh before anything else is conditioned on it. theta is
    drawn exactly where the prior is conjugate, and otherwise by a second NUTS, with z summed out too.
    """

    def __init__(self, target: Target, x: Tensor, theta: Values, warm_up: int, depth: int) -> None:
        self.target, self.x, self.theta = target, x, theta
        self._prior = target.given(theta)
        self.z = self._assignments()
        self.latents = _Nuts(self._latents_potential, {"x": x}, warm_up, depth)
        self.others: _Nuts | None = None
        if theta and (self.z is None or not target.is_conjugate(x, self.z)):
            self._transforms = {name: biject_to(target.sites[name]["fn"].support) for name in theta}
            free = {name: self._transforms[name].inv(value) for name, value in theta.items()}
            self.others = _Nuts(self._theta_potential, free, warm_up, depth)

    def step(self) -> None:
        self.x = self.latents.step()["x"]
        self.update_prior()

    def update_prior(self) -> None:
        """Draw z and theta, given X."""
        if self.others:
            self._move_to(self._constrained(self.others.step()))
            self.z = self._assignments()
        elif self.target.assigns:
            for _ in range(SWEEPS):
                self.z = z = self._assignments()
                assert z is not None
                self._move_to(values_of(poutine.trace(self.target.conditional(self.x, z)).get_trace()))

    def divergences(self) -> int:
        return sum(
            len(nuts.kernel.diagnostics()["divergences"]) for nuts in (self.latents, self.others) if nuts
        )

    def _move_to(self, theta: Values) -> None:
        self.theta, self._prior = theta, self.target.given(theta)

    def _assignments(self) -> Tensor | None:
        return Categorical(logits=by_component(self._prior, self.x)).sample() if self.target.assigns else None

    def _latents_potential(self, values: Values) -> Tensor:
        log_prior: Tensor = self._prior.log_prob(values["x"]).sum()
        return -log_prior - self.target.log_likelihood(values["x"])

    def _theta_potential(self, free: Values) -> Tensor:
        theta = self._constrained(free)
        volume = sum(
            t.log_abs_det_jacobian(free[name], theta[name]).sum() for name, t in self._transforms.items()
        )
        return -self.target.log_joint(theta, self.x, None) - volume

    def _constrained(self, free: Values) -> Values:
        return {name: self._transforms[name](value) for name, value in free.items()}


class _Nuts:
    """Pyro's NUTS on a potential that changes between its steps."""

    def __init__(
        self, potential: Callable[[Values], Tensor], start: Values, warm_up: int, depth: int
    ) -> None:
        self.kernel: Any = NUTS(potential_fn=potential, step_size=0.05, max_tree_depth=depth)
        self.kernel.initial_params = self.values = start
        self.kernel.setup(warm_up)

    def step(self) -> Values:
        self.kernel.clear_cache()
        self.values = {name: value.detach() for name, value in self.kernel.sample(self.values).items()}
        return self.values
