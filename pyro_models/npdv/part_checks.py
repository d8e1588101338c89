"""Refusing, before any training, parts that cannot work alone or together.

They are a kernel that is not positive definite or has several outputs; a prior whose `guide` misses one of
its sites, or that reuses a name of the model's; a mixture whose `forward` declares other weights or
components than its updates use; `pyro.param`; a learnt posterior with no `rsample`; a distribution of the
wrong shape; and a guide that can leave the prior's support.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, cast

import pyro
import torch
from gpytorch.kernels import Kernel
from linear_operator import to_dense
from pyro import poutine
from pyro.poutine.trace_struct import Trace
from pyro.poutine.util import prune_subsample_sites
from torch import Tensor
from torch.distributions import Distribution, MixtureSameFamily, constraints

from pyro_models.errors import InputError
from pyro_models.guides import LatentGuide
from pyro_models.npdv.model import PENALTIES
from pyro_models.priors import Components, MixturePrior, Prior
from pyro_models.runtime.parts import Batch
from pyro_models.runtime.seeding import seeded

PROBE_ROWS = 48
TAKEN_NAMES = {
    "points",
    "z",
    "x",
    "f",
    "y",
    "inducing",
    "map_shared",
    "partition",
    "resolution",
    "links",
    "anchors",
    "votes",
    "known",
    *PENALTIES,
    "step",
    "elbo",
    "objective",
}
"""The model's own sites, and the other keys of the history."""


@torch.no_grad()
def check_covariance(kernel: Kernel, latents: Tensor) -> None:
    x = latents[:PROBE_ROWS]
    with _blamed("kernel", kernel, x.shape[1]):
        covariance = to_dense(kernel(x))
    if covariance.shape != (len(x), len(x)):
        raise InputError(
            f"the kernel gives a covariance of shape {tuple(covariance.shape)} for {len(x)} points; "
            "all columns share one kernel, so it can have no batch shape and no tasks"
        )
    spectrum = torch.linalg.eigvalsh(covariance.double().nan_to_num())
    if not covariance.isfinite().all() or spectrum[0] < -1e-3 * spectrum[-1]:
        raise InputError(f"the kernel {_name(kernel)} is not positive definite in {x.shape[1]} dimensions")


def check_prior_and_guide(prior: Prior, guide: LatentGuide, data: Batch, dims: int) -> None:
    """Both have been set up for `data` and `dims` latents."""
    batch = data.take(slice(PROBE_ROWS))
    with poutine.block(), pyro.get_param_store().scope(), torch.enable_grad():
        p = _prior_distribution(prior, dims)
        q = _traced("guide", guide, lambda: guide(batch), dims)[0]
    _check_shapes("guide", guide, q, (len(batch.rows),), dims)
    if not q.has_rsample:
        raise InputError(f"the guide {_name(guide)} has no rsample, so gradients cannot reach it")
    if not _unbounded(p) and (_unbounded(q) or not p.support.check(guide.moments(batch)[0]).all()):  # type: ignore[union-attr]
        raise InputError(
            f"the guide {_name(guide)} can reach latents that the prior {_name(prior)} rules out; "
            "use a prior over all real numbers, or a guide with the same support"
        )


@torch.no_grad()
def check_declared_density(prior: Prior, latents: Tensor) -> None:
    """Refuse a mixture whose `forward` declares a density other than the one that q(z) is computed from."""
    if not isinstance(prior, MixturePrior):
        return
    if family := prior.given_components:
        story, updates = (_writer(family, name) for name in ("forward", "log_density"))
        if updates is not Components and not issubclass(updates, story):
            raise InputError(
                f"{story.__name__} replaces forward, but keeps the closed forms of {updates.__name__}, which "
                "are for another density; derive it from Components"
            )
    if _writer(prior, "forward").__module__.startswith("pyro_models."):
        return
    with seeded(0, latents.device), poutine.block():
        drawn = poutine.trace(prior.guide).get_trace()
        declared, used = (
            poutine.replay(f, trace=drawn)() for f in (prior, partial(MixturePrior.forward, prior))
        )
    x = latents[:PROBE_ROWS, None]
    if not isinstance(declared, MixtureSameFamily) or not all(
        first.shape == second.shape and torch.allclose(first, second.to(first), rtol=1e-4, atol=1e-4)
        for first, second in zip(_log_joint(declared, x), _log_joint(used, x), strict=True)
    ):
        raise InputError(
            f"the forward of {_name(prior)} declares a mixture other than the one that its assignments would "
            "follow; give the weights by stick_prior, and the components by components=, a Components"
        )


def _log_joint(mixture: Any, x: Tensor) -> tuple[Tensor, Tensor]:
    return mixture.mixture_distribution.logits, mixture.component_distribution.log_prob(x)


def _writer(part: object, method: str) -> type:
    return next(kind for kind in type(part).__mro__ if method in vars(kind))


def _prior_distribution(prior: Prior, dims: int) -> Distribution:
    p, model_trace = _traced("prior", prior, prior, dims)
    guide_trace = _traced("prior", prior, prior.guide, dims)[1]
    drawn, guided = sorted(model_trace.stochastic_nodes), sorted(guide_trace.stochastic_nodes)
    if drawn != guided:
        raise InputError(
            f"the prior {_name(prior)} samples {drawn} in forward but {guided} in guide; they must agree"
        )
    if taken := sorted(TAKEN_NAMES & model_trace.nodes.keys()):
        raise InputError(f"the prior {_name(prior)} has sites {taken}, whose names NPDV uses; rename them")
    for name in guide_trace.nonreparam_stochastic_nodes:
        site: Any = guide_trace.nodes[name]
        if site["fn"].log_prob(site["value"]).requires_grad:  # Training has no score-function term.
            raise InputError(
                f"the prior {_name(prior)} learns a posterior for {name!r} that has no rsample, so gradients "
                "cannot reach it; use a continuous relaxation"
            )
    _check_shapes("prior", prior, p, (), dims)
    if isinstance(p, MixtureSameFamily) and not isinstance(prior, MixturePrior):
        raise InputError(
            f"the prior {_name(prior)} returns a mixture, whose assignments need MixturePrior's updates; "
            "derive it from that"
        )
    return cast(Distribution, p)


def _check_shapes(role: str, part: object, found: object, batch_shape: tuple[int, ...], dims: int) -> None:
    if not isinstance(found, Distribution) or not callable(found):
        raise InputError(
            f"the {role} {_name(part)} must return one of pyro.distributions, not {_name(found)}"
        )
    if (shapes := (tuple(found.batch_shape), tuple(found.event_shape))) != (batch_shape, (dims,)):
        raise InputError(
            f"the {role} {_name(part)} returns batch shape {shapes[0]} and event shape {shapes[1]}, "
            f"not {batch_shape} and {(dims,)}; is .to_event(1) missing?"
        )


def _unbounded(distribution: Distribution) -> bool:
    support = distribution.support
    while hasattr(support, "base_constraint"):
        support = support.base_constraint  # type: ignore[union-attr]
    return support is constraints.real


def _traced(role: str, part: object, program: Callable[[], Any], dims: int) -> tuple[Any, Trace]:
    with _blamed(role, part, dims), poutine.trace() as tracer:
        result = program()
    trace = prune_subsample_sites(tracer.trace)
    if trace.param_nodes:
        raise InputError(
            f"the {role} {_name(part)} keeps {trace.param_nodes} in Pyro's parameter store, which is neither "
            "trained nor saved; make a torch.nn.Parameter in setup in place of pyro.param"
        )
    return result, trace


@contextmanager
def _blamed(role: str, part: object, dims: int) -> Iterator[None]:
    try:
        yield
    except (AttributeError, IndexError, RuntimeError, TypeError, ValueError) as error:
        cause = f"{type(error).__name__}: {error}".splitlines()[0].removesuffix(": ")
        raise InputError(f"the {role} {_name(part)} fails for {dims} latents: {cause}") from error


def _name(value: object) -> str:
    return type(value).__name__
