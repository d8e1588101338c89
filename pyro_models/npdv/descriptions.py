"""Parts as JSON, and back. Only the library's own classes are looked up by name: loading imports nothing."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from gpytorch import kernels
from torch import nn

from pyro_models import clustering, guides, likelihoods, priors, visualization
from pyro_models.errors import InputError
from pyro_models.kernels import NNGPReLUKernel
from pyro_models.runtime.parts import Part

KERNEL_OPTIONS: dict[type, tuple[str, ...]] = {
    NNGPReLUKernel: ("depth", "ard_num_dims"),
    kernels.RBFKernel: ("ard_num_dims",),
    kernels.RQKernel: ("ard_num_dims",),
    kernels.MaternKernel: ("nu", "ard_num_dims"),
    kernels.LinearKernel: ("ard_num_dims",),
    kernels.ScaleKernel: ("base_kernel",),
}
_PACKAGES = (clustering, guides, likelihoods, priors, visualization)
_EXPORTED = [getattr(package, name) for package in _PACKAGES for name in package.__all__]
KNOWN: dict[str, type] = {
    kind.__name__: kind for kind in (*KERNEL_OPTIONS, *_EXPORTED) if isinstance(kind, type)
}


def describe(part: nn.Module) -> dict[str, Any]:
    """`settings` is None if JSON cannot hold them."""
    kind = type(part)
    try:
        settings = (
            part.settings() if isinstance(part, Part) else {n: getattr(part, n) for n in KERNEL_OPTIONS[kind]}
        )
        plain = json.loads(json.dumps(settings, default=_plain))
    except (AttributeError, KeyError, TypeError):
        plain = None
    return {"class": kind.__name__, "built_in": KNOWN.get(kind.__name__) is kind, "settings": plain}


def rebuild(role: str, description: Mapping[str, Any], own: Any = None) -> Any:
    """`own` is the user's class, which gets the saved settings, or an untrained instance."""
    name, settings = description["class"], description["settings"]
    if own is not None and not isinstance(own, type):
        return own
    if settings is None or (own is None and not description["built_in"]):
        hint = name if settings is not None else f"{name}(...)"
        raise InputError(f"the model was fitted with a {role} of your own; pass it to load: {role}={hint}")
    if own is None and name not in KNOWN:
        raise InputError(f"this release has no {role} {name}; upgrade pyro-npdv")
    nested = {k: rebuild(role, v) for k, v in settings.items() if isinstance(v, dict) and "built_in" in v}
    return (own or KNOWN[name])(**(settings | nested))


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, nn.Module):
        return describe(value)
    raise TypeError
