"""Any of Pyro's continuous autoguides as the guide of the latents."""

import math
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any

import pyro
import pyro.distributions as dist
import torch
from pyro import poutine
from pyro.infer.autoguide import AutoGaussian, init_to_value
from pyro.poutine.util import site_is_subsample
from torch import Tensor, nn
from torch.distributions import Distribution, constraints

from pyro_models.errors import InputError
from pyro_models.guides.autoguide_classes import BY_NAME, is_autoguide, resolve, takes_a_start
from pyro_models.guides.base import LatentGuide
from pyro_models.guides.draws import Mirrored, closed_form_moments, moments_of, random_draws
from pyro_models.guides.gaussian import LR_MULTIPLIER, START_STD
from pyro_models.runtime.parts import Batch, Start
from pyro_models.runtime.seeding import seeded

MAX_JOINT_NUMBERS = 2**25
PROBE_LATENTS = 128
Sites = dict[str, Any]
Draw = tuple[Tensor, Callable[[], Tensor]]
"""X, (..., N, Q), and what computes each row's share of log q(X), (..., N)."""
_PYROS_ERRORS = (AssertionError, AttributeError, LookupError, RuntimeError, TypeError, ValueError)


class PyroAutoguide(LatentGuide):
    """One of Pyro's continuous autoguides as q(X). `NPDV(guide=AutoNormal)` makes this by itself.

    The autoguide is built for a model whose one site is x, (N, 1, Q), and starts at the principal
    components. A flow takes no start, so its draws are scaled and shifted by parameters that do start there.

    A joint autoguide is refused if it would need more than 2^25 numbers. So are `AutoLaplaceApproximation`,
    `AutoDiscreteParallel` and the options `init_loc_fn` and `create_plates`. For a subclass of your own, or
    options that JSON cannot hold, pass the same `guide=` to `NPDV.load`.

    Args:
        kind: The autoguide's class, a `functools.partial` of it, or its name in `pyro.infer.autoguide`.
        **options: Arguments for its constructor.

    Attributes:
        autoguide: Pyro's object, which holds the trained parameters.
        joint: Whether it draws all the rows together, and so takes no minibatches.
    """

    centre: Tensor

    def __init__(self, kind: Any = "AutoNormal", **options: Any) -> None:
        super().__init__()
        self.kind, self.options = resolve(kind, options)

    def settings(self) -> dict[str, Any]:
        name = self.kind.__name__
        return {"kind": name if BY_NAME.get(name) is self.kind else self.kind, **self.options}

    def setup(self, start: Start) -> None:
        self.register_buffer("centre", start.latents.clone())
        self._check_size()
        try:
            self.autoguide, sites = self._build(lambda: self.centre)
        except InputError:
            raise
        except _PYROS_ERRORS as error:
            cause = f"{type(error).__name__}: {error}".splitlines()[0].removesuffix(": ")
            raise self._refusal(f"fails for {self._size()}: {cause}") from error
        self.joint = _is_joint(sites)
        if not takes_a_start(self.kind):
            self.shift = nn.Parameter(torch.zeros_like(self.centre))
            self.log_scale = nn.Parameter(torch.full_like(self.centre, math.log(START_STD)))
            self.shift.data += self.centre - self.moments(start.batch())[0]

    def forward(self, batch: Batch) -> Distribution:
        return _Rows(self._draw, batch.rows, self.centre.shape[1])

    @torch.no_grad()
    def moments(self, batch: Batch) -> tuple[Tensor, Tensor]:
        with seeded(0, self.centre.device):
            found = _exact_moments(_run(self.autoguide)) if takes_a_start(self.kind) else None
            if found is None:
                return moments_of(random_draws(self(batch), self.centre.numel()))
        return found[0][batch.rows], found[1][batch.rows]

    def rates(self) -> dict[nn.Parameter, float]:
        """Adam moves every entry of a matrix alike, so a wide one needs a lower rate."""
        rates, latents = {}, self.centre.numel()
        for name, parameter in self.named_parameters():
            if parameter.ndim > 1 and parameter.numel() != latents:
                rates[parameter] = min(1.0, LR_MULTIPLIER / parameter.shape[-1])
            elif parameter.numel() == latents and "scale" in name:
                rates[parameter] = LR_MULTIPLIER
            elif not takes_a_start(self.kind) and name != "shift":
                rates[parameter] = 0.1
        return rates

    def check_batches(self, batches: int) -> None:
        if self.joint and batches > 1:
            raise self._refusal(
                "draws all the rows together, so it takes no minibatches; use AutoNormal, or "
                f"Schedule(batch_size={len(self.centre)})"
            )

    def __getstate__(self) -> dict[str, Any]:
        """Copying an autoguide takes its model from the original, so a copy builds its own."""
        weights = self.autoguide.state_dict() if "autoguide" in self._modules else None
        return {**self.__dict__, "_modules": {}, "weights": weights}

    def __setstate__(self, state: dict[str, Any]) -> None:
        weights = state.pop("weights")
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        if weights is not None:
            self.autoguide = self._build(lambda: self.centre)[0]
            self.autoguide.load_state_dict(weights)

    def _build(self, centre: Callable[[], Tensor]) -> tuple[Any, Sites]:
        """The autoguide, and the sites of its first call, in which it makes its parameters.

        The seed is fixed, since a flow may draw a permutation that its `state_dict` does not hold.
        """

        def model() -> None:
            # It runs inside NPDV's plate, which has dimension -1 even where its handler is blocked.
            with pyro.plate("rows", len(centre()), dim=-2, device=str(centre().device)):
                pyro.sample("x", dist.Normal(centre()[:, None], 1.0).to_event(1))

        start = {"init_loc_fn": init_to_value(values={"x": centre()[:, None].clone()})}
        with seeded(0, centre().device), centre().device, torch.enable_grad():
            guide = self.kind(model, **self.options, **(start if takes_a_start(self.kind) else {}))
            sites = _run(guide, check=self._check_stored)
        if "x" not in sites:
            raise self._refusal("does not sample the latents")
        if not all(site["fn"].has_rsample for site in sites.values()):
            raise self._refusal("has no rsample, so gradients cannot reach it")
        return guide.to(centre()), sites

    def _check_stored(self, guide: nn.Module) -> None:
        own = {parameter.data_ptr() for parameter in guide.parameters()}
        stored = pyro.get_param_store().named_parameters()
        if foreign := [name for name, value in stored if value.data_ptr() not in own]:
            raise self._refusal(
                f"keeps {foreign} in Pyro's parameter store, which is neither trained nor saved; "
                "use a PyroParam in place of pyro.param"
            )

    def _check_size(self) -> None:
        """Build it for a few rows and for twice as many, and extrapolate before anything large is made."""
        count, dims = self.centre.shape
        if count <= 2 * (rows := -(-PROBE_LATENTS // dims)):
            return
        numbers = 0.0
        with suppress(*_PYROS_ERRORS):  # Its options may suit the true size alone.
            probes = [self._build(partial(self.centre.narrow, 0, 0, n)) for n in (rows, 2 * rows)]
            small, large = (sum(p.numel() for p in guide.parameters()) for guide, _ in probes)
            if small and _is_joint(probes[0][1]):
                numbers = small * (count / rows) ** math.log2(large / small)
        if issubclass(self.kind, AutoGaussian):  # Its few parameters fill a dense precision matrix.
            numbers = (count * dims) ** 2
        if numbers > MAX_JOINT_NUMBERS:
            raise self._refusal(
                f"would need about {numbers:.1e} numbers for {self._size()}, over the limit of "
                f"{MAX_JOINT_NUMBERS:,}; use fewer rows or latents, AutoLowRankMultivariateNormal with a "
                "small rank, or AutoNormal"
            )

    def _draw(self, count: int | None, mirrored: bool) -> Draw:
        sites = _run(self.autoguide, count, mirrored=mirrored)
        x, placed = sites["x"]["value"].squeeze(-2), not takes_a_start(self.kind)

        def log_q() -> Tensor:
            total: Tensor = x.new_zeros(*x.shape[:-1], 1)
            for site in sites.values():
                total = total + site["fn"].log_prob(site["value"]) / (1 if _is_by_row(site) else x.shape[-2])
            return total[..., 0] - (self.log_scale.sum(-1) if placed else 0)

        return self.shift + self.log_scale.exp() * x if placed else x, log_q

    def _size(self) -> str:
        return "{:,} rows of {} latents".format(*self.centre.shape)

    def _refusal(self, cause: str) -> InputError:
        return InputError(f"the guide {self.kind.__name__} {cause}")


def as_guide(given: Any) -> Any:
    """An autoguide's class, or a `partial` of one, as a part. Anything else comes back as it is."""
    return PyroAutoguide(given) if is_autoguide(given) else given


class _Rows(dist.TorchDistribution):
    """Some rows of an autoguide's draw. As in Pyro, only the density of the latest draw is known.

    A joint density is shared equally among the rows, so that the plate's sum is log q(X).
    """

    arg_constraints: dict[str, Any] = {}  # noqa: RUF012
    support = constraints.real_vector
    has_rsample = True

    def __init__(self, draw: Callable[[int | None, bool], Draw], rows: Tensor, dims: int) -> None:
        super().__init__(rows.shape, torch.Size([dims]), validate_args=False)
        self._draw, self._rows = draw, rows
        self._latest: Draw | None = None

    def rsample(self, sample_shape: Any = (), *, mirrored: bool = False) -> Tensor:
        shape = torch.Size(sample_shape) + self.batch_shape
        x, log_q = self._draw(math.prod(sample_shape) if sample_shape else None, mirrored)
        self._latest = x.index_select(-2, self._rows).reshape(shape + self.event_shape), log_q
        return self._latest[0]

    def mirrored(self) -> Tensor:
        return self.rsample(mirrored=True)

    def log_prob(self, value: Tensor) -> Tensor:
        if self._latest is None or value is not self._latest[0]:
            raise NotImplementedError("an autoguide gives the density of its latest draw only")
        return self._latest[1]().index_select(-1, self._rows).reshape(value.shape[:-1])

    def expand(self, batch_shape: Any, _instance: Any = None) -> Any:
        if torch.Size(batch_shape) != self.batch_shape:
            raise NotImplementedError("an autoguide's draws cannot be vectorised by a plate")
        return self


def _run(
    guide: Any,
    count: int | None = None,
    *,
    mirrored: bool = False,
    check: Callable[[Any], None] | None = None,
) -> Sites:
    """One call's sample sites. It has a parameter store of its own, and no outer handler sees it."""
    with poutine.block(), pyro.get_param_store().scope(), poutine.trace() as tracer:
        device = str(next(guide.parameters()).device) if count else None
        draws = pyro.plate("draws", count, dim=-3, device=device) if count else nullcontext()
        with draws, Mirrored() if mirrored else nullcontext():
            guide()
        if check:
            check(guide)
    nodes = tracer.trace.nodes.items()
    return {name: site for name, site in nodes if site["type"] == "sample" and not site_is_subsample(site)}


def _is_by_row(site: Any) -> bool:
    return any(frame.name == "rows" for frame in site["cond_indep_stack"])


def _is_joint(sites: Sites) -> bool:
    return not all(map(_is_by_row, sites.values()))


def _exact_moments(sites: Sites) -> tuple[Tensor, Tensor] | None:
    """Those of the first site, if its draw is x itself."""
    first, x = next(iter(sites.values())), sites["x"]["value"]
    if torch.equal(first["value"].flatten(), x.flatten()) and (found := closed_form_moments(first["fn"])):
        return found[0].reshape(len(x), -1), found[1].reshape(len(x), -1)
    return None
