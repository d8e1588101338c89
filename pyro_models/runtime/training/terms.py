"""One evaluation of a Pyro program's objective, split by site."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import pyro
from pyro import poutine
from pyro.distributions.util import scale_and_mask
from pyro.poutine.trace_struct import Trace
from pyro.poutine.util import prune_subsample_sites
from torch import Tensor
from torch.distributions import Distribution


@contextmanager
def validation(enabled: bool) -> Iterator[None]:
    """`pyro.validation_enabled`, which by itself would leave torch's own switch set to Pyro's."""
    before = Distribution._validate_args
    try:
        with pyro.validation_enabled(enabled):
            yield
    finally:
        Distribution.set_default_validate_args(before)


def trace_pair(model: Callable[..., Any], guide: Callable[..., Any], *args: Any) -> tuple[Trace, Trace]:
    """Run the guide, then the model on the guide's draws. Returns (model trace, guide trace)."""
    guide_trace = poutine.trace(guide).get_trace(*args)
    model_trace = poutine.trace(poutine.replay(model, trace=guide_trace)).get_trace(*args)
    return prune_subsample_sites(model_trace), prune_subsample_sites(guide_trace)


def site_terms(model_trace: Trace, guide_trace: Trace) -> dict[str, Tensor]:
    """log p - log q at each site, scaled for subsampling.

    The sum is `Trace_ELBO`'s one-particle estimate, and so is its gradient as long as every trained
    parameter of the guide is reparameterised.
    """
    terms: dict[str, Tensor] = {}
    for sign, trace in ((1, model_trace), (-1, guide_trace)):
        for name, site in trace.nodes.items():
            if site["type"] == "sample":
                log_prob = site["fn"].log_prob(site["value"])  # type: ignore[attr-defined]
                term = scale_and_mask(log_prob, site["scale"], site["mask"]).sum()
                terms[name] = terms.get(name, 0) + sign * term
    return terms
